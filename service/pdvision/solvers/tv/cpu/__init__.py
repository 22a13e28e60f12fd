"""The TV solver's kernels in numba."""
