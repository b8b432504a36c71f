"""Images, datasets, tables and model files."""
