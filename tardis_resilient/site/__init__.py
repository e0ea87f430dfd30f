"""The public import path of the site adapter, which manages the drones' jobs."""
