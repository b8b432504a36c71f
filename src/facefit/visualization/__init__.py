"""Drawings, crops and plots of results."""
