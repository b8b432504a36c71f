"""The trainers that need PyTorch."""

from facefit.errors import require

require("torch", "networks")
