"""The loops that talk to the sites' schedds."""
