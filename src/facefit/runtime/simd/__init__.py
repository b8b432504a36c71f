"""Vector types and instructions for kernels, as LLVM IR."""
