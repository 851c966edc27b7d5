"""Runs each kind of generated code at many sizes, with all of its memory against guard pages.

It prints what went wrong in each case, as JSON. test_guard_pages.py runs it as a process of its own.
"""

import functools
import json

import numpy as np
import scipy.sparse as sp
from agreement import assert_same_outcome, outcome, outcome_of, python_runs
from sparse_samples import copied, matrix, numbers

import fusile
from fusile.lowlevel.machines import host_machine
from guard_pages import allocator
from guard_pages.arrays import guarded_copy
from guard_pages.faults import no_page_touched

# The largest come first, so that their code serves the rest. Each remainder of a vector of 32 lanes occurs.
LENGTHS = [70_001, 4099, *range(130, 8, -1)]
SHAPES = [
    (301, 263),
    (97, 1031),
    (1601, 9),
    (1603, 45),
    *((10 + columns % 7, columns) for columns in range(42, 9, -1)),
]
DEPTHS = [(131, 521, 277), (9, 2101, 33), (300, 17, 100), *((m, 9 + m % 5, 52 - m) for m in range(10, 43))]


def tails(a, b):
    return a + b, (a[::-1] - b[::-1] * a)[::-1], a[::2] * b[::-2], a.sum(), (a == b).argmax()


def indexed(a, b):
    places = (b.real.astype(np.int64) - 1) % len(a)
    counts = np.zeros_like(a)
    np.add.at(counts, places, a)
    return a[places], counts, a[b > 0], np.cumsum(a)


def rows_and_columns(a, b):
    shifted = a * b - a.max(axis=1, keepdims=True)
    return shifted - shifted.min(axis=1, keepdims=True), (a * b).sum(axis=0), a.T + b.T.copy()


def stencil(a, b):
    a[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - b[1:-1, 1:-1]


def products(a, b):
    return a @ b, np.maximum(b.T @ a.T, 1), a @ b[:, -1], a[-1] @ b, a.T @ a


def sparse_products(s, b):
    wide = s @ b
    return wide, s @ b[:, -1], s.T @ wide, s.sum(axis=0), s.multiply(wide @ b.T).sum(axis=1)


def pairs(dtype, shapes):
    return ((numbers(shape, dtype), numbers(shape, dtype, 1)) for shape in shapes)


def factors(dtype):
    return ((numbers((m, k), dtype), numbers((k, n), dtype, 1)) for m, k, n in DEPTHS)


def widths(dtype):
    shapes = ((m, k, n) for m, k in ((5, 20), (9, 70), (13, 70)) for n in range(2, 132))
    return ((numbers((m, k), dtype), numbers((k, n), dtype, 1)) for m, k, n in shapes)


def sparse_factors(kind, dtype, index):
    return ((matrix(kind, (m, k), dtype, index=index, most=40), numbers((k, n), dtype)) for m, k, n in DEPTHS)


SWEEPS = {
    **{f"tails of {each}": (tails, pairs(each, LENGTHS)) for each in ("i1", "i2", "f4", "f8", "c8")},
    **{f"gathers of {each}": (indexed, pairs(each, LENGTHS)) for each in ("i1", "f4")},
    **{f"pipelines of {each}": (rows_and_columns, pairs(each, SHAPES)) for each in ("i2", "f4", "f8")},
    "streaming stores": (lambda a, b: a + b, pairs("f8", [host_machine().streaming_bytes // 8 + 3])),
    "a stencil in place": (stencil, pairs("f4", SHAPES)),
    **{f"products of {each}": (products, factors(each)) for each in ("f4", "f8")},
    **{f"few rows by {each} that is not packed": (lambda a, b: a @ b, widths(each)) for each in ("f4", "i8")},
    "batches of small products": (
        lambda a, b: a @ b,
        pairs("f4", [(5, n, n) for n in (1, 3, 7, 17, 24, 50)]),
    ),
    "CSR": (sparse_products, sparse_factors(sp.csr_array, "f4", np.int32)),
    "CSC": (sparse_products, sparse_factors(sp.csc_array, "f8", np.int64)),
}


def call_guarded(compiled, arguments, at_end, overlap=0):
    allocator.place_blocks(at_end, overlap)
    place = functools.partial(guarded_copy, at_end=at_end)
    placed = tuple(copied(each, place) if sp.issparse(each) else place(each) for each in arguments)
    with no_page_touched():
        return outcome_of(compiled, placed, {})


def sweep(function, calls):
    compiled = fusile.jit(function, strict=True, threads=3)
    for arguments in calls:
        wanted = outcome(function, arguments, {})
        assert wanted.error is None
        assert_same_outcome(wanted, call_guarded(compiled, arguments, at_end=True), summed=True)
        with python_runs(function) as runs:
            got = call_guarded(compiled, arguments, at_end=False)
        assert not runs, "Python ran the function"
        assert_same_outcome(wanted, got, summed=True)


# Each of these allocates one kind of memory, and no other.


def result(a, b, out):
    return a + b


def temporary(a, b, out):
    out[...] = np.cumsum(a + b, axis=0)[::-1]


def tile_scratch(a, b, out):
    powers = np.exp(a * b)
    out[...] = powers / powers.sum(axis=1, keepdims=True)


def packed_tiles(a, b, out):
    np.matmul(a, b.T, out=out)


OVERRUNS = {  # with the extent of the matrices, which have no vector tail
    "a result": (result, 128),
    "a temporary": (temporary, 128),
    "scratch for a tile": (tile_scratch, 128),
    "packed tiles": (packed_tiles, 256),
    "packed tiles on the stack": (packed_tiles, 32),
}


def overrun(function, extent):
    """Correct code, in blocks that are moved a cache line into their guard."""
    compiled, arguments = fusile.jit(function, strict=True), [numbers((extent, extent))] * 3
    for at_end in True, False:
        call_guarded(compiled, arguments, at_end, overlap=64)


def _complaint(check, *arguments):
    try:
        check(*arguments)
    except AssertionError as error:
        return str(error)
    return None


if __name__ == "__main__":
    allocator.install()
    complaints = {name: _complaint(sweep, *case) for name, case in SWEEPS.items()}
    print(json.dumps(complaints | {name: _complaint(overrun, *case) for name, case in OVERRUNS.items()}))
