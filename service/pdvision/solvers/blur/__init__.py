"""Blur kernels: estimated from an image, computed from a microscope's optics, or cleaned from a measured bead."""
