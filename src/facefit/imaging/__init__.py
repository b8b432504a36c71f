"""Pyramids, warps and crops."""
