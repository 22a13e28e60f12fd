"""Dual decomposition for cliques of any size: their kinds, and two schemes that raise the bound."""
