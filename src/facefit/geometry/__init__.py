"""Similarity transforms, rotations, cameras and landmark schemes."""
