"""Vectors of 16-bit integers for numba kernels, of which a register holds twice as many as of floats.

They are loaded, stored and made by `simd`'s `load`, `store` and `splat`. All operands here are vectors, and but for
`add_product`'s factors they are unsigned.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pdvision.solvers.simd import LANES

LARGEST = 2**16 - 1


def _call(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    """Call the function that LLVM knows by that name, in its form for these vectors."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}i16"), arguments)


def _binary(name: str) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _call(builder, name, arguments[0].type, arguments)

        return a(a, b), generate

    return apply


plus = _binary("uadd.sat")  # Stops at `LARGEST`.
minus = _binary("usub.sat")  # Stops at 0.
lesser = _binary("umin")


@intrinsic
def least(_: Any, value: Any) -> Any:
    """Return the least of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.umin", arguments[0].type.element, arguments)

    return types.uint16(value), generate


@intrinsic
def where_equal(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a equals b, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_unsigned("==", *arguments[:2]), *arguments[2:])

    return a(a, b, then, otherwise), generate


@intrinsic
def shifted_right(_: Any, value: Any, bits: Any) -> Any:
    """Return each lane divided by 2 to the power of that lane of `bits`, rounded down."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return value(value, bits), generate


@intrinsic
def add_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return total + a * b / 2**16, rounded down, for signed a and b."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(ir.IntType(32), LANES)
        product = builder.mul(builder.sext(arguments[1], wide), builder.sext(arguments[2], wide))
        upper_half = builder.trunc(builder.lshr(product, ir.Constant(wide, [16] * LANES)), arguments[0].type)
        return builder.add(arguments[0], upper_half)

    return total(total, a, b), generate
