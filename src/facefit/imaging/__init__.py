"""Sampling of luma images: pyramids and warps."""
