"""Noisy images of every kind, simulated and real, for the blind denoisers and the noise estimator.

Everything here works on batches of (images, channels, height, width) in [0, 1], on the training device.
"""
