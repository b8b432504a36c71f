"""What aligners read from an image."""
