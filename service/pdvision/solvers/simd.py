"""Vectors of `LANES` floats for numba kernels.

Kernels written with these are vectorised by construction: no alias checks, no remainder loops.
LLVM maps a vector onto whatever registers the machine has. Arithmetic works between two
vectors, or a vector and a number. Nothing checks bounds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

from pdvision.solvers.jit import inlined

LANES = 16
_CACHE_LINE = 64  # bytes
_INT32 = ir.IntType(32)


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return a flat array of zeros that starts on a cache line."""
    item_size = np.dtype(dtype).itemsize
    longer = np.zeros(count + _CACHE_LINE // item_size, dtype)
    start = -longer.ctypes.data % _CACHE_LINE // item_size
    return longer[start : start + count]


def whole_vectors(count: int) -> int:
    """Round a count up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    """Return a vector as it is, and a number in every lane."""
    if isinstance(kind, _Vector):
        return value
    lanes = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(lanes, context.cast(builder, value, kind, vector.dtype), _INT32(0))
    return builder.shuffle_vector(first, lanes, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to the vector that an intrinsic's first two arguments, an array and an index, name."""
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(_Vector(array.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the `LANES` values from flat position `index` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _Vector(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector to flat position `index` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.none(array, index, _Vector(array.dtype)), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for a cache line early. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        for_reading, into_every_level, as_data = _INT32(0), _INT32(3), _INT32(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, into_every_level, as_data])

    return types.none(array, index), generate


@intrinsic
def splat(_: Any, number: Any, like: Any) -> Any:
    """Return `number` in every lane, in the precision of the array or vector `like`."""
    vector = _Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], number, vector)

    return vector(number, like), generate


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """Return the same lanes in float64."""
    wide = _Vector(types.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0] if value == wide else builder.fpext(arguments[0], context.get_value_type(wide))

    return wide(value), generate


@intrinsic
def convert(_: Any, value: Any, like: Any) -> Any:
    """Return the same lanes in the precision of the array `like`. Floats also convert to and from uint16."""
    vector = _Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if value == vector:
            return arguments[0]
        if value.dtype == types.uint16:
            cast = builder.uitofp
        elif vector.dtype == types.uint16:
            cast = builder.fptoui
        elif vector.dtype.bitwidth > value.dtype.bitwidth:
            cast = builder.fpext
        else:
            cast = builder.fptrunc
        return cast(arguments[0], context.get_value_type(vector))

    return vector(value, like), generate


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest. All but `a` may be numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [_as_vector(context, builder, *pair, a) for pair in zip(arguments, signature.args, strict=True)]
        return builder.select(builder.fcmp_ordered("<", *lanes[:2]), *lanes[2:])

    return a(a, b, then, otherwise), generate


@intrinsic
def bits_where_less(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit k says whether a < b in lane k. `b` may be a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        less = builder.fcmp_ordered("<", arguments[0], _as_vector(context, builder, arguments[1], b, a))
        return builder.zext(builder.bitcast(less, ir.IntType(LANES)), context.get_value_type(types.intp))

    return types.intp(a, b), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = [builder.extract_element(arguments[0], _INT32(lane)) for lane in range(LANES)]
        while len(lanes) > 1:
            half = len(lanes) // 2
            lanes = [builder.fadd(a, b) for a, b in zip(lanes[:half], lanes[half:], strict=True)]
        return lanes[0]

    return value.dtype(value), generate


@intrinsic
def least_lane(_: Any, value: Any) -> Any:
    """Return the least of the lanes, none of which may be NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type.element, [arguments[0].type])
        symbol = f"llvm.vector.reduce.fmin.v{LANES}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), arguments, fastmath=["nnan"])

    return value.dtype(value), generate


def _unary(name: str) -> Any:
    """Return the function of a vector that LLVM knows by that name."""

    @intrinsic
    def apply(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = arguments[0].type
            symbol = f"llvm.{name}.v{LANES}f{value.dtype.bitwidth}"
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), symbol)
            return builder.call(function, arguments)

        return value(value), generate

    return apply


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """Return a function of two vectors, or of a vector and a number, whose instruction `emit` writes."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, _Vector) else b

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, vector) for value, kind in pairs))

        return vector(a, b), generate

    return apply


def _overload_operator(symbol: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Give vectors one of Python's operators."""
    apply = _binary(emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _for_vectors(a: Any, b: Any) -> Any:
        def call(a: Any, b: Any) -> Any:
            return apply(a, b)

        return call if isinstance(a, _Vector) or isinstance(b, _Vector) else None


def _shuffle(lanes: Iterable[int]) -> Any:
    """Return a function that picks these lanes from two vectors. The second one's are numbered from `LANES` on."""
    picked = ir.Constant(ir.VectorType(_INT32, LANES), list(lanes))
    return _binary(lambda builder, a, b: builder.shuffle_vector(a, b, picked))


delayed = _shuffle(range(LANES - 1, 2 * LANES - 1))  # The last lane of the first, and then those of the second.
interleaved = _shuffle(lane // 2 + lane % 2 * LANES for lane in range(LANES))  # Their first halves, in turns.
even_lanes = _shuffle(range(0, 2 * LANES, 2))  # Those of the first, and then those of the second.
odd_lanes = _shuffle(range(1, 2 * LANES, 2))
sqrt = _unary("sqrt")
absolute = _unary("fabs")
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_overload_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_overload_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_overload_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_overload_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@inlined
def clip(value: Any, limit: Any) -> Any:
    """Return the value, clipped to [-limit, limit]."""
    return minimum(maximum(value, limit * -1), limit)
