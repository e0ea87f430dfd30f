"""The overlay's half of each drone: is its startd there?

``round.py`` takes in one round of answers from the collectors, and ``deadline.py`` says
when a startd has been missing for too long. ``tracker.py`` answers TARDIS's calls.
"""
