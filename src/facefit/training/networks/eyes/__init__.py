"""Training the eye networks. It needs PyTorch."""
