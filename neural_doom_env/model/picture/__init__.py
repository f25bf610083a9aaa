"""What a mapped world looks like: the sketch, the autoencoder and the denoiser."""
