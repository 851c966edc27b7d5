"""Compiles routines, and calls them on arrays that sit against unreadable pages."""

import ctypes
import functools
from dataclasses import replace

import numpy as np
from guard_pages.arrays import guarded

from fusile.codegen.microkernels import Routine, dependencies, source
from fusile.lowlevel import assemble
from fusile.lowlevel.machines import MACHINES, host_machine
from fusile.runtime.loader import load

HOST = host_machine()
LAYOUTS = "rows", "columns", "padded rows", "padded columns", "reversed", "scattered"
EXTENTS = 1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 17, 24, 31, 33, 47, 64, 65, 100, 131
TYPES = [
    *((name, name) for name in ("float32", "float64", "complex64", "complex128", "int8", "uint16", "int64")),
    ("int8", "int32"),
    ("uint8", "uint32"),
    ("int16", "int32"),
    ("uint32", "int64"),
    ("float16", "float32"),
]
UNTOUCHED = 99


def shaped_like(name):
    """The host's instructions, with the vector width and tiles of another machine."""
    other = MACHINES[name]
    return replace(HOST, vector_bytes=other.vector_bytes, product_tile=other.product_tile)


@functools.cache
def object_of(routine, machine):
    return assemble.object_code(source(routine, machine), machine, assemble.Effort.TUNED)


def objects_for(routine, machine):
    return [object_of(each, machine) for each in (routine, *dependencies(routine))]


@functools.cache
def native(kind, operand, result, machine=HOST, run_time=None):
    """A function of arrays, which are passed by address, and integers. `run_time` is one more object."""
    routine = Routine(kind, operand, result)
    library = load([*objects_for(routine, machine), *filter(None, [run_time])], [routine.symbol])

    def call(*arguments):
        words = [each.ctypes.data if isinstance(each, np.ndarray) else int(each) for each in arguments]
        return ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * len(words))(library[routine.symbol])(
            *words
        )

    return call


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


def gemm_sizes(a, b, c):
    """The arguments of "gemm" between the pointers and the thread count."""
    a, b, c = (each if each.ndim == 3 else each[None] for each in (a, b, c))
    return [*c.shape, a.shape[2], *strides(a), *strides(b), *strides(c)[:2]]


def gemm(a, b, result=None, threads=1, machine=HOST):
    c = np.full((*a.shape[:-1], b.shape[-1]), UNTOUCHED, result or a.dtype)
    assert native("gemm", a.dtype.name, c.dtype.name, machine)(a, b, c, *gemm_sizes(a, b, c), threads, 0) == 0
    return c


def laid_out(values, layout, at_end=True, filler=None):
    """A guarded copy of a matrix, and the memory that it is a view of. Gaps hold `filler`, or else NaN."""
    rows, columns = values.shape
    steps = {
        "rows": (columns, 1),
        "columns": (1, rows),
        "padded rows": (columns + 3, 1),
        "padded columns": (1, rows + 5),
        "reversed": (columns, 1),
        "scattered": (3, 3 * rows + 1),
    }[layout]
    memory = guarded((rows - 1) * steps[0] + (columns - 1) * steps[1] + 1, values.dtype, at_end)
    memory[:] = filler or (np.nan if values.dtype.kind in "fc" else 77)
    view = np.lib.stride_tricks.as_strided(memory, values.shape, [step * values.itemsize for step in steps])
    view = view[::-1, ::-1] if layout == "reversed" else view
    view[...] = values
    return view, memory


def exact_values(rng, shape, dtype):
    """Any integers, or floats so small and round that every order of summing gives the same result."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.integers(-8, 9, shape)
    return (values + 1j * rng.integers(-8, 9, shape) if dtype.kind == "c" else values).astype(dtype)


def expected(a, b, result):
    return a.astype(result) @ b.astype(result)


def ragged_products(operand, count, seed=0):
    """Pairs of guarded operands, of awkward shapes and in every layout."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        m, n, k = rng.choice(EXTENTS, 3)
        k = rng.choice([257, 700, 2101]) if number % 8 == 0 else k
        yield tuple(
            laid_out(exact_values(rng, shape, operand), rng.choice(LAYOUTS), at_end=number % 3 > 0)[0]
            for shape in ((m, k), (k, n))
        )


def check_ragged_products(operand, result, machine, count):
    call = native("gemm", operand, result, machine)
    for number, (a, b) in enumerate(ragged_products(operand, count)):
        want = expected(a, b, result)
        layout = "padded rows" if number % 2 else "rows"
        c, memory = laid_out(np.full_like(want, UNTOUCHED), layout, number % 5 > 0, UNTOUCHED)
        assert call(a, b, c, *gemm_sizes(a, b, c), 1 + number % 3, 0) == 0
        np.testing.assert_array_equal(c, want, f"sizes {gemm_sizes(a, b, c)}")
        c[...] = UNTOUCHED
        assert (memory == UNTOUCHED).all()
