"""Arrays that behave as CuPy's do, computed by NumPy.

They refuse what CuPy refuses: turning into a host array silently, a host array as an operand, and the functions and
parameters that CuPy lacks. Every copy between the host and the device is noted in `transfers`.
"""

import operator
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.special

from emulation import streams


class Transfer(NamedTuple):
    direction: str  # "up" or "down"
    shape: tuple
    dtype: np.dtype


transfers = []


def _read_function_table():
    lines = Path(__file__).with_name("cupy_functions.txt").read_text().splitlines()
    return {name: set(parameters) for name, *parameters in (line.split() for line in lines if not line.startswith("#"))}


FUNCTIONS = _read_function_table()
UFUNCS_THAT_CUPY_LACKS = {
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "pow", "spacing", "isnat", "matvec", "vecdot"),
    *("vecmat", "bitwise_invert", "bitwise_left_shift", "bitwise_right_shift"),
}
HOST_NAMES = {  # CuPy exports NumPy's own constants, types and functions on types.
    *("e", "inf", "nan", "newaxis", "pi", "s_", "ndindex", "dtype", "finfo", "iinfo", "issubdtype", "promote_types"),
    *("generic", "number", "integer", "signedinteger", "unsignedinteger", "floating", "bool_", "intp"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
}
_METHODS = {
    *("all", "any", "argmax", "argmin", "argsort", "astype", "clip", "conj", "copy", "cumprod", "cumsum", "dot"),
    *("fill", "flatten", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "reshape", "round", "sort"),
    *("squeeze", "std", "sum", "swapaxes", "take", "transpose", "var", "view"),
}
_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul"},
}
_COMPARISONS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less"},
    **{"le": "less_equal", "gt": "greater", "ge": "greater_equal"},
}
_UNARY_OPERATORS = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_SMALLEST_NORMAL = np.finfo(np.float32).tiny


def _operand(value):
    """Return what NumPy computes with in place of an argument."""
    if isinstance(value, Array):
        return value.memory
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: upload it first.")
    if type(value) in (list, tuple):
        return type(value)(map(_operand, value))
    return value


def _index(index):
    """CuPy uploads an index that is a host array."""
    if isinstance(index, tuple):
        return tuple(map(_index, index))
    return _operand(upload(index) if isinstance(index, np.ndarray) else index)


def _result(value):
    """Return NumPy's result as CuPy's: a reduction gives an array of no axes, not a number."""
    if isinstance(value, np.ndarray | np.generic):
        return Array(np.asarray(value))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_result, value))
    return value


def _flushed(value):
    """CuPy compiles with -ftz=true, so float32's denormal numbers count as zero."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < _SMALLEST_NORMAL, value * np.float32(0), value)


def _call(function, arguments, keywords):
    with np.errstate(all="ignore"):  # A GPU warns of nothing.
        value = function(*_operand(arguments), **{name: _operand(each) for name, each in keywords.items()})
    if keywords.get("out") is not None:
        return keywords["out"]
    return _result(value)


def _refuse_unknown(name, keywords, known):
    unknown = set(keywords) - known
    if unknown and "**" not in known:
        raise TypeError(f"CuPy's {name} takes no {', '.join(unknown)}.")


def upload(values, dtype=None):
    values = np.array(values, dtype, order="C")
    if values.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    transfers.append(Transfer("up", values.shape, values.dtype))
    return Array(values)


class Ufunc:
    def __init__(self, name):
        self._name, self._ufunc = name, getattr(np, name)

    def _compute(self, *operands, out=None, **keywords):
        inputs = operands[: self._ufunc.nin]
        if out is None and len(operands) > len(inputs):
            out = operands[-1]
        value = self._ufunc(*map(_flushed, inputs), **keywords, **({} if out is None else {"out": out}))
        if out is None:
            return _flushed(value)
        out[...] = _flushed(out)
        return out

    def __call__(self, *operands, **keywords):
        _refuse_unknown(self._name, keywords, {"out", "dtype", "casting"})
        if any(isinstance(operand, list | tuple) for operand in operands):
            raise TypeError("Unsupported type <class 'list'>: upload it first.")
        return _call(self._compute, operands, keywords)

    def at(self, target, index, values):
        assert self._name in ("add", "subtract", "maximum", "minimum"), "CuPy scatters with few operations."
        assert target.dtype.itemsize >= 4, "CuPy scatters by atomic operations."
        self._ufunc.at(target.memory, _index(index), _operand(values))

    def reduceat(self, values, starts, axis=0, dtype=None):
        assert self._name == "add", "CuPy has only add.reduceat."
        return _result(np.add.reduceat(values.memory, _index(starts), axis, dtype))


class Array:
    """Stands in for `cupy.ndarray`. Only the emulator and tests may look at `memory`."""

    __hash__ = None

    def __init__(self, memory):
        self._memory = memory

    @property
    def memory(self):
        """The values, once the copies that were queued before have been made."""
        streams.refuse_while_recording("Array functions")
        streams.finish_copies()
        return self._memory

    def __getattr__(self, name):
        if name in ("shape", "dtype", "size", "ndim", "nbytes", "itemsize", "strides", "flags"):
            return getattr(self._memory, name)
        if name in ("T", "real", "imag"):
            return Array(getattr(self.memory, name))
        if name not in _METHODS:
            raise AttributeError(f"The emulator's CuPy arrays have no {name}.")

        def method(*arguments, **keywords):
            _refuse_unknown(name, keywords.keys() & {"where", "initial", "casting"}, set())
            return _call(getattr(self.memory, name), arguments, keywords)

        return method

    @property
    def data(self):
        streams.finish_copies()
        return SimpleNamespace(ptr=self._memory.ctypes.data)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed: download it.")

    def __array_ufunc__(self, ufunc, method, *operands, **keywords):
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        # NumPy passes a scalar that is compared with an array as an array of no axes, and CuPy takes that.
        operands = [each[()] if isinstance(each, np.ndarray) and not each.ndim else each for each in operands]
        return getattr(function_named(ufunc.__name__), method)(*operands, **keywords)

    def __array_function__(self, function, _, arguments, keywords):
        """As CuPy does, answer a call of NumPy's function with its own of that name."""
        prefix = "" if function.__module__ == "numpy" else f"{function.__module__}."
        return function_named(prefix + function.__name__)(*arguments, **keywords)

    def __len__(self):
        return len(self._memory)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        index = _index(index)
        index = index if isinstance(index, tuple) else (index,)
        if not any(part is Ellipsis for part in index):
            index = (*index, ...)  # One element is a view too.
        is_view = all(part is None or part is ... or isinstance(part, int | slice) for part in index)
        return Array((self._memory if is_view else self.memory)[index])

    def __setitem__(self, index, values):
        self.memory[_index(index)] = _operand(values)

    def __repr__(self):
        return f"emulated {self.memory!r}"

    def __format__(self, specification):
        return format(self.get(), specification)

    def set(self, values):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        assert self.flags.c_contiguous
        transfers.append(Transfer("up", self.shape, self.dtype))
        streams.queue_copy(self._memory, values)
        if not streams.is_pinned(values):
            streams.finish_copies()

    def get(self, out=None, blocking=True):
        out = np.empty(self.shape, self.dtype) if out is None else out
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        transfers.append(Transfer("down", self.shape, self.dtype))
        streams.queue_copy(out, self._memory)
        if blocking:
            streams.finish_copies()
        return out

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return operator.truth(self.get())


def _add_operators():
    for name, ufunc in (_OPERATORS | _COMPARISONS).items():
        setattr(Array, f"__{name}__", lambda self, other, call=Ufunc(ufunc): call(self, other))  # noqa: B008
    for name, ufunc in _OPERATORS.items():
        setattr(Array, f"__r{name}__", lambda self, other, call=Ufunc(ufunc): call(other, self))  # noqa: B008
        setattr(Array, f"__i{name}__", lambda self, other, call=Ufunc(ufunc): call(self, other, out=self))  # noqa: B008
    for name, ufunc in _UNARY_OPERATORS.items():
        setattr(Array, f"__{name}__", lambda self, call=Ufunc(ufunc): call(self))  # noqa: B008


_add_operators()


def _with_garbage(array):
    """New memory holds NaN, or in integers a large number."""
    array.memory[...] = np.nan if array.dtype.kind in "fc" else np.array(0x7B7B7B7B7B7B7B7B).astype(array.dtype)
    return array


def function_named(name):
    """Return the emulation of CuPy's function of that name, such as "where" or "ndimage.uniform_filter"."""
    if isinstance(getattr(np, name, None), np.ufunc) and name not in UFUNCS_THAT_CUPY_LACKS:
        return Ufunc(name)
    if name in ("result_type", "shape", "size"):
        return lambda *values: getattr(np, name)(*_operand(values))
    if name not in FUNCTIONS:
        raise AttributeError(f"CuPy has no {name}, or not without cuSOLVER.")
    original = operator.attrgetter(name)(scipy if "." in name else np)

    def function(*arguments, **keywords):
        _refuse_unknown(name, keywords, FUNCTIONS[name])
        if name in ("array", "asarray", "asanyarray") and not isinstance(arguments[0], Array):
            return upload(*arguments, **keywords)
        if name in ("allclose", "array_equal", "count_nonzero"):  # NumPy's give Python's numbers.
            return Array(np.asarray(original(*_operand(arguments), **keywords)))
        streams.refuse_while_recording("Array functions")
        result = _call(original, arguments, keywords)
        return _with_garbage(result) if name in ("empty", "empty_like") else result

    return function


class Namespace:
    """Stands in for `cupy`, or with a prefix for a module of `cupyx.scipy`."""

    ndarray = Array

    def __init__(self, prefix="", **attributes):
        self._prefix = prefix
        vars(self).update(attributes)

    def __getattr__(self, name):
        return getattr(np, name) if name in HOST_NAMES else function_named(self._prefix + name)
