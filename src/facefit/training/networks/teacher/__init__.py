"""The large teacher: a pretrained vision transformer that labels faces for the bundled models. It needs PyTorch."""
