"""Numba's decorators, vectors and network layers. Nothing here knows about faces."""
