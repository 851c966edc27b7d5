"""Makes each allocation of compiled code fail in turn. It changes the run time, so it runs in a process."""

import ctypes
import functools
import itertools
import os
from pathlib import Path

import numpy as np
import scipy.sparse

import fusile
from fusile.lowlevel.code import I64, PTR, VOID, Code
from fusile.runtime import cache, loader
from fusile.runtime.native import parts
from fusile.runtime.native.records import atomically, global_memory, return_if

_SYMBOL = "allocation_counts"
_UNTIL_FAILURE, _LIVE = range(2)


def _count_allocations(module):
    def prologue(name, result, parameters, write):
        body = list(module.globals[name].blocks)
        module.globals[name].blocks.clear()
        code = Code(module, name, result, parameters)
        counts = global_memory(code, _SYMBOL, 16, exported=True)
        write(code, lambda which, step: atomically("add", counts.at(which, I64), step))
        code.jump(body[0])
        code.function.blocks.extend(body)

    def allocating(code, add):
        return_if(add(_UNTIL_FAILURE, -1).eq(1), 0)
        add(_LIVE, 1)

    def freeing(code, add):
        return_if(code.arguments[0].eq(0))
        add(_LIVE, -1)

    prologue("fusile_alloc", PTR, [PTR, I64], allocating)
    prologue("fusile_free_scratch", VOID, [PTR], freeing)


def _install():
    identity = cache._installation() + Path(__file__).read_bytes()
    cache._installation = lambda: identity
    parts.PARTS["core"] += (_count_allocations,)
    loader._CORE_EXPORTS += (_SYMBOL,)
    return (ctypes.c_int64 * 2).from_address(loader.core_address(_SYMBOL))


def tiles(x):
    e = np.exp(np.sin(x) - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True), (x * x).sum(axis=0)


def products(a, tall):
    return np.tanh(a @ a.T) @ a, tall.T @ tall


def parallel_trips(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        row = np.cos(x[i])
        row[1] = row[0]
        out[i] = row.max()
    return out


def carried(a):
    for _ in range(3):
        a = np.sort(a, axis=0)[::-1] + np.linalg.solve(a[:, :200] + 99 * np.eye(200), a)
    return a


def planned(a):
    """Its temporaries share an arena."""
    wide = np.tanh(a @ a.T) @ a
    square = np.tanh(wide.T @ wide) @ (a.T @ a)
    return np.tanh(a @ square) @ a.T


def sparse(s, a):
    return (s.T @ (s @ a)).sum(axis=0), (s + s.T).data


def _calls():
    rng = np.random.default_rng(0)
    wide, a, tall = rng.random((6, 70_000)), rng.random((200, 300)), rng.random((20_000, 40))
    s = scipy.sparse.random_array((200, 200), density=0.1, format="csr", rng=rng)
    cases = (tiles, wide), (products, a, tall), (parallel_trips, wide), (carried, a), (sparse, s, a)
    cases += ((planned, a),)
    for function, *args in cases:
        yield function.__name__, functools.partial(fusile.jit(function, strict=True, threads=3), *args)
    source = "for (i in 1:2) X = exp(X - 1) @ (t(X) @ X) / 1e5;"
    yield "script", lambda: fusile.run(source=source, inputs={"X": a}, threads=3)["X"]


def sweep():
    """Prints how many allocations of each program failed. Each gives an error, and leaves nothing behind."""
    os.environ["FUSILE_SCRIPT_MODE"], counts = "native", _install()
    for name, call in _calls():
        wanted = call()
        for number in itertools.count(1):
            live, counts[_UNTIL_FAILURE], error = counts[_LIVE], number, ""
            try:
                np.testing.assert_equal(call(), wanted)
            except (MemoryError, fusile.ScriptError) as cause:
                error = repr(cause)
            assert counts[_LIVE] == live, f"{name} leaks when allocation {number} fails"
            if counts[_UNTIL_FAILURE] > 0:
                assert not error
                break
            assert "memory" in error.lower(), f"{name} ignores that allocation {number} fails: {error}"
        counts[_UNTIL_FAILURE] = 0
        print(name, number - 1)
