"""Triton kernels, for NVIDIA and AMD cards and for the interpreter."""
