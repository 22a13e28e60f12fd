"""How many resolution levels a network uses."""

import math

_COARSEST_SIDE = 12
_COARSEST_LAYERS, _LEAST_LIFTED_LEVELS = 5, 4


def level_count(space: tuple[int, ...], task: str) -> int:
    """Enough for the coarsest level to see the whole input or, of a lifted problem, all the labels."""
    if task == "mrf":
        return max(1 + math.ceil(math.log2(space[0] / _COARSEST_LAYERS)), _LEAST_LIFTED_LEVELS)
    return 1 + max(0, math.ceil(math.log2(max(space) / _COARSEST_SIDE)))
