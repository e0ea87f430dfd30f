"""The loops that talk to the collectors, schedds and startds of the overlay."""
