"""Each strategy, at sizes that leave tiles part full, and then at sizes that it was not chosen for."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from agreement import assert_agrees
from devices.checks import Launches, assert_agrees_on_device
from ml_dtypes import bfloat16
from samples import layouts, sample

import fusile
from fusile.targets.gpu import plans


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def script_of(function, *args):
    return fusile.jit(function, target="cuda:sm_90").ir(*args, stage="schedule")


@pytest.mark.parametrize(
    ("columns", "threads", "has_barrier"),
    [(5, "128, 1", False), (40, "16, 8", False), (1000, "4, 32", False), (8000, "1, 512", True)],
)
def test_a_row_goes_to_a_thread_part_of_a_warp_a_warp_or_a_block(columns, threads, has_barrier):
    text = script_of(softmax, np.empty((20_000, columns), np.float32))
    assert f"num_threads [{threads}]" in text and text.count("gpu.launch") == 1
    assert ("gpu.barrier" in text, "gpu.shuffle" in text) == (has_barrier, columns > 5)


@pytest.mark.parametrize("shape", [(301, 5), (3, 2500)])
def test_the_shortest_rows_and_those_that_take_a_block(shape, target):
    with Launches() as launches:
        assert_agrees_on_device(target, softmax, sample(shape, "f4"))
    assert launches == [3]


def test_one_program_serves_rows_that_are_odd_or_longer(cuda_driver):
    compiled = assert_agrees_on_device("cuda", softmax, sample((2100, 128), "f4"))
    for x in sample((600, 511), "f4"), sample((530, 200), "f4"):
        assert_agrees_on_device("cuda", compiled, x)


def test_rows_spill_to_global_memory_and_keep_their_bits(cuda_driver):
    x = sample((40, 3000))
    text = script_of(softmax, x)
    assert "resident = 16" in text
    spilling = text.replace("resident = 16", "resident = 0").replace("unroll = 4", "unroll = 1")
    assert_agrees_on_device("cuda", softmax, x, schedule=spilling)


def test_reductions_along_any_axes(target):
    def reduce(x, counts):
        return x.sum(), x.max(axis=(0, 2)), counts.sum(axis=1), (x * x).sum(axis=0).argmin(axis=1)

    assert_agrees_on_device(target, reduce, sample((7, 301, 18), "f4"), sample((3, 40_001), "i1"))


def test_reductions_of_every_kind(cuda_driver):
    def reduce(x, z, flags, bits, halves):
        return (
            (np.nanmax(x, axis=1), x.min(axis=0), np.argmax(x)),
            (z.sum(axis=1), (z[:, :20] / np.abs(z[:, :20])).prod(axis=1)),
            (flags.any(axis=1), flags.all(axis=0), np.bitwise_xor.reduce(bits, axis=1), bits.max(axis=1)),
            halves.max(axis=1),
        )

    x = sample((70, 300))
    x[3, 5] = np.nan
    arrays = (
        sample((9, 200), "c16"),
        sample((50, 64), "?"),
        sample((33, 320), "u1") - 3,
        sample((20, 104), "f2"),
    )
    assert_agrees_on_device("cuda", reduce, x, *arrays)


def test_a_long_sum_is_accurate_and_repeatable(opencl_device):
    x = np.full(1 << 19, 0.1, np.float32)
    schedule = script_of(lambda x: x.sum(), x).replace("max_tiles = 1056", "max_tiles = 2")
    assert "max_tiles = 2 " in schedule
    total = fusile.jit(lambda x: x.sum(), strict=True, target="opencl", schedule=schedule)
    assert total(x) == total(x) == np.float32(0.1) * (1 << 19)


def test_empty_arrays(cuda_driver):
    def empty(x, w):
        return x + 1, x.sum(axis=0), x.sum(axis=1), x.sum(), x @ w

    compiled = assert_agrees_on_device("cuda", empty, sample((20, 12)), sample((12, 16)))
    for rows, depth in (0, 12), (20, 0):
        assert_agrees(compiled, sample((rows, depth)), sample((depth, 16)))


@pytest.mark.parametrize("layout", ["fortran", "reversed", "broadcast"])
def test_layouts(layout, cuda_driver):
    def mixed(x, y):
        return x * y + np.arange(x.shape[1]), x.sum(axis=1), x.T @ y

    assert_agrees_on_device("cuda", mixed, layouts((70, 44), "f4")[layout], sample((70, 44), "f4"))


def test_updates_in_place_and_gathers(cuda_driver):
    def update(x, scale, table, index):
        scale += x.sum(axis=1)
        x[:, 1:] *= scale[:, None]
        index[:] = table[index]
        return table[index[::2]]

    table = np.random.default_rng(0).permutation(500)
    assert_agrees_on_device("cuda", update, sample((37, 101)), sample(37), table, table[:302] - 250)


def test_products_of_other_types_and_shapes(cuda_driver):
    def products(z, halves, narrow, tall, windows, filters):
        return (
            z @ z.conj().T,
            halves @ halves.T,
            narrow @ narrow.T,
            np.tanh(tall.T @ tall / 9999),  # split along its depth, so the epilogue runs apart
            np.einsum("bhwc,wcf->bhf", windows, filters),
        )

    windows = np.lib.stride_tricks.sliding_window_view(sample((9, 44, 40), "f4"), 3, axis=1).transpose(
        0, 1, 3, 2
    )
    arrays = sample((20, 19), "c16"), sample((33, 9), "f2"), sample((17, 40), "f4").astype(bfloat16)
    assert_agrees_on_device(
        "cuda", products, *arrays, sample((1500, 12)), windows[..., :32], sample((3, 32, 24), "f4")
    )


def test_a_large_product_has_the_full_register_tile(cuda_driver):
    a = sample((140, 2, 128, 20), "f4")[:, 0]
    assert re.search(r"tile_sizes \[1, 128, 128\]", script_of(lambda a: a @ a.mT, a))
    assert_agrees_on_device("cuda", lambda a: a @ a.mT, a)


def test_csr_times_a_vector_and_a_matrix(target):
    def multiply(a, v, m):
        return np.maximum(a @ v, 0), a @ m

    a = sp.random_array((301, 200), density=0.1, format="lil", rng=0)
    a[5], a[7] = 0, 1
    with Launches() as launches:
        results = fusile.jit(multiply, strict=True, target=target)(
            *(args := (a.tocsr(), sample(200), sample((200, 12))))
        )
    for got, want in zip(results, multiply(*args)):
        np.testing.assert_allclose(got, want, atol=1e-13)
    assert len(launches) >= 3
    assert "sparse.compute" not in fusile.jit(multiply, target=target).ir(*args, stage="place")


def test_indices_of_64_bits(opencl_device, monkeypatch):
    monkeypatch.setattr(plans, "_NARROW", 1)

    def wide(x):
        return softmax(x[::-1] * np.arange(x.shape[1]))

    assert (
        "trunc i64"
        not in fusile.jit(wide, target="cuda:sm_90")
        .ir(sample((30, 50)), stage="llvm")
        .split("tid.x")[1][:900]
    )
    assert_agrees_on_device("opencl", wide, sample((30, 50)) / 50)
