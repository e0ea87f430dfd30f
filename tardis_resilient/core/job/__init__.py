"""The site's half of each drone: what is its job doing?

``tracker.py`` takes in the answers of a schedd, and ``status.py`` says what TARDIS is
told. ``actions.py`` submits, suspends and removes jobs.
"""
