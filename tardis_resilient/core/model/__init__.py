"""The data that the core works with."""
