"""What `profile=True` counts is checked against figures worked out by hand."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import fusile
from fusile.dialects.text import parse_module

rng = np.random.default_rng(0)


def counted(compiled):
    """Runs, bytes and operations, by the title of the step."""
    tallies = compiled._profile.tallies()
    assert all(0 < tally.seconds < compiled._profile.seconds for tally in tallies.values())
    return {step.title: (tally.runs, tally.bytes, tally.operations) for step, tally in tallies.items()}


def test_each_call_counts_at_its_own_size_from_any_thread():
    def scaled(a, b):
        return a * b + 1.0

    plain, timed, other = (fusile.jit(scaled, strict=True, profile=each) for each in (False, True, True))
    arrays = [rng.random(size) for size in (1000, 3000, 200_000)] * 4
    with ThreadPoolExecutor(3) as pool:
        for a, result in zip(arrays, pool.map(lambda a: timed(a, a[::-1].copy()), arrays)):
            assert np.array_equal(result, plain(a, a[::-1].copy()))
    other(arrays[0], arrays[0] + 1)
    elements = sum(map(len, arrays))
    assert list(counted(timed).values()) == [(12, 3 * 8 * elements, 2 * elements)]
    assert list(counted(other).values()) == [(1, 3 * 8 * 1000, 2 * 1000)]

    text = timed.ir(arrays[0], arrays[0] + 1, stage="ukernels")
    assert "timer.start" in str(parse_module(text))
    assert "timer" not in plain.ir(arrays[0], arrays[0] + 1, stage="ukernels").replace(__file__, "")


def test_products_sparse_pipelines_and_library_calls():
    def mixed(a, b, links, v):
        return a @ b, links @ v, np.linalg.eigvalsh(a[:, :200])

    links = scipy.sparse.random(20_000, 20_000, 0.0005, format="csr", rng=0)
    arguments = rng.random((200, 300)), rng.random((300, 400)), links, rng.random(20_000)
    timed = fusile.jit(mixed, strict=True, profile=True)
    for found, expected in zip(timed(*arguments), fusile.jit(mixed, strict=True)(*arguments)):
        assert np.array_equal(found, expected)
    steps = counted(timed)
    assert steps["microkernel gemm (float64)"] == (1, 8 * (60_000 + 120_000 + 80_000), 2 * 200 * 300 * 400)
    runs, size, operations = steps["sparse multiply (float64)"]
    assert runs == 1 and operations == pytest.approx(2 * links.nnz, rel=0.001)
    assert size == pytest.approx(12 * links.nnz + (4 + 8 + 8) * 20_000, rel=0.001)
    assert any(title.startswith("library call") and "eigvalsh" in title for title in steps)


def test_scalar_loops_count_only_the_trips_that_run():
    def first_over(a, limit):
        for i in range(len(a)):
            if a[i] * 2 > limit:
                return i
        return -1

    def row_sums(a, out):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i] += a[i, j]

    search, sums = (fusile.jit(each, strict=True, profile=True) for each in (first_over, row_sums))
    assert search(np.arange(10_000.0), 197.0) == 99
    assert counted(search) == {"native loop": (1, 8 * 100, 2 * 100)}
    sums(np.ones((1000, 500)), out := np.zeros(1000))
    assert (out == 500).all()
    # One loop makes the rows in fours, and another those that are left over.
    assert counted(sums) == {"parallel native loop": (2, 8 * (500_000 + 2 * 1000), 500_000)}
