"""The TV solver's kernels in CUDA."""
