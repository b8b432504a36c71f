"""Images, video and tables."""
