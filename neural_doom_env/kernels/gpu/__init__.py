"""Runs the base's kernels on CUDA. Only a GPU imports it."""
