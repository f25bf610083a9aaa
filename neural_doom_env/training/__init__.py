"""One training loop, and the loss of each stage."""
