"""The registry of methods, the model file format with its migrations, and the bundled weights."""
