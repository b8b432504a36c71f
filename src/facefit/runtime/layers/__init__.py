"""Convolutions and dense layers, for inference."""
