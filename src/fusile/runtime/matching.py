"""Reads sources and checks guards in Python. The native dispatcher does the same, faster."""

import hashlib
import importlib
import inspect
import marshal
import sys
import types
import weakref
from collections.abc import Callable, MutableMapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.runtime import c_functions, constants
from fusile.runtime import signature as sig
from fusile.runtime.suspension import inner_function

MISSING: Any = object()
PYTHON_NUMBERS: dict[type, np.dtype[Any]] = {
    bool: np.dtype(np.bool_),
    int: np.dtype(np.int64),
    float: np.dtype(np.float64),
    complex: np.dtype(np.complex128),
}
DTYPES = frozenset(
    map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"])
)
_SCALAR_TYPES = {np.intc, np.uintc, *(dtype.type for dtype in DTYPES)}
SUBSCRIPTED = "mgrid", "ogrid", "r_", "c_", "s_"  # objects of NumPy's that are called with brackets
_LIBRARIES = ("numpy", "builtins", "math", "scipy.special", "operator")
# Gives the object that stands for an input. While a device runs the code, its arrays are seen as ndarrays.
SEEN_AS: ContextVar[Callable[[Any], Any]] = ContextVar("SEEN_AS", default=lambda thing: thing)
# Set while a call with Dask arrays is traced. A CSR matrix with the attribute `VOUCHED` then stands for
# partitions, which the workers check and sort.
ON_CLUSTER: ContextVar[bool] = ContextVar("ON_CLUSTER", default=False)
VOUCHED = "fusile_vouched"


def code_fingerprint(code: types.CodeType) -> str:
    """A hash of a code object. It covers line numbers too, because errors are raised at the user's line."""
    # Later versions of marshal's format depend on reference counts.
    return hashlib.blake2b(marshal.dumps(_without_slices(code), 2), digest_size=16).hexdigest()


def _without_slices(constant: Any) -> Any:
    """A constant with a list in place of each slice, which marshal's old format lacks.

    A slice may be a constant from Python 3.14 on, and a list never is one.
    """
    if isinstance(constant, types.CodeType):
        return constant.replace(co_consts=_without_slices(constant.co_consts))
    if isinstance(constant, slice):
        return [constant.start, constant.stop, constant.step]
    return tuple(map(_without_slices, constant)) if isinstance(constant, tuple) else constant


def library_name(thing: Any) -> str | None:
    """The dotted name that finds this very object in any process. Any other class is known by its bases."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__ if sys.modules.get(thing.__name__) is thing else None
    named = isinstance(thing, type | np.ufunc | types.BuiltinFunctionType | types.FunctionType | type(np.sum))
    named |= is_of_cython(thing)
    if not named and type_fingerprint(type(thing)) != "uarray._Function":  # the functions of `scipy.fft`
        return next((f"numpy.{name}" for name in SUBSCRIPTED if getattr(np, name) is thing), None)
    name = getattr(thing, "__name__", "")
    for module in (getattr(thing, "__module__", None), *_LIBRARIES):
        if module in sys.modules and vars(sys.modules[module]).get(name) is thing:
            return f"{module}.{name}"
    return " ".join(map(type_fingerprint, thing.__mro__)) if isinstance(thing, type) else None


def is_of_cython(function: Any) -> bool:
    return type(function).__name__ == "cython_function_or_method"


def type_fingerprint(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def plain_attribute(owner: Any, name: str) -> Any:
    """The attribute, or MISSING if it is absent or reading it could run the user's code."""
    if isinstance(owner, types.ModuleType):
        return vars(owner).get(name, MISSING)
    if isinstance(inspect.getattr_static(type(owner), "__getattribute__"), types.FunctionType):
        return MISSING
    found = inspect.getattr_static(owner, name, MISSING)
    harmless = types.FunctionType | types.MemberDescriptorType | types.GetSetDescriptorType
    is_drawn = isinstance(found, types.MethodDescriptorType) and type(owner).__module__ == "random"
    if (
        is_drawn
        or isinstance(found, harmless | staticmethod | classmethod)
        or type(found).__name__ == "_tuplegetter"
    ):
        try:
            return getattr(owner, name)
        except (AttributeError, ValueError):  # the second, for an empty cell
            return MISSING
    return MISSING if hasattr(type(found), "__get__") and not _in_instance(owner, name) else found


def has_plain_setter(thing: Any) -> bool:
    return inspect.getattr_static(type(thing), "__setattr__") is object.__setattr__


def _in_instance(owner: Any, name: str) -> bool:
    return name in getattr(owner, "__dict__", ()) and not hasattr(type(owner), name)


def read(source: sig.Source, objects: Sequence[Any], callee: Any, arguments: Sequence[Any]) -> Any:
    """The object that `source` names, given those of the earlier slots; or MISSING."""
    return SEEN_AS.get()(_read(source, objects, callee, arguments))


def _read(source: sig.Source, objects: Sequence[Any], callee: Any, arguments: Sequence[Any]) -> Any:
    match source:
        case sig.Callee():
            return callee
        case sig.Argument(position):
            return arguments[position]
        case sig.Global(parent, name):
            function = objects[parent]
            return function.__globals__.get(name, function.__builtins__.get(name, MISSING))
        case sig.Attribute(parent, name):
            return plain_attribute(objects[parent], name)
        case sig.Inherited(parent, name):
            return inherited(objects[parent], name)
        case sig.First(parent, value):
            return next(iter(objects[parent].values() if value else objects[parent]), MISSING)
        case sig.Keys(parent):
            return tuple(objects[parent])
        case sig.Namespace(parent):
            return Namespace(objects[parent].__globals__)
        case sig.Inner(parent, number):
            return inner_function(objects[parent], number, (), {}, ())
        case sig.Made(parent, module, maker, name):
            return _named(module, maker)(objects[parent], name)
        case sig.Called(parent):
            return objects[parent]()
        case sig.Again(parent):
            return objects[parent]
        case sig.Address(parent):
            return c_functions.address_of(objects[parent])
        case sig.Given(value):
            return value
        case sig.Named(module, name):
            return _named(module, name)
    try:
        if isinstance(source, sig.Cell):
            return objects[source.parent][source.position].cell_contents
        return objects[source.parent][source.key]
    except (LookupError, TypeError, ValueError):
        return MISSING


def inherited(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


class Namespace:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


# The classes that no module has by name, of which programs have met instances.
LOCAL_CLASSES: MutableMapping[str, type] = weakref.WeakValueDictionary()


def _named(module: str, name: str) -> Any:
    found: Any = importlib.import_module(module) if module.startswith("fusile.") else sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, MISSING)
    return LOCAL_CLASSES.get(f"{module}.{name}", MISSING) if found is MISSING else found


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type is getattr(sys.modules.get("ml_dtypes"), "bfloat16", None) and dtype.isnative


def live_dtype(item: sig.Array | sig.ArrayResult) -> np.dtype[Any]:
    """The dtype as the user sees it.

    A program has bfloat16 only if it was given it, so `ml_dtypes` is imported.
    """
    if item.encoded is not None:
        return item.encoded
    dtype: np.dtype[Any] = np.dtype(sys.modules["ml_dtypes"].bfloat16 if item.bfloat16 else item.dtype.name)
    return dtype


def is_compiled(dtype: np.dtype[Any]) -> bool:
    """Whether programs compute with this dtype.

    It must be one of `DTYPES`, and have the same class of scalars, which `longlong` may not.

    `intc` is the exception. On Windows it is not `int32`, but NumPy gives it for `int32_array % 2`.
    """
    return dtype in DTYPES and dtype.type in _SCALAR_TYPES


def is_compilable(array: NDArray[Any]) -> bool:
    dtype = array.dtype
    return (
        (is_compiled(dtype) or is_bfloat16(dtype))
        and dtype.metadata is None
        and array.flags.aligned
        and all(stride % array.itemsize == 0 for stride, n in zip(array.strides, array.shape) if n > 1)
    )


def element_count(objects: Sequence[Any]) -> int:
    return sum(thing.size for thing in objects if type(thing) is np.ndarray)


def layout_of(array: NDArray[Any]) -> tuple[tuple[int, ...], tuple[sig.Stride, ...]]:
    """The `order` and `strides` of the narrowest guard that accepts this array."""
    axes = range(array.ndim)
    if array.flags.c_contiguous:
        return tuple(axes), (sig.Stride.DENSE,) * array.ndim
    stepping = [axis for axis in axes if array.shape[axis] > 1 and array.strides[axis]]
    by_stride = iter(sorted(stepping, key=lambda axis: -abs(array.strides[axis])))
    order = tuple(next(by_stride) if axis in stepping else axis for axis in axes)
    if array.flags.f_contiguous:
        order = tuple(reversed(axes))
    kinds, dense = [sig.Stride.DENSE] * array.ndim, array.itemsize
    for axis in reversed(order):
        if axis in stepping:
            kinds[axis] = sig.Stride.DENSE if array.strides[axis] == dense else sig.Stride.FREE
            dense = array.strides[axis] * array.shape[axis]
        elif array.shape[axis] > 1:
            kinds[axis] = sig.Stride.ZERO
    return order, tuple(kinds)


def checked_strides(guard: sig.Array, array: NDArray[Any]) -> list[int] | None:
    """The strides that the program is given, in elements; None if they fail the guard."""
    unit = guard.dtype.itemsize
    strides, inner, dense = [0] * array.ndim, array.itemsize // unit, array.itemsize // unit
    reach = dense - 1  # how far the inner axes lead from their first element
    for axis in reversed(guard.order):
        kind, extent, stride = guard.strides[axis], array.shape[axis], array.strides[axis] // unit
        if extent == 1 or array.size == 0:
            stride = 0 if kind is sig.Stride.ZERO else dense
        elif kind is sig.Stride.ZERO:
            if stride or guard.written:
                return None
        elif stride != dense and (
            kind is sig.Stride.DENSE or abs(stride) < abs(inner) or (guard.written and abs(stride) <= reach)
        ):
            return None
        strides[axis] = stride
        reach += abs(stride) * (extent - 1)
        if kind is not sig.Stride.ZERO:
            inner, dense = (inner if extent == 1 else stride), stride * extent
    return strides


def passes(guard: sig.Guard, thing: Any) -> bool:
    if thing is MISSING or isinstance(guard, sig.Missing):
        return thing is MISSING and isinstance(guard, sig.Missing)
    match guard:
        case sig.Same(c_functions.FINGERPRINT):
            return c_functions.is_plain(thing)
        case sig.Same(fingerprint):
            return (constants.fingerprint(thing) or library_name(thing)) == fingerprint
        case sig.Equal(value):
            return is_same_constant(thing, value)
        case sig.Instance(fingerprint, length, plain_setter):
            return (
                type_fingerprint(type(thing)) == fingerprint
                and (length is None or len(thing) == length)
                and (not plain_setter or has_plain_setter(thing))
            )
        case sig.Function(fingerprint):
            return type(thing) is types.FunctionType and code_fingerprint(thing.__code__) == fingerprint
        case sig.Number(dtype, python=True):
            return PYTHON_NUMBERS.get(type(thing)) is np.dtype(dtype.name) and (
                type(thing) is not int or -(2**63) <= thing < 2**63
            )
        case sig.Number(dtype):
            return type(thing) is dtype.type and (dtype.kind not in "mM" or thing.dtype.str == dtype.str)
        case sig.Array(encoded=np.dtype()):
            from fusile.runtime import encodings

            return encodings.passes(guard, thing)
        case sig.Array():
            return (
                type(thing) is np.ndarray
                and (is_bfloat16(thing.dtype) if guard.bfloat16 else thing.dtype == guard.dtype)
                and thing.ndim == len(guard.order)
                and is_compilable(thing)
                and (thing.flags.writeable or not guard.written)
                and checked_strides(guard, thing) is not None
            )
        case sig.Foreign():
            return type(thing) is np.ndarray and not is_compilable(thing)
    return True


def type_guard(thing: Any) -> sig.Guard:
    return sig.Foreign() if passes(sig.Foreign(), thing) else sig.Instance(type_fingerprint(type(thing)))


def match(
    signature: sig.Signature, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any] | None:
    """The objects of all slots, if this call passes every guard."""
    if (len(args), tuple(kwargs)) != (signature.positional, signature.keywords):
        return None
    arguments, objects = [*args, *kwargs.values()], list[Any]()
    for slot in signature.slots:
        objects.append(read(slot.source, objects, callee, arguments))
        is_another = isinstance(slot.guard, sig.Alias) and objects[-1] is not objects[slot.guard.slot]
        if is_another or not passes(slot.guard, objects[-1]):
            return None
    arrays = [
        (slot.guard, thing)
        for slot, thing in zip(signature.slots, objects)
        if isinstance(slot.guard, sig.Array)
    ]
    for guard, array in arrays:
        if guard.written and any(g.group != guard.group and np.may_share_memory(array, a) for g, a in arrays):
            return None
    return objects


def is_same_constant(first: Any, second: Any) -> bool:
    """Their texts tell the two zeros apart, and find a NaN equal. Python refuses a huge integer's."""
    if type(first) is not type(second):
        return False
    return bool(first == second) if type(first) is int else repr(first) == repr(second)
