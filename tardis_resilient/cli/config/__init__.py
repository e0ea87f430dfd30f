"""Read the configuration as the daemon would."""
