"""The drones' startds in the overlay."""
