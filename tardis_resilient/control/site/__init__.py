"""The loops that talk to the schedds of the sites."""
