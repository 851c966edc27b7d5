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
from fusile.options import Options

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
    """The first argument of a decorator is the function itself, or its signatures."""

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
    """Compile a function with Numba's meaning: integers wrap, and a signature casts arguments and results.

    With `forceobj=True` it keeps Python's meaning, as under `fusile.jit`.
    """
    settings = settings_from(options)

    def decorate(function: types.FunctionType, signatures: list[Signature]) -> Any:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
            return function
        if options.get("forceobj"):
            vars(decorated := fusile.jit(function))["py_func"] = function
            return decorated
        made = Dispatcher(function, settings, signatures, Options())
        made.targetoptions |= options
        return made

    return _applied(signature_or_function, decorate)


def cfunc(signature: Any, **options: Any) -> Any:
    """Compile a function that C can call, through its `.ctypes` or `.address`."""
    settings, declared = settings_from(options), numba_types.signature_of(signature)
    return _applied(declared, lambda function, _: CFunction(function, settings, declared))


def vectorize(ftylist_or_function: Any = None, *, identity: Any = None, **options: Any) -> Any:
    """Make a function of numbers broadcast over arrays, as a ufunc does."""
    settings = settings_from(options, quietly=True)

    def decorate(function: types.FunctionType, signatures: list[Signature]) -> Ufunc:
        made = Ufunc(function, settings, signatures)
        made.identity = None if identity == "reorderable" else identity
        return made

    return _applied(ftylist_or_function, decorate)


def stencil(
    func_or_mode: Any = "constant", *, neighborhood: Any = None, cval: Any = None, standard_indexing: Any = ()
) -> Any:
    """Apply a kernel at each element of an array. It indexes relative to that, but in `standard_indexing`."""
    if isinstance(func_or_mode, str) and func_or_mode != "constant":
        raise ValueError(f"a stencil has no mode {func_or_mode!r}")
    reach = neighborhood and tuple((int(low), int(high)) for low, high in neighborhood)
    return _applied(
        None if isinstance(func_or_mode, str) else func_or_mode,
        lambda function, _: Stencil(function, reach, cval, tuple(standard_indexing)),
    )


def guvectorize(*arguments: Any, **options: Any) -> Any:
    """`guvectorize(signatures, layout)`: apply a function of arrays along the leading axes of larger ones."""
    *signatures, layout = arguments
    settings = settings_from(
        {name: each for name, each in options.items() if name != "identity"}, quietly=True
    )
    return _applied(
        signatures[0] if signatures else None,
        lambda function, declared: GeneralisedUfunc(function, settings, declared, layout),
    )
