"""The kernels that draw the base: the sketch, what the denoiser is told, and its paint."""
