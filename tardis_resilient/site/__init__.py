"""The site adapter: what is the drone's job doing?"""
