"""Compiling kernels, and the vectors and processor instructions that they use."""
