"""May this drone be ended, or does it run a user's job? Begin with ``check.py``."""
