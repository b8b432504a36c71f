"""The 3D morphable model, its fitting and its mesh."""
