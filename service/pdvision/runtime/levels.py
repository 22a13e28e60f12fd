"""How many resolution levels a network uses."""

import math

_COARSEST_SIDE = 12


def level_count(space: tuple[int, ...]) -> int:
    """Enough for the coarsest level to see the whole input."""
    return 1 + max(0, math.ceil(math.log2(max(space) / _COARSEST_SIDE)))
