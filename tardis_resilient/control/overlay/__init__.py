"""The loops that talk to the overlay."""
