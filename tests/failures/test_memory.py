"""Running out of memory, and not leaking it. `FUSILE_FUZZ_TRIALS` sets the number of calls of each kind."""

import contextlib
import gc
import os
import sys
import types
import weakref

import numpy as np
import pytest
import scipy.sparse
from runtime.programs import in_fork, resident_bytes, run_python

import fusile
from fusile.runtime import loader, randomness

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning"),
]

CALLS = int(os.environ.get("FUSILE_FUZZ_TRIALS", 10_000))
X = np.arange(100.0)
S = scipy.sparse.csr_array(np.eye(100))


def test_every_allocation_may_fail():
    lines = run_python("from failures import array_programs; array_programs.sweep()").splitlines()
    assert len(lines) == 7 and all(int(line.split()[1]) >= 5 for line in lines)


def outer(x):
    return x[:, None] * x + 1


def test_a_process_that_reaches_its_limit_goes_on():
    def check():
        import resource

        with open("/proc/self/statm") as file:
            limit = int(file.read().split()[0]) * resource.getpagesize() + (4 << 20)  # no room for a thread
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        with pytest.raises(MemoryError):
            compiled(np.ones(40_000))
        return compiled(x)[7, 9] == 64

    compiled, x = fusile.jit(outer, strict=True, threads=4), np.arange(500.0)
    compiled(x)
    in_fork(check)


def results(x, n):
    y = x * n
    return y, y[1:], x[::2], y.sum(), n + 1


def errors(x, n):
    y = x + 1
    return y[int(y[n]) * 1000]


def sparse(x, n):
    return S @ x, S * n


def regions(x, n):
    y = np.sqrt(x) + n
    label = repr(n)
    return label, y * y + 1


def restarts(x, n):
    for i in range(len(x)):
        x[i] = x[i] * 0.5 + 1
        n = n * n
        if i == 6:
            break
    return n


def library(x, n):
    return np.sort(x * n)


@pytest.mark.parametrize("function", [results, errors, sparse, regions, restarts, library])
def test_memory_stays_flat(function):
    compiled, x = fusile.jit(function, strict=function is not regions), X.copy()

    def usage_after(calls):
        for _ in range(calls):
            with contextlib.suppress(IndexError):
                compiled(x, 3)
        gc.collect()
        return np.array(
            [sys.getallocatedblocks(), resident_bytes() >> 10, *map(sys.getrefcount, (x, x.dtype, S))]
        )

    usage_after(1000)
    # A leak shows in every round. The heap may also move once, as when the pool frees its idle blocks.
    growth = np.diff([usage_after(calls) for calls in (0, CALLS // 2, CALLS // 2)], axis=0).min(axis=0)
    assert (growth <= [100, 128, 0, 2, 0]).all(), growth


class Node:
    def __init__(self, name, weights):
        self.name, self.weights, self.next = name, weights, None


def containers(node, table, rng, n):
    made = Node(node.name + "!", node.weights * rng.random())
    made.next, table[node.name] = node, [made, (n, 2.5j), {node.name[0], "b"}]
    return table[node.name][n % 3 :], table["items"][n]


def outgrown(node, table, rng, n):
    seen = [node]
    for k in range(8):
        n = n * n + int(rng.integers(2))
        seen.append(Node(str(k), node.weights))
    table[node.name] = seen
    return n


@pytest.mark.parametrize(("function", "n"), [(containers, 1), (containers, 500), (outgrown, 3)])
def test_objects_stay_flat(function, n):
    """With 500, there is an error."""
    compiled, rng = fusile.jit(function, strict=True), np.random.default_rng(0)
    node, table = Node("first", X[:9].copy()), {"items": [1.5] * 100}
    shared = node, node.name, node.weights, table, table["items"], rng, rng.bit_generator.lock, Node

    def usage_after(calls):
        for _ in range(calls):
            with contextlib.suppress(IndexError):
                compiled(node, table, rng, n)
        gc.collect()
        return np.array([sys.getallocatedblocks(), resident_bytes() >> 10, *map(sys.getrefcount, shared)])

    usage_after(1000)
    growth = np.diff([usage_after(calls) for calls in (0, CALLS // 2, CALLS // 2)], axis=0).min(axis=0)
    assert (growth <= [100, 128, *[0] * len(shared)]).all(), growth


@pytest.mark.parametrize("function", [results, regions])
def test_code_is_freed_with_its_function(function, monkeypatch):
    libraries, load = [], loader.load

    def noting_load(objects, exports, *others):
        found = load(objects, exports, *others)
        libraries.extend([weakref.ref(found)] * (exports == ["main"]))
        return found

    monkeypatch.setattr(loader, "load", noting_load)
    for _ in range(2):  # compiled, and then loaded
        copy = types.FunctionType(function.__code__, globals())
        result = fusile.jit(copy)(np.ones(5000), 3)
    del copy
    gc.collect()
    assert len(libraries) >= 2 and not any(library() for library in libraries)
    np.testing.assert_equal(result, function(np.ones(5000), 3))


def test_a_change_that_runs_out_of_memory_half_way_is_not_made_again(monkeypatch):
    def draw_and_fail(rng, *_):
        rng.random()
        raise MemoryError

    monkeypatch.setattr(randomness, "drawn", draw_and_fail)
    rng = np.random.default_rng(0)
    with pytest.raises(MemoryError):
        fusile.jit(lambda rng, weights: rng.dirichlet(weights), strict=True)(rng, np.ones(3))
    assert rng.random() == np.random.default_rng(0).random(2)[1]
