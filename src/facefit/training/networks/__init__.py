"""The trainers that need PyTorch."""
