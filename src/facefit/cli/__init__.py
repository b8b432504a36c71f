"""Thin skins over the library's functions: each declares the options, passes them on, and prints the result."""
