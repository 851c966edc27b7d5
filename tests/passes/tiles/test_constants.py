"""What `fusile.constant` gives a NumPy function."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusile
from fusile.lowlevel.machines import MACHINES, runs_here

RNG = np.random.default_rng(0)


def weights(*shape, dtype=np.float32):
    return fusile.constant(RNG.standard_normal(shape).astype(dtype))


def agreeing(function, *args, threads=None):
    """The text of the compiled function, which has given NumPy's results."""
    compiled = fusile.jit(function, strict=True, threads=threads)
    results = (each if isinstance(each, tuple) else (each,) for each in (compiled(*args), function(*args)))
    for got, want in zip(*results, strict=True):
        assert (got.dtype, got.shape, got.strides) == (want.dtype, want.shape, want.strides)
        np.testing.assert_allclose(
            got, want, rtol=0, atol=1e-5 * np.abs(want).max(initial=0) * (want.dtype.kind == "f")
        )
    return compiled.ir(*args)


def test_a_constant_is_a_copy_that_cannot_be_written():
    source = np.arange(6.0)
    made = fusile.constant(source)
    source[0] = 9
    assert made[0] == 0 and fusile.constant(made) is made
    with pytest.raises(ValueError, match="WRITEABLE"):
        made.flags.writeable = True


def layer(x, w, b):
    return np.maximum(x @ w + b, 0) + x[..., :1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [((3,), 40, 130), ((3, 67), 1100, 33), ((200,), 17, 5)]
)
def test_a_layer_is_one_kernel(rows, depth, columns, dtype):
    x = RNG.standard_normal((*rows, depth)).astype(dtype)
    text = agreeing(layer, x, weights(depth, columns, dtype=dtype), weights(columns, dtype=dtype))
    assert text.count("ukernel.tiles") == 1 and "array.launch" not in text


def test_the_bits_do_not_depend_on_the_threads():
    args = RNG.standard_normal((301, 700), np.float32), weights(700, 90), weights(90)
    assert np.array_equal(*(fusile.jit(layer, threads=count)(*args) for count in (1, 3)))


def test_another_constant_is_packed_anew():
    compiled, x, b = fusile.jit(layer, strict=True), np.ones((20, 30), np.float32), weights(50)
    for w in (weights(30, 50), weights(30, 50), np.ones((30, 50), np.float32)):
        np.testing.assert_allclose(compiled(x, w, b), layer(x, w, b), atol=1e-4)


def test_what_depends_on_constants_alone_is_folded():
    def normalised(x, w, variance):
        return x @ (w.T * 2 / np.sqrt(variance * variance + 1)) - w.sum(1) + (w @ w.T)[3]

    text = agreeing(normalised, RNG.standard_normal((20, 30), np.float32), weights(50, 30), weights(50))
    assert text.count("ukernel.tiles") == 1 and "array.launch" not in text and "array.matmul" not in text


def test_a_result_that_depends_on_constants_alone_is_new_each_time():
    compiled, w = fusile.jit(lambda w: w * 2, strict=True), weights(30, 50)
    compiled(w)[...] = 0
    assert np.array_equal(compiled(w), w * 2)


def test_an_epilogue_keeps_what_others_read_and_stops_at_what_it_cannot_take():
    def several(x, w):
        t = x.T @ w
        u = np.tanh(t)
        return t, u > 0, u - u.mean(1, keepdims=True), u + u.T, ((t > 0) * np.arange(40)).astype(np.int8)

    agreeing(several, RNG.standard_normal((30, 40), np.float32), weights(30, 40))


def test_a_product_is_not_put_off_past_a_write_to_its_operand():
    def overwriting(x, w):
        x = x.copy()
        t = x @ w
        x[...] = 1
        y = t + x
        y[...] = y @ w
        return y

    agreeing(overwriting, RNG.standard_normal((300, 70), np.float32), weights(70, 70))


def test_a_convolution_in_numpy_reads_its_windows_where_they_lie():
    def convolution(x, w):
        return np.maximum(np.einsum("nyxcrs,rscf->nyxf", sliding_window_view(x, (3, 3), (1, 2)), w), 0)

    text = agreeing(convolution, RNG.standard_normal((2, 12, 11, 32), np.float32), weights(3, 3, 32, 24))
    assert text.count("ukernel.tiles") == 1 and "array.launch" not in text


ON_EACH_CPU = """
import numpy as np, fusile
rng = np.random.default_rng(0)
def product(a, b, wide):
    return (a.astype(wide) @ b.astype(wide)) * 3 - 1
for left, right, wide in ("u1", "i1", "i4"), ("i1", "i1", "i4"), ("f4", "f4", "f4"):
    a = rng.integers(0, 256, (29, 131)).astype(left)
    b = fusile.constant(rng.integers(0, 256, (131, 70)).astype(right))
    compiled = fusile.jit(product, strict=True)
    assert np.array_equal(compiled(a, b, np.dtype(wide)), product(a, b, wide))
    assert "ukernel.tiles" in compiled.ir(a, b, np.dtype(wide))
"""


@pytest.mark.parametrize("name", [name for name, machine in MACHINES.items() if runs_here(machine)])
def test_bytes_and_floats_on_each_description_that_runs_here(name, tmp_path):
    (script := tmp_path / "products.py").write_text(ON_EACH_CPU)
    subprocess.run([sys.executable, script], env=os.environ | {"FUSILE_CPU": name}, check=True)
