"""The data that the core keeps, takes in and gives out."""
