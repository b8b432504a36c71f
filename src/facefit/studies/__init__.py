"""Whole folders: resuming, workers, and the files that they are written to."""
