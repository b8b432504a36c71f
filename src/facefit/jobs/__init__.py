"""Whole studies: many files, on many cores or machines, resumable at any point."""
