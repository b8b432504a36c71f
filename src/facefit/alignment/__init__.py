"""Landmark alignment: the coupled cascade with its features, and the other methods beside it."""
