"""Training examples from a folder of images."""
