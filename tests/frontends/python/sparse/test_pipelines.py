"""What fuses with a sparse statement, on matrices large enough for many tiles."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from agreement import assert_agrees
from sparse_samples import numbers

import fusile
from fusile.analysis.work import WORTH_THREADS, work
from fusile.dialects import array
from fusile.dialects.text import parse_module


def large(kind=sp.csr_array, shape=(6000, 300), entries=90_000):
    """Its rows are very uneven: one holds a tenth of the entries, and many hold none."""
    rng = np.random.default_rng(0)
    rows = np.sort((rng.random(entries) ** 3 * shape[0]).astype(np.int32))
    columns = rng.integers(0, shape[1], entries, dtype=np.int32)
    offsets = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int32)
    return kind(sp.csr_array((numbers(entries), columns, offsets), shape=shape))


def outside_loops(function, *args):
    """The allocations that are not a tile's scratch, and the number of loops over tiles."""
    text = fusile.jit(function, strict=True).ir(*args, stage="fuse").partition("func.func @kernel")[0]
    return re.findall(r"^    %\S+ = array\.alloc shape = \[(.*?)\]", text, re.M), text.count("{parallel}")


def gradient(x, y, w):
    return x.T @ (1 / (1 + np.exp(-(x @ w))) - y)


def convolution(a, h, w):
    return np.maximum(a @ h @ w, 0)


def loss(x, u, v):
    return (x * np.log(u @ v.T + 1e-9)).sum()


def update(x, w, h):
    return (x / (w @ h + 1e-9)) @ h.T


def test_a_gradient_reads_the_matrix_once():
    args = large(), numbers(6000), numbers(300) / 50
    assert_agrees(gradient, *args, summed=True)
    allocations, loops = outside_loops(gradient, *args)
    assert loops == 1
    assert not any(re.fullmatch(r"<%x_shape\w*>|<%y_extent0>", shape) for shape in allocations[:-1]), (
        allocations
    )


def test_a_graph_convolution_has_no_intermediate():
    args = large(), numbers((300, 20)), numbers((20, 24))
    assert_agrees(convolution, *args, summed=True)
    allocations, loops = outside_loops(convolution, *args)
    assert (loops, sum(", " in shape for shape in allocations)) == (1, 1)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.coo_array])
def test_a_masked_product_fuses_with_what_follows(kind):
    rng = np.random.default_rng(1)
    x, u, v = large(kind), rng.random((6000, 12)), rng.random((300, 12))
    assert_agrees(loss, x, u, v, summed=True)
    assert_agrees(update, x, u, v.T.copy(), summed=True)


def test_a_product_too_large_for_any_memory_is_only_sampled():
    size, rng = 3_000_000, np.random.default_rng(2)
    rows, columns = np.sort(rng.integers(0, size, 500)), rng.integers(0, size, 500)
    x, u = sp.csr_array((np.ones(500), (rows, columns)), shape=(size, size)), rng.random((size, 2))
    wanted = np.log((u[rows] * u[columns]).sum(axis=1) + 1e-9).sum()
    assert fusile.jit(loss, strict=True)(x, u, u) == pytest.approx(wanted, rel=1e-12)
    assert outside_loops(loss, x, u, u)[1] == 1


@pytest.mark.parametrize(
    "dense",
    [
        lambda u, v: np.exp(u @ v.T / 50) - u[:, :1] * v[:, 0] + u.sum(),
        lambda u, v: (v @ u.T).T * np.tril(u @ v.T, 3),
        lambda u, v: np.sqrt(((u[:, None] - v) ** 2).sum(-1)),
        lambda u, v: np.where(
            u[:, :3] @ v[:, :3].T > 0, np.outer(u[:, 0], v[:, 1]), np.einsum("ik,jk", u, v)
        ),
        lambda u, v: ((u @ (v.T @ v)) @ np.vstack([v, v]).T)[:, ::2].astype(np.float32),
    ],
)
def test_any_masked_expression_is_computed_at_the_entries_alone(dense):
    def function(x, u, v):
        return x.multiply(dense(u, v)).sum(axis=1)

    args = large(shape=(700, 300), entries=9000), numbers((700, 12)), numbers((300, 12), seed=1)
    text = assert_agrees(function, *args, summed=True).ir(*args, stage="represent")
    assert not re.search(
        r"array\.alloc shape = \[<%(u_extent0|x_shape\w*)>, <[^>]*%(v_extent0|x_shape\w*)>", text
    )


def test_a_product_that_is_needed_whole_is_computed_once():
    def function(x, u, v):
        whole = u @ v.T
        return x * whole, whole.max()

    args = large(shape=(700, 300), entries=9000), numbers((700, 12)), numbers((300, 12))
    assert "sampled_product" not in assert_agrees(function, *args, summed=True).ir(*args, stage="represent")


def test_factors_that_change_before_the_mask_is_applied():
    def function(x, u, v):
        product = u @ v.T
        u += 1
        first = x * product
        v *= 2
        return first, x[:350] * product[:350]

    assert_agrees(function, large(shape=(700, 300), entries=9000), numbers((700, 12)), numbers((300, 12)))


def test_statements_that_need_other_tiles_stay_outside():
    def function(a, v, out):
        y = a @ v
        out[1:] = y[:-1]
        z = y / np.abs(y).max() + out[::-1]
        v += a @ (z * 0 + 1)
        out += y
        return z, (y * y).sum(), a.T @ out

    assert_agrees(function, large(shape=(6000, 6000)), numbers(6000), np.zeros(6000), summed=True)


def test_a_failed_check_comes_after_earlier_writes():
    def function(a, v, out, picks):
        y = a @ v
        out[:] = y
        picked = v[picks]
        return y + picked.sum()

    assert_agrees(function, large(), numbers(300), np.zeros(6000), np.array([1, 300]), summed=True)


def test_the_bits_do_not_depend_on_the_threads():
    def function(x, v, m):
        y = np.sin(x @ v)
        return x.T @ y, y.sum(), x.T @ (x @ m), x.sum(axis=0)

    rng = np.random.default_rng(3)
    args = large() * np.pi, rng.random(300), rng.random((300, 10))
    first, *others = (fusile.jit(function, strict=True, threads=count)(*args) for count in (1, 2, 7))
    assert all(np.array_equal(mine, theirs) for other in others for mine, theirs in zip(first, other))


def test_a_long_row_is_summed_accurately():
    values = np.full(1_000_000, 0.1, np.float32)
    a = sp.csr_array((values, np.arange(len(values)), [0, len(values), len(values)]))
    assert fusile.jit(lambda a: a.sum(axis=1), strict=True)(a)[0] == pytest.approx(values.sum(), rel=2e-6)


def test_structures_are_built_from_many_tiles():
    a = large(shape=(3000, 3000))
    a.sum_duplicates()
    assert_agrees(lambda a: (a + a.T, a @ a, a > 1), a, summed=True)


def test_the_tiles_of_a_new_structure_count_as_worth_threads():
    module = parse_module(fusile.jit(lambda a: a > 1).ir(sp.csr_array(large().toarray()), stage="place"))
    loops = [op for op in module.walk() if array.PARALLEL in op.attributes]
    assert loops and all(work(loop).evaluate(lambda _: 2) >= WORTH_THREADS for loop in loops)
