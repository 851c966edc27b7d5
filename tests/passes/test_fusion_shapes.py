"""What fuses, what is stored, and that each of those programs still gives NumPy's answer."""

import re

import numpy as np
import pytest
from agreement import assert_agrees

import fusile

RNG = np.random.default_rng(0)


def whole(*shape, dtype=np.float64):
    return RNG.integers(-4, 5, shape).astype(dtype)


def host(function, *args, stage="buffers"):
    text = fusile.jit(function).ir(*args, stage=stage)
    return re.search(r"func\.func @main.*?\n  }\n", text, re.DOTALL).group()


def heap_allocations(text):
    return [line for line in text.splitlines() if "array.alloc" in line and "stack" not in line]


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def several_results(x):
    y = x * x + 1
    return y, y.sum(), y.max(axis=1)


def two_products(x):
    return x.T @ (x[:, 0] * (x @ x[0]))


@pytest.mark.parametrize(
    ("function", "results"), [(softmax, 1), (layer_norm, 1), (several_results, 2), (two_products, 1)]
)
def test_a_row_pipeline_is_one_pass_that_allocates_only_its_results(function, results):
    x = whole(700, 300)
    assert_agrees(function, x, summed=True)
    text = host(function, x)
    assert text.count("array.launch") == 1
    assert len(heap_allocations(text)) == results


def test_a_cheap_value_is_recomputed_and_a_costly_one_stored():
    def cheap(x):
        y = x + 1
        return y - y.sum(axis=0)

    def costly(x):
        y = np.exp(x)
        return y - y.sum(axis=0)

    assert [len(heap_allocations(host(each, whole(300, 200)))) for each in (cheap, costly)] == [2, 3]


def test_equal_kernels_are_one_function():
    def twice(a, b):
        return a * 2 + 1, b * 2 + 1

    text = fusile.jit(twice).ir(whole(1000), whole(900))
    assert (text.count("array.launch"), text.count("func.func @kernel_")) == (2, 1)


def test_fusion_sees_through_a_reshape():
    def flattened(a, b):
        return (a * b + 1).reshape(-1)[::3].sum()

    args = whole(200, 300), whole(200, 300)
    assert_agrees(flattened, *args)
    assert not heap_allocations(host(flattened, *args))


def heat(u, steps):
    while steps > 0:  # a counted loop would be tiled in time
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        steps -= 1


@pytest.mark.parametrize("order", "CF")
def test_a_stencil_needs_no_copy_of_the_array(order):
    u = np.asarray(RNG.random((700, 300)), order=order)
    compiled = assert_agrees(heat, u, 3)
    assert not any("u_extent0" in line and "u_extent1" in line for line in heap_allocations(host(heat, u, 3)))
    for shape in (3, 3), (2, 9), (5, 40_000), (40_001, 5), (1000, 97):
        assert_agrees(compiled, np.asarray(RNG.random(shape), order=order), 2)


@pytest.mark.parametrize("distance", [1, 3, 16, 17, 5000])
def test_a_shifted_update_reads_the_old_values(distance):
    def shifted(a):
        a[distance:] += a[:-distance]

    def reaching_both_ways(a):
        a[7:-7] = a[:-14] - a[14:]

    assert_agrees(shifted, whole(300_007))
    assert_agrees(reaching_both_ways, whole(20_000 + distance, 3))


def orbit(position, velocity, steps):
    for _ in range(steps):
        velocity = velocity - 1e-3 * position / (position * position).sum()
        position = position + 1e-3 * velocity
    return position, velocity


def test_tiny_arrays_are_carried_without_allocating():
    args = RNG.random(3), RNG.random(3)
    compiled = assert_agrees(orbit, *args, 50)
    assert_agrees(compiled, *args, 0)
    loop = re.search(r"array\.loop.*?array\.jump", host(orbit, *args, 50), re.DOTALL).group()
    assert not heap_allocations(loop) and "array.launch" not in loop


@pytest.mark.parametrize(("ahead", "loops"), [(0, 1), (1, 2)])
def test_neighbouring_loops_join_unless_the_second_looks_ahead(ahead, loops):
    def same_place(x, a, b):
        for i in range(len(x) - 1):
            a[i] = x[i] * 2
        for i in range(len(x) - 1):
            b[i] = a[i] + 1

    def next_place(x, a, b):
        for i in range(len(x) - 1):
            a[i] = x[i] * 2
        for i in range(len(x) - 1):
            b[i] = a[i + 1] + 1

    function, args = (same_place, next_place)[ahead], [whole(100_000) for _ in range(3)]
    assert_agrees(function, *args)
    assert host(function, *args).count("array.loop") == loops


def test_invariant_work_leaves_a_loop_only_if_its_input_is_not_written():
    def steady(out, w):
        for i in range(len(out)):
            out[i] = (w * w).sum() + i

    def changing(out, w):
        for i in range(len(out)):
            out[i] = (w * w).sum()
            w[0] += 1

    for function, hoisted in (steady, True), (changing, False):
        assert_agrees(function, whole(200), whole(300))
        text = host(function, whole(200), whole(300))
        assert (text.index("array.launch") < text.index("array.loop")) == hoisted


def test_only_independent_trips_run_in_parallel():
    def rows(out, x):
        for i in range(len(x)):
            out[i] = x[i] - x[i].max()

    def recurrence(out, x):
        for i in range(1, len(x)):
            out[i] = out[i - 1] + x[i]

    for function, parallel in (rows, True), (recurrence, False):
        args = whole(3000, 100), whole(3000, 100)
        assert_agrees(function, *args)
        assert ("parallel" in host(function, *args)) == parallel


def mlp(x, w1, b1, w2):
    return np.maximum(x @ w1 + b1, 0) @ w2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "inner", "hidden", "outer"), [(301, 40, 77, 19), (128, 128, 128, 128), (97, 300, 400, 9)]
)
def test_products_and_what_lies_between_them_are_one_kernel(dtype, rows, inner, hidden, outer):
    def arguments(rows):
        return [
            whole(*shape, dtype=dtype)
            for shape in [(rows, inner), (inner, hidden), (hidden,), (hidden, outer)]
        ]

    compiled = assert_agrees(mlp, *arguments(rows))
    assert compiled.ir(*arguments(rows), stage="schedule").count('kind = "panel"') == 2
    for other in 0, 1, 25, 1000:
        assert_agrees(compiled, *arguments(other))


def attention(q, k, v):
    return softmax(q @ k.transpose(0, 2, 1) * 0.125) @ v


@pytest.mark.parametrize("batch", [1, 3])
def test_attention_never_holds_the_whole_score_matrix(batch):
    args = [RNG.standard_normal((batch, 500, 24)) for _ in range(3)]
    assert_agrees(attention, *args, summed=True)
    assert len(heap_allocations(host(attention, *args))) == 3  # two packed operands and the result
    kernels = fusile.jit(attention).ir(*args, stage="schedule")
    assert kernels.rindex("scf.forall") < kernels.index("memref.alloca")


def test_an_invariant_operand_is_packed_before_the_loop():
    def repeated(x, w, steps):
        for _ in range(steps):
            x = (x @ w) % 3
        return x

    args = whole(40, 50), whole(50, 50), 4
    assert_agrees(repeated, *args)
    before, inside = host(repeated, *args).split("array.loop")
    assert (before.count("array.launch"), inside.count("array.launch")) == (1, 1)


def test_padding_never_turns_an_infinity_into_nan():
    x, w = np.ones((100, 21)), np.ones((21, 13))
    x[7, 3], w[5, 12] = np.inf, np.nan
    assert_agrees(lambda x, w: x @ w + 1, x, w)


@pytest.mark.parametrize(
    "function", [softmax, several_results, two_products, lambda x: x.sum(axis=0), lambda x: x.std()]
)
def test_any_number_of_threads_gives_the_same_bits(function):
    x = RNG.standard_normal((3001, 257), dtype=np.float32)
    first, *others = (fusile.jit(function, strict=True, threads=threads)(x) for threads in (1, 2, 5))
    for other in others:
        np.testing.assert_equal(other, first)


def test_a_large_result_is_right_at_any_alignment():
    def scaled(out, x):
        out[:] = x * 3

    x = whole(2**22 + 5)
    for offset in range(3):
        assert_agrees(scaled, np.zeros(len(x) + 8)[offset : offset + len(x)], x)


@pytest.mark.parametrize("dtype", ["f8", "u1", "?"])
def test_long_searches_find_the_first_match(dtype):
    def searches(x):
        return x.argmax(), x.argmin(), x.any(), x.all()

    compiled = fusile.jit(searches, strict=True)
    for size in 300_000, 2048 * 100, 2049, 97, 0:
        for background in 0, 1:
            for places in [], [0], [size - 1], [size // 2, size // 2 + 1, size - 1]:
                x = np.full(size, background, dtype)
                x[places if size else []] = np.nan if dtype == "f8" and len(places) > 1 else 1 - background
                assert_agrees(compiled, x)


def test_transposes_are_blocked_along_any_axis():
    assert_agrees(
        lambda x, y: (x.T.copy(), x + x.T, y.transpose(2, 1, 0).copy()), whole(517, 517), whole(300, 5, 41)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_producer_of_the_right_operand_fuses_into_its_packing(dtype, target):
    def dequantised(x, codes, scale):
        return x @ (codes * scale)

    def transposed(x, codes, scale):
        return x @ (codes * scale + 1).swapaxes(-1, -2)

    def arguments(*shape, depth):
        return whole(2, 100, depth, dtype=dtype), whole(*shape, dtype=np.int8), whole(shape[-1], dtype=dtype)

    compiled = assert_agrees(dequantised, *arguments(40, 77, depth=40), options={"target": target})
    for depth, columns in (33, 64), (9, 5), (0, 20), (20, 0), (40, 17):
        assert_agrees(compiled, *arguments(depth, columns, depth=depth))
    assert_agrees(transposed, *arguments(2, 37, 21, depth=21), options={"target": target})
    assert (
        len(heap_allocations(host(dequantised, *arguments(40, 77, depth=40)))) == 2
    )  # packed, and the result


def test_a_right_operand_is_what_it_was_when_it_was_computed():
    def overwritten(x, w):
        doubled = w * 2
        w[0] = 7
        return x @ doubled, w @ (w.T + 1)

    assert_agrees(overwritten, whole(100, 130), whole(130, 130))
