"""The batch-system adapter: is the drone's startd in the overlay pool?"""
