"""The stereo CRF's costs, sweeps and finishing in CUDA."""
