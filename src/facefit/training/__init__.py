"""One trainer per method. Only the modules of `networks` import PyTorch."""
