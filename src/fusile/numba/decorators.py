"""Numba's decorators for functions, with their options."""

import os
import types
from collections.abc import Callable, Mapping
from typing import Any

import fusile
from fusile.numba import texts
from fusile.numba import types as numba_types
from fusile.numba.c_functions import CFunction
from fusile.numba.functions import Decorated, Dispatcher
from fusile.numba.stencils import Stencil
from fusile.numba.translating import Settings
from fusile.numba.types import Signature
from fusile.numba.ufuncs import GeneralisedUfunc, Ufunc

_WITH_EFFECT = {"parallel", "target", "error_model", "fastmath", "locals", "forceobj"}
# Fusile always caches, checks bounds, releases the GIL for long work, and decides by itself what to inline.
_WITHOUT_EFFECT = {
    *("nopython", "cache", "nogil", "boundscheck", "inline", "forceinline", "debug", "looplift"),
    *("no_rewrites", "no_cpython_wrapper", "no_cfunc_wrapper", "_nrt", "pipeline_class", "writable_args"),
}


def settings_from(options: Mapping[str, Any], *, quietly: bool = False) -> Settings:
    if unknown := options.keys() - _WITH_EFFECT - _WITHOUT_EFFECT:
        raise TypeError(f"`{min(unknown)}` is no option of Numba's decorators")
    if options.get("target", "cpu") not in ("cpu", "parallel"):
        raise NotImplementedError(
            "fusile.numba has no GPU targets; use `fusile.jit(target=...)` on array code"
        )
    parallel = bool(options.get("parallel")) or options.get("target") == "parallel"
    dtypes = {name: numba_types.dtype_of(kind) for name, kind in (options.get("locals") or {}).items()}
    declared = {name: dtype.type for name, dtype in dtypes.items() if dtype is not None}
    flags = options.get("fastmath") or ()
    regroups = flags is True or not {"reassoc", "fast"}.isdisjoint(flags)
    return Settings(parallel, quietly or options.get("error_model") == "numpy", regroups, declared)


def signatures_from(given: Any) -> list[Signature]:
    return [
        numba_types.signature_of(each)
        for each in (given if isinstance(given, list) else [given])
        if each is not None
    ]


def _applied(first: Any, decorate: Callable[[Any, list[Signature]], Any]) -> Any:
    """The decorated function if `first` is a function, or a decorator if it is signatures."""

    def checked(function: Any, signatures: list[Signature]) -> Any:
        plain = function.py_func if isinstance(function, Decorated) else function
        if not isinstance(plain, types.FunctionType):
            raise TypeError(f"the decorated object is not a function, but a {type(function).__name__}")
        texts.look_for(plain)
        return decorate(plain, signatures)

    if callable(first) and not isinstance(first, numba_types.Type):
        return checked(first, [])
    signatures = signatures_from(first)
    return lambda function: checked(function, signatures)


def jit(signature_or_function: Any = None, **options: Any) -> Any:
    """Compile a function on its first call, with Numba's meaning: integers wrap, and globals are read once.

    Write `@njit`, or `@njit(signature, **options)`; `jit` is the same. Python runs what does not compile.

    signature_or_function: a signature such as "float64(float64[:])", or a list of them. Arguments and results
        are cast to the best that fits, and a call that fits none raises `TypeError`.
    parallel: run the loops over `prange` on several threads.
    fastmath: let sums and products of floats be regrouped.
    error_model: "numpy" gives infinity or NaN for a division by zero, in place of `ZeroDivisionError`.
    locals: a dict of types for variables.
    forceobj: keep Python's meaning, as under `fusile.jit`.
    Numba's other options, such as `cache`, `nogil` and `inline`, are accepted and change nothing.

    Returns a function with the methods `explain` and `ir` of `fusile.jit`, whose `py_func` is the original.
    Raises `TypeError` for an unknown option, and `NotImplementedError` for a GPU's `target`.
    """
    settings = settings_from(options)

    def decorate(function: types.FunctionType, signatures: list[Signature]) -> Any:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
            return function
        if options.get("forceobj"):
            vars(decorated := fusile.jit(function))["py_func"] = function
            return decorated
        return Dispatcher(function, settings, signatures, options)

    return _applied(signature_or_function, decorate)


def cfunc(signature: Any, **options: Any) -> Any:
    """Compile a function that C can call: `@cfunc("float64(float64)")`.

    signature: of real numbers and `types.CPointer`s to them; any other type raises `TypeError`. A function
        that takes pointers reads them with `carray`, and is called through Python, with the GIL.
    options: those of `njit`.

    Returns a function whose `ctypes` is the C pointer, and whose `address` is that as an integer.
    """
    settings, declared = settings_from(options), numba_types.signature_of(signature)
    return _applied(declared, lambda function, _: CFunction(function, settings, declared))


def vectorize(ftylist_or_function: Any = None, *, identity: Any = None, **options: Any) -> Any:
    """Compile a function of numbers, and make it broadcast over arrays as a ufunc does.

    Write `@vectorize`, or `@vectorize(["float64(float64, float64)"], **options)`.

    ftylist_or_function: signatures. A call takes the first to which its inputs can be cast safely, and raises
        `TypeError` if there is none. Without signatures, each call is compiled for its own types.
    identity: the result of `reduce` for no elements.
    options: those of `njit`.

    The result takes `out` and `dtype`, but not `where`. It has the methods `reduce`, `accumulate`,
    `reduceat`, `outer` and `at`.
    """
    settings = settings_from(options, quietly=True)
    identity = None if identity == "reorderable" else identity
    return _applied(
        ftylist_or_function, lambda function, declared: Ufunc(function, settings, declared, identity=identity)
    )


def stencil(
    func_or_mode: Any = "constant", *, neighborhood: Any = None, cval: Any = None, standard_indexing: Any = ()
) -> Any:
    """Compile a function of one element's neighbours into a function of whole arrays.

    In the decorated function, indices are relative to the element: `a[-1] + a[1]` adds its two neighbours.

    func_or_mode: the function, or "constant", the only mode. Any other raises `ValueError`.
    neighborhood: the least and the greatest offset on each axis; needed unless the indices are literals.
    cval: the result wherever a neighbour would lie past an edge; by default 0.
    standard_indexing: the names of parameters that are indexed as usual.

    The result returns an array with the shape of its first argument, or writes to `out=`.
    """
    if isinstance(func_or_mode, str) and func_or_mode != "constant":
        raise ValueError(f"a stencil has no mode {func_or_mode!r}")
    reach = neighborhood and tuple((int(low), int(high)) for low, high in neighborhood)
    return _applied(
        None if isinstance(func_or_mode, str) else func_or_mode,
        lambda function, _: Stencil(function, reach, cval, tuple(standard_indexing)),
    )


def guvectorize(*arguments: Any, **options: Any) -> Any:
    """Compile a function of arrays, and make it broadcast over the leading axes of larger ones.

    Write `@guvectorize(["void(float64[:], float64[:])"], "(n)->(n)", **options)`. The function writes its
    results to its last parameters.

    arguments: the signatures, and then the layout, which names the axes of each input and output. Without
        signatures, a call must pass its outputs too.
    options: those of `njit`. `target="parallel"` uses several threads.

    The result returns the outputs, and takes `out`, `axis`, `axes`, `keepdims` and `dtype`. A call raises
    `TypeError` if no signature fits, and `ValueError` if the extents do not fit the layout.
    """
    *signatures, layout = arguments
    settings = settings_from(
        {name: each for name, each in options.items() if name != "identity"}, quietly=True
    )
    return _applied(
        signatures[0] if signatures else None,
        lambda function, declared: GeneralisedUfunc(function, settings, declared, layout),
    )
