"""Fused CUDA kernels, each in a .cu file beside the torch reference that defines it."""
