"""Trainers of the 2D families: shape, appearance and local models, and regression trees."""
