"""Conv-4's training step in C, for a CPU that is slow at bfloat16. oneDNN has no such kernels."""
