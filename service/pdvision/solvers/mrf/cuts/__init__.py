"""Exact labellings as minimum cuts: the max-flow algorithm, and the graphs that it runs on."""
