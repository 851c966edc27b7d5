"""What a translated function uses in place of the functions and classes that its original names."""

import importlib.util
import math
import random
import types
from typing import Any

import numpy as np

from fusile.library.numba.numbers import LARGE
from fusile.numba import markers, typed
from fusile.numba import types as numba_types
from fusile.runtime import system

# As in Numba, compiled code has streams of its own, which only compiled code can seed.
_NUMPY_STREAM, _PYTHON_STREAM = np.random.RandomState(), random.Random()
system.around_fork(after_in_child=_NUMPY_STREAM.seed)
system.around_fork(after_in_child=_PYTHON_STREAM.seed)

_NUMPY_DRAWS = {
    id(getattr(np.random, name)): name for name in dir(_NUMPY_STREAM) if name in np.random.__all__
}
_NUMPY_DRAWS |= {id(getattr(np.random, name)): "random_sample" for name in ("ranf", "sample")}
_PYTHON_DRAWS = {id(getattr(random, name)): name for name in random.__all__ if hasattr(_PYTHON_STREAM, name)}

_INVERSES = ("sin", "cos", "sinh", "cosh", "tanh")
_REAL = ("sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh")
_MORE_REAL = ("exp2", "fabs", "radians", "degrees")
_CALLS: dict[tuple[int, int], tuple[Any, ...]] = {  # by the callee's identity and its count of arguments
    **{(id(getattr(math, name)), 1): ("real", getattr(np, name)) for name in _REAL + _MORE_REAL},
    **{(id(getattr(math, f"a{name}")), 1): ("real", getattr(np, f"arc{name}")) for name in _INVERSES},
    **{(id(getattr(math, name)), 1): ("whole", getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    (id(math.pow), 2): ("real", np.power),
    (id(math.atan2), 2): ("real", np.arctan2),
    (id(math.hypot), 2): ("real", np.hypot),
    (id(float), 1): ("real", np.positive),  # which leaves a `float32` as it is
    (id(int), 1): ("whole", np.trunc),
    (id(round), 1): ("whole", np.rint),
    (id(markers.literal_unroll), 1): ("unified",),
    (id(markers.literally), 1): ("literally",),
}
_SAME_CLASSES = (int, np.int64), (float, np.float64), (complex, np.complex128), (bool, np.bool_)
_LITERALS = {id(typed.List.empty_list): "[]", id(typed.Dict.empty): "{}", id(markers.get_thread_id): "0"}


def _seed_python_stream(seed: int) -> None:
    """Stands for `random.seed`. Numba seeds that stream by NumPy's method, and not by Python's."""
    _, words, position, *_ = np.random.RandomState(seed).get_state()
    _PYTHON_STREAM.setstate((3, (*map(int, words), int(position)), None))


# `extending.py` adds the functions that users make callable.
REPLACED: dict[Any, Any] = {
    markers.prange: range,
    markers.pndindex: np.ndindex,
    typed.List: list,
    typed.Dict: dict,
}


def as_argument(value: Any) -> Any:
    """An argument as Numba sees it: a large integer as one of 64 bits, and a subclass as a plain array."""
    if type(value) is int and abs(value) >= LARGE:
        return np.uint64(value) if value >= 2**63 else np.int64(value)
    return _as_plain(value)


def _as_plain(value: Any) -> Any:
    if isinstance(value, tuple) and any(_as_plain(each) is not each for each in value):
        return tuple.__new__(type(value), map(_as_plain, value))
    is_subclass = isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.recarray)
    return np.asarray(value) if is_subclass and not hasattr(value, "_mask") else value


def as_value(thing: Any) -> Any:
    if isinstance(thing, np.ndarray | tuple):
        return _as_plain(thing)
    if (dtype := numba_types.dtype_of(thing)) is not None:
        return dtype.type
    if thing is random.seed:
        return _seed_python_stream
    return (
        REPLACED.get(thing, thing)
        if isinstance(thing, type | types.FunctionType | types.BuiltinFunctionType)
        else thing
    )


def random_method(thing: Any) -> tuple[Any, str] | None:
    """The stream and the name of its method that stand for a function of `random` or `np.random`."""
    if id(thing) in _NUMPY_DRAWS:
        return _NUMPY_STREAM, _NUMPY_DRAWS[id(thing)]
    is_draw = id(thing) in _PYTHON_DRAWS and thing is not random.seed
    return (_PYTHON_STREAM, _PYTHON_DRAWS[id(thing)]) if is_draw else None


def as_call(callee: Any, count: int) -> tuple[Any, ...] | None:
    """The name of the function in `library/numba/numbers.py` to call instead, and its first arguments."""
    kind = as_value(callee)
    if isinstance(kind, type) and issubclass(kind, np.generic) and count == 1:
        return ("cast", kind) if np.dtype(kind).kind in "biufc" else None
    is_ufunc = isinstance(callee, np.ufunc) and (callee.nin, callee.nout, callee.signature) == (
        count,
        1,
        None,
    )
    if (is_ufunc and callee.__name__ in np.__all__ and callee is not np.ldexp) or (
        callee is np.where and count == 3
    ):
        return "applied", callee
    if (callee is min or callee is max) and count > 1:
        return "extreme", callee
    if (callee is math.gamma or callee is math.lgamma) and importlib.util.find_spec("scipy"):
        special = importlib.import_module("scipy.special")
        return "real", special.gamma if callee is math.gamma else special.gammaln
    return _CALLS.get((id(callee), count))


def item_class(callee: Any, args: list[Any], named: dict[str, Any]) -> type | None:
    """If the call makes an empty list or dict for numbers, NumPy's class of those."""
    if callee is typed.List.empty_list:
        kind = named.get("item_type", args[:1] and args[0])
    else:
        kind = callee is typed.Dict.empty and named.get("value_type", args[1:] and args[1])
    dtype = numba_types.dtype_of(kind)
    return None if dtype is None else dtype.type


def as_class(thing: Any) -> Any:
    """For `isinstance`. Numba does not tell Python's numbers from NumPy's of 64 bits."""
    kind = as_value(thing)
    return next((pair for pair in _SAME_CLASSES if any(kind is each for each in pair)), None)


def as_literal(callee: Any) -> str | None:
    """The text of a call's result, where that does not depend on the arguments."""
    return _LITERALS.get(id(callee))
