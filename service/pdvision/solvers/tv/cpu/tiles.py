"""Transposes square tiles of `LANES` by `LANES` values, in the processor's registers."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pdvision.solvers.simd import LANES

TILE = LANES * LANES


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _transposed_quads(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose the two blocks of 4 by 4 that lie side by side in four vectors of 8. No value changes its half."""
    low_singles, high_singles = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    low_pairs, high_pairs = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
    columns = []
    for singles in (low_singles, high_singles):
        upper = _shuffle(builder, rows[0], rows[1], singles)
        lower = _shuffle(builder, rows[2], rows[3], singles)
        columns += [_shuffle(builder, upper, lower, low_pairs), _shuffle(builder, upper, lower, high_pairs)]
    return columns


@intrinsic
def transpose_tile(
    _: Any, source: Any, source_at: Any, source_stride: Any, target: Any, target_at: Any, target_stride: Any
) -> Any:
    """Copy the tile at `source_at` to the one at `target_at`, transposed. A stride is the distance of two rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(first_argument: int, row: int, column: int, length: int) -> Any:
            array, at, stride = arguments[first_argument : first_argument + 3]
            data = context.make_array(signature.args[first_argument])(context, builder, array).data
            index = builder.add(builder.add(at, builder.mul(stride, at.type(row))), at.type(column))
            vector = ir.VectorType(context.get_value_type(source.dtype), length)
            return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())

        # A block of 8 rows and 4 columns becomes one of 4 rows and 8 columns.
        for top, left in itertools.product(range(0, LANES, 8), range(0, LANES, 4)):
            quads = [builder.load(pointer(0, top + row, left, 4), align=1) for row in range(8)]
            rows = [_shuffle(builder, quads[row], quads[row + 4], list(range(8))) for row in range(4)]
            for number, column in enumerate(_transposed_quads(builder, rows)):
                builder.store(column, pointer(3, left + number, top, 8), align=1)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), generate
