"""Training in bfloat16."""

import torch


def reduced_precision() -> torch.autocast:
    """bfloat16 where the CPU has instructions for it, and is then about twice as fast."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())
