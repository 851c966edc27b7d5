"""The kernel catalog: the routines that a program may call, such as LAPACK, FFT, sorting and printing."""

import ast
import ctypes
import functools
import importlib
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fusile.library import lapack, linalg_loops
from fusile.runtime.finish import raise_at

Kind: TypeAlias = tuple[np.dtype[Any], int | None]  # a dtype, and a rank or None for a scalar
Routine: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], object]  # takes the targets and the operands

# Every address but null as one buffer, so that an array over any of them is a single call of `ndarray`.
_MEMORY: Any = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1))


def _copying(function: Callable[..., Any], options: dict[str, Any]) -> Routine:
    def routine(targets: Sequence[Any], operands: Sequence[Any]) -> None:
        results = function(*operands, **options)
        for target, result in zip(targets, results if isinstance(results, tuple) else (results,)):
            target[...] = result

    return routine


def _transform(function: Callable[..., Any], options: dict[str, Any], *, takes_out: bool) -> Routine:
    def routine(targets: Sequence[Any], operands: Sequence[Any]) -> None:
        (target,), (source, *lengths) = targets, operands
        sizes = {} if not lengths else {"s": lengths} if "axes" in options else {"n": lengths[0]}
        # NumPy gives `out` to every step of a transform along several axes, and with `s` not all fit it.
        if takes_out and not (lengths and "axes" in options):
            sizes["out"] = target
        if (result := function(source, **sizes, **options)) is not target:
            target[...] = result

    return routine


def _least_squares(a: Any, b: Any, rcond: Any) -> tuple[Any, ...]:
    """`np.linalg.lstsq`, with residuals of one shape whatever the rank: 0 where NumPy gives none."""
    solution, residuals, rank, values = np.linalg.lstsq(a, b, rcond)
    return solution, residuals if residuals.size else 0, rank, values


def own_routine(routine: str, options: str) -> Callable[..., Any]:
    """The function of this dotted name below `fusile.library`, with its keyword arguments."""
    module, _, name = routine.rpartition(".")
    function: Callable[..., Any] = getattr(importlib.import_module(f"fusile.library.{module}"), name)
    keywords = ast.literal_eval(options)
    return functools.partial(function, **keywords) if keywords else function


@functools.cache
def _prepared(routine: str, options: str) -> Routine:
    if routine.startswith(lapack.PREFIX):
        return lambda targets, operands: lapack.run(routine, operands)
    if routine.startswith(linalg_loops.PREFIX):
        return lambda targets, operands: linalg_loops.run(routine, operands)
    if routine == "numpy.linalg.lstsq":
        return _copying(_least_squares, {})
    if not routine.startswith(("numpy.", "scipy.")):
        own = own_routine(routine, options)
        return lambda targets, operands: own(*targets, *operands)
    module, _, name = routine.rpartition(".")
    keywords = ast.literal_eval(options)
    owner = np.ndarray if module == "numpy.ndarray" else importlib.import_module(module)
    function = getattr(owner, name)
    if module.endswith(".fft"):
        return _transform(function, keywords, takes_out=module == "numpy.fft")
    if name in ("sort", "partition"):  # the first operand is the target
        return lambda targets, operands: function(*operands, **keywords)
    return _copying(function, keywords)


def run(routine: str, options: str, targets: Sequence[Any], operands: Sequence[Any]) -> None:
    """Fill the target arrays. `options` is the text of a dict."""
    _prepared(routine, options)(targets, operands)


def _reader(kind: Kind, start: int) -> Callable[[int, Sequence[int]], Any]:
    """Makes the value whose words begin at `start`, given the address of all the words and their values."""
    dtype, rank = kind
    if rank is None:
        if dtype == np.int64:
            return lambda address, words: words[start]
        return lambda address, words: np.ndarray((), dtype, _MEMORY, address + 8 * start - 1)[()]
    extents, strides = slice(start + 1, start + 1 + rank), slice(start + 1 + rank, start + 1 + 2 * rank)
    in_bytes = dtype.itemsize.__mul__
    return lambda address, words: np.ndarray(
        words[extents], dtype, _MEMORY, (words[start] or 1) - 1, tuple(map(in_bytes, words[strides]))
    )


@dataclass(frozen=True)
class Callback:
    """One call of a routine in a compiled program, which passes the address of its words.

    An array is a pointer, its extents, and its strides in elements. A scalar is its own bytes.
    """

    routine: str
    options: str
    targets: tuple[Kind, ...]
    operands: tuple[Kind, ...]
    place: tuple[str, str, int] | None = None  # the user's file, function and line

    def __reduce__(self) -> tuple[Any, ...]:
        return Callback, (self.routine, self.options, self.targets, self.operands, self.place)

    @functools.cached_property
    def _run(self) -> Callable[[int], None]:
        readers, length, count = [], 0, len(self.targets)
        for dtype, rank in (*self.targets, *self.operands):
            readers.append(_reader((dtype, rank), length))
            length += (dtype.itemsize + 7) // 8 if rank is None else 1 + 2 * rank
        unpack, routine = struct.Struct(f"{length}q").unpack_from, _prepared(self.routine, self.options)

        latest: tuple[Any, Any, Any] = None, (), ()

        def run_at(address: int) -> None:
            nonlocal latest
            words, known = unpack(_MEMORY, address - 1), latest
            # Pooled memory makes the words repeat, and wrapping them costs microseconds.
            if words != known[0]:
                values = [read(address, words) for read in readers]
                latest = known = words, values[:count], values[count:]
            routine(known[1], known[2])

        return run_at

    def __call__(self, address: int) -> None:
        handled = sys.exception()
        try:
            self._run(address)
        except BaseException as error:
            # The routine's frames hold arrays over memory that is about to be freed.
            link: BaseException | None = error
            while link is not None and link is not handled:
                link.__traceback__, link = None, link.__context__
            if self.place is not None:
                raise_at(error, *self.place)
            raise
