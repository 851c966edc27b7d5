"""Users' own kernels: catalogs that list them, and calls of C and Python functions."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fusile.errors import ScriptError
from fusile.library.daphne.spelling import nearest
from fusile.library.scripts.sources import read_json

C_TYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name.removesuffix("_t")) for name in ("int8_t", "int32_t", "int64_t", "bool")},
    **{name: np.dtype(name.removesuffix("_t")) for name in ("uint8_t", "uint32_t", "uint64_t")},
    **{"float": np.dtype(np.float32), "double": np.dtype(np.float64), "size_t": np.dtype(np.uint64)},
}
C, PYTHON = "CPP", "PYTHON"
_BACKENDS = (C, PYTHON, "CUDA", "FPGAOPENCL")  # DAPHNE's catalogs may list the last two, which never fit
_KEYS = ("opMnemonic", "kernelFuncName", "resTypes", "argTypes", "backend", "libPath")


class Type(NamedTuple):
    dtype: np.dtype[Any]
    is_matrix: bool

    def __str__(self) -> str:
        name = next((name for name, dtype in C_TYPES.items() if dtype == self.dtype), self.dtype.name)
        return f"DenseMatrix<{name}>" if self.is_matrix else name


@dataclass(frozen=True)
class Kernel:
    mnemonic: str
    name: str
    results: tuple[Type | str, ...]  # a str is a type of DAPHNE's that no kernel here can take
    arguments: tuple[Type | str, ...]
    backend: str
    library: str  # empty if `function` is given
    priority: int
    function: Callable[..., Any] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Catalog:
    kernels: tuple[Kernel, ...] = ()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Makes this the current catalog. A program names a kernel by its place in that."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


_in_use = contextvars.ContextVar[Catalog]("catalog")


# Reading catalogs


def _bad(message: str) -> ScriptError:
    return ScriptError(message, ScriptError.PARSING)


def read_catalog(given: str) -> list[Kernel]:
    """The kernels in a catalog file, which is `given` as `FILE[:PRIORITY]`."""
    path, colon, priority = given.rpartition(":")
    if not colon or os.path.exists(given) or os.sep in priority:
        path, priority = given, "0"
    if not re.fullmatch(r"[-+]?\d{1,18}", priority, re.ASCII):
        raise _bad(f"the priority of the kernel catalog {path} must be an integer, not {priority!r}")
    entries = read_json(path, "kernel catalog")
    if not isinstance(entries, list):
        raise _bad(f"the kernel catalog {path} must be a list, with one object for each kernel")
    folder = os.path.dirname(os.path.abspath(path))
    return [
        kernel_of(each, f"kernel {n} of {path}", folder, int(priority)) for n, each in enumerate(entries, 1)
    ]


def kernel_of(entry: Any, title: str, folder: str, priority: int) -> Kernel:
    if not isinstance(entry, Mapping):
        raise _bad(f"{title} must be an object")
    if callable(function := entry.get("function")):
        entry = {
            "kernelFuncName": getattr(function, "__name__", ""),
            "backend": PYTHON,
            "libPath": "",
            **entry,
        }
    for key in _KEYS:
        is_list, value = key.endswith("Types"), entry.get(key)
        parts = value if is_list and isinstance(value, list | tuple) else [None if is_list else value]
        if not all(isinstance(part, str) and "\0" not in part for part in parts):
            raise _bad(f"{title} needs {key!r}, {'a list of strings' if is_list else 'a string'}")
    mnemonic, name, results, arguments, backend, library = (entry[key] for key in _KEYS)
    if backend not in _BACKENDS:
        raise _bad(f"{title} has the backend {backend!r}; choose from {', '.join(_BACKENDS)}")
    if type(priority := entry.get("priority", priority)) is not int:
        raise _bad(f"the priority of {title} must be an integer")
    results, arguments = (tuple(_type(each, title) for each in names) for names in (results, arguments))
    if callable(function):
        return Kernel(mnemonic, name, results, arguments, PYTHON, "", priority, function)
    return Kernel(mnemonic, name, results, arguments, backend, os.path.join(folder, library), priority)


def _type(name: str, title: str) -> Type | str:
    found = re.fullmatch(r"(?:DenseMatrix|Matrix)<(.*)>", name)
    if (dtype := C_TYPES.get(found[1] if found else name)) is not None:
        return Type(dtype, found is not None)
    if re.fullmatch(r"(CSRMatrix|Column|List)<.*>|Frame|Structure|.*(char|string|FixedStr16).*", name):
        return name
    known = [*C_TYPES, *(f"DenseMatrix<{each}>" for each in C_TYPES)]
    raise _bad(f"{title} has the unknown type {name!r}{nearest(name, known)}")


# Calling kernels


class _Matrix(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("rows", ctypes.c_int64), ("columns", ctypes.c_int64))


@functools.cache
def _c_function(library: str, name: str) -> Callable[..., bytes | None]:
    try:
        function = ctypes.CDLL(library)[name]
    except OSError as error:
        raise ScriptError(f"cannot load the kernel library {library}: {error}") from None
    except AttributeError:
        raise ScriptError(f"the kernel library {library} has no function `{name}`") from None
    function.restype = ctypes.c_char_p
    return function


def call_c(*values: Any, kernel: int) -> None:
    """Calls a C kernel. The values are its targets and then its arguments; a scalar's target has one cell."""
    chosen = _in_use.get().kernels[kernel]
    values = tuple(np.ascontiguousarray(each) if isinstance(each, np.ndarray) else each for each in values)
    passed: list[Any] = []
    for place, (kind, value) in enumerate(zip((*chosen.results, *chosen.arguments), values)):
        assert isinstance(kind, Type)
        if kind.is_matrix:
            passed.append(ctypes.byref(_Matrix(value.ctypes.data, *value.shape)))
        elif place < len(chosen.results):
            passed.append(ctypes.c_void_p(value.ctypes.data))
        else:
            passed.append(np.ctypeslib.as_ctypes_type(kind.dtype)(kind.dtype.type(value).item()))
    if (message := _c_function(chosen.library, chosen.name)(*passed)) is not None:
        raise ScriptError(f"the kernel `{chosen.name}` failed: {message.decode(errors='replace')}")


@functools.lru_cache(maxsize=64)
def _python_file(path: str, modified: int) -> dict[str, Any]:
    import runpy  # slow, and rarely needed

    return runpy.run_path(path, run_name="fusile_kernels")


def call_python(*values: Any, kernel: int) -> Any:
    """Calls a Python kernel.

    After its arguments come the rows and columns that each matrix result must have.
    """
    chosen = _in_use.get().kernels[kernel]
    arguments, extents = values[: len(chosen.arguments)], iter(values[len(chosen.arguments) :])
    for matrix in (each for each in arguments if isinstance(each, np.ndarray)):
        matrix.flags.writeable = False
    try:
        defined = _python_file(chosen.library, os.stat(chosen.library).st_mtime_ns) if chosen.library else {}
        if (function := chosen.function or defined.get(chosen.name)) is None:
            raise ScriptError(f"{chosen.library} has no function `{chosen.name}`")
        returned = function(*arguments)
        given = (returned,) if len(chosen.results) == 1 else tuple(returned) if chosen.results else ()
        results = [
            _checked(chosen, kind, each, extents) for kind, each in zip(chosen.results, given, strict=True)
        ]
    except (ScriptError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        raise ScriptError(f"the kernel `{chosen.name}` failed: {type(error).__name__}: {error}") from error
    return results[0] if len(results) == 1 else tuple(results)


def _checked(kernel: Kernel, kind: Type | str, result: Any, extents: Iterator[int]) -> Any:
    assert isinstance(kind, Type)
    shape = (next(extents), next(extents)) if kind.is_matrix else ()
    found = np.asarray(result)
    if found.shape != shape or not np.can_cast(found.dtype, kind.dtype, "same_kind"):
        given = f"{found.dtype} of shape {found.shape}" if result is not None else "None"
        raise ScriptError(f"the kernel `{kernel.name}` gave {given}, not {kind.dtype} of shape {shape}")
    return np.array(found, kind.dtype, order="C")[()]  # a copy, since the kernel may write to its array again
