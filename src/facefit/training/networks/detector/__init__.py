"""Training the detector: its proposal network, then each later stage on what the earlier ones let through."""
