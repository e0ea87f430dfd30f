"""Whether a drone has a payload."""
