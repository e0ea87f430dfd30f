"""The drones' jobs at their sites."""
