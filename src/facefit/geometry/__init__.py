"""Similarity transforms, rotations, cameras, and the 3D face model with its fitting."""
