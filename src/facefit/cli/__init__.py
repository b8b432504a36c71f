"""Thin commands over the library. Each imports what it needs only when it runs, to start quickly."""
