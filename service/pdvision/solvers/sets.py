"""Disjoint sets, as an array of parents."""

from typing import Any

from pdvision.solvers.jit import inlined


@inlined
def root(parent: Any, member: int) -> int:
    """Return the member that stands for a set, and shorten the path to it."""
    while parent[member] != member:
        parent[member] = parent[parent[member]]
        member = parent[member]
    return member
