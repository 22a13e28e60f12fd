"""Labellings as level sets of weighted ROF, which the TV networks approximate."""
