"""The steps around a denoising network. Planes are (height, width, channels)."""
