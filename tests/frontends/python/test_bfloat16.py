"""bfloat16 arrays: moved, converted and multiplied, and refused everywhere else."""

import subprocess
import sys

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises, assert_refused
from samples import sample

import fusile

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16


def halves(shape, seed=0):
    """Small integers, so that float32 sums are exact in any order but need rounding to be bfloat16."""
    return np.random.default_rng(seed).integers(-60, 60, shape).astype(bfloat16)


def multiply(a, b):
    return a @ b


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_products(target):
    def products(a, b, v):
        return a @ b, np.matmul(b.T, a[::2].mT), a.dot(b), a @ v, np.einsum("ij,jk", a, b, dtype=np.float32)

    assert_agrees(products, halves((21, 35)), halves((35, 19), 1), halves(35, 2), options={"target": target})


def test_the_microkernel_reads_the_operands_where_they_lie():
    a, b = halves((3, 21, 35)), np.broadcast_to(halves((35, 19), 1), (3, 35, 19))
    notes = assert_agrees(multiply, a, b).explain(a, b)
    assert "microkernel gemm (bfloat16 to float32)" in notes
    assert "= kernel" not in notes


def test_uint16_is_not_taken_for_bfloat16():
    def widened(a, b):
        return a.astype(np.float32) @ b.astype(np.float32)

    compiled = fusile.jit(widened, strict=True)
    for dtype in (bfloat16, np.uint16, np.float16) * 2:
        assert_agrees(compiled, abs(halves((21, 35))).astype(dtype), abs(halves((35, 19), 1)).astype(dtype))


@pytest.mark.parametrize("dtype", ["i1", "f2", "i4"])
def test_mixed_operands_give_numpys_dtype(dtype):
    def products(a, b):
        return a @ b, np.dot(a, b)

    assert_agrees(products, halves((3, 4)), halves((4, 2), 1).astype(dtype))


def test_einsum_needs_a_wider_type():
    def contract(a, b):
        return np.einsum("ij,kj->ki", a, b)

    assert_agrees(contract, halves((3, 4)), sample((5, 4)), summed=True)
    assert_raises(TypeError, contract, halves((3, 4)), halves((5, 4)))


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_every_value_converts_and_rounds_as_in_numpy(target):
    def convert(a, scale):
        return a.astype(np.float32), a.astype(np.float64), np.dot(a, scale).astype(np.float32)

    every = np.arange(2**16, dtype=np.uint16).view(bfloat16).reshape(-1, 1)
    scale = np.array([[1.5]], bfloat16)  # makes ties, and overflows
    with np.errstate(all="ignore"):
        results = fusile.jit(convert, strict=True, target=target)(every, scale), convert(every, scale)
    for got, want in zip(*results):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_views_and_questions(target):
    def rearrange(a, rows):
        views = a, a.T, a[1:, ::2], a.reshape(-1, 3), a.T.reshape(-1), a[rows]
        return views, a.shape, len(a), isinstance(a, np.ndarray)

    assert_agrees(rearrange, halves((4, 6)), np.array([3, 0]), options={"target": target})


def test_layers_in_a_loop():
    def layers(x, weights):
        for i in range(len(weights)):
            layer = weights[i]
            x = np.tanh(x @ layer / 500)
        return x

    assert_agrees(layers, sample((20, 16), "f4"), halves((9, 16, 16)), summed=True)


def assign(a):
    a[0] = 1


def multiply_in_place(a):
    a @= a


def carry(a):
    for _ in range(len(a) - 1):
        a = a[1:]
    return a


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a + a,
        lambda a: -a,
        lambda a: a == [1] * 9,
        lambda a: a[0, 0],
        lambda a: a.max(0),
        lambda a: a.mean(0),
        lambda a: a.dtype,
        lambda a: a.astype(np.int32),
        lambda a: np.concatenate([a, a]),
        lambda a: np.dot(a[0], a[1]),
        assign,
        multiply_in_place,
        carry,
    ],
)
def test_other_uses_are_left_to_python(function):
    assert_refused("bfloat16", function, halves((9, 9)))


def test_arrays_that_are_not_compiled_do_not_hide_bfloat16():
    def second(a, b):
        return b.T

    compiled, good = fusile.jit(second, strict=True), halves((4, 6))
    for bad in good.astype(object), good.view(good.dtype.newbyteorder()):
        assert_agrees(compiled, good, good)
        with pytest.raises(fusile.CompileError):
            compiled(good, bad)


SCRIPT = """
import sys
import numpy as np
import fusile

@fusile.jit(strict=True)
def square(a):
    return np.dot(a, a)

for name in sys.argv[1:]:
    if name == "bfloat16":
        import ml_dtypes
    result = square(np.full((2, 2), 3, name))
    assert result.dtype == name and (result == 18).all()
print("ml_dtypes" in sys.modules, "xdsl" in sys.modules)
"""


def test_the_disk_cache_tells_the_types_apart_and_imports_nothing(tmp_path):
    (script := tmp_path / "square.py").write_text(SCRIPT)

    def run(*names):
        return subprocess.check_output([sys.executable, script, *names], text=True).split()

    assert run("bfloat16", "uint16") == ["True", "True"]
    assert run("uint16") == ["False", "False"]
    assert run("uint16", "bfloat16", "uint16", "bfloat16") == ["True", "False"]
