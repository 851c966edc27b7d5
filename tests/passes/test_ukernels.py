"""The `ukernels` stage, and the sums of products that become BRGEMM calls."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from ir_checks import filecheck, opt
from numpy.lib.stride_tricks import sliding_window_view
from samples import sample

import fusile
from fusile.codegen.microkernels import Routine, tile
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.interpreted import interpreted
from fusile.options import Options
from fusile.passes.ukernels.batches import Batches
from fusile.pipeline import settings_for


def convolve(images, weights):
    windows = sliding_window_view(images, weights.shape[:2], axis=(1, 2))
    return np.einsum("nhwcij,ijcf->nhwf", windows, weights)


def convolve_with_steps(images, weights):
    """The windows skip columns, so that two of their axes are summed by loops and batches."""
    windows = sliding_window_view(images, (2, 5), axis=(1, 2))[:, ::2, :, :, :, ::2]
    return np.tensordot(windows, weights, ((3, 4, 5), (1, 2, 3)))


def images_and_weights(dtype="f4"):
    return sample((2, 10, 22, 16), dtype), sample((3, 3, 16, 19), dtype, 1)


def stepped_arguments():
    return sample((2, 12, 24, 20), "i8"), sample((19, 20, 2, 3), "i8", 1)


def ir(function, *args):
    return fusile.jit(function, strict=True).ir(*args, stage="ukernels")


def test_equal_parameters_share_one_handle():
    def multiply(a, b, p):
        return a @ b, b.mT @ a.mT, p.astype(np.int32) @ p.astype(np.int32)

    text = ir(multiply, sample((2, 3, 20, 30)), sample((3, 30, 10)), sample((20, 20), "i1"))
    checks = """
        CHECK: builtin.module
        CHECK-NEXT: ukernel.dispatch handle = "gemm_float64_float64", kind = "gemm"
        CHECK-NEXT: ukernel.dispatch handle = "gemm_int8_int32", kind = "gemm"
        CHECK-NEXT: func.func @main
        CHECK-NOT: array.matmul
        CHECK: array.loop label = {{[0-9]+}}, trips = <2>
        CHECK-NEXT: ^bb
        CHECK-NEXT: ukernel.execute target = view(%{{[0-9]+}}, [<3>, {{.*}} "gemm_float64_float64"
        CHECK: ukernel.execute {{.*}} handle = "gemm_float64_float64"
        CHECK: ukernel.execute {{.*}} handle = "gemm_int8_int32"
        CHECK-NOT: array.matmul
    """
    filecheck(text, checks)
    assert opt(text, "ukernels") == opt(text)


def test_a_convolution_neither_copies_its_windows_nor_fills_its_result():
    checks = """
        CHECK: %[[IMAGES:[0-9]+]] = array.strided memory = %images,
        CHECK-NOT: array.launch
        CHECK: array.strided memory = %[[IMAGES]],
        CHECK-NOT: array.launch
        CHECK: array.loop {{.*}} {parallel}
        CHECK-NOT: array.launch
        CHECK: ukernel.execute target = view(%{{[0-9]+}}, [<3>, {{.*}} "brgemm_float32_float32"
        CHECK-NEXT: array.jump
        CHECK-NOT: array.launch
    """
    filecheck(ir(convolve, *images_and_weights()), checks)


def test_axes_that_no_stride_covers_become_one_address_list():
    text = ir(convolve_with_steps, *stepped_arguments())
    assert text.count("ukernel.execute") == 1
    filecheck(
        text, 'CHECK: ukernel.execute target = view(%{{[0-9]+}}, [<2>, <3>, {{.*}} "brgemm_int64_int64"'
    )
    images, weights = stepped_arguments()
    assert_agrees(assert_agrees(convolve_with_steps, images, weights), images[:, ::-1], weights)


def test_only_the_first_call_of_a_sum_overwrites():
    def convolve_widely(images, weights):
        """Too many blocks for an address list."""
        windows = sliding_window_view(images, (9, 17), axis=(1, 2))[..., ::2]
        return np.tensordot(windows, weights, ((3, 4, 5), (1, 2, 3)))

    args = sample((2, 12, 30, 20), "i8"), sample((19, 20, 9, 9), "i8", 1)
    checks = """
        CHECK: ukernel.execute {{.*}} handle = "brgemm_int64_int64"
        CHECK-NEXT: array.loop
        CHECK-NEXT: ^bb
        CHECK-NEXT: ukernel.execute {{.*}} handle = "brgemm_int64_int64_accumulate"
    """
    filecheck(ir(convolve_widely, *args), checks)
    assert_agrees(convolve_widely, *args)


@pytest.mark.parametrize("dtype", ["i1", "u4", "f4", "f8", "c8"])
def test_convolution(dtype):
    images, weights = images_and_weights(dtype)
    if images.dtype.kind == "f":
        images[0, 4, -1, -1], weights[1, 1, 1, -1] = np.nan, np.inf
    compiled = assert_agrees(convolve, images, weights, summed=True)
    assert "microkernel brgemm" in str(compiled.explain(images, weights))


def test_convolution_of_other_sizes_and_layouts():
    images, weights = images_and_weights()
    compiled = assert_agrees(convolve, images, weights, summed=True)
    for operands in (
        (images[:, ::-1], np.asfortranarray(weights)),
        (images[:, :3, :3].copy(), weights),
        (images[..., :0].copy(), weights[:, :, :0].copy()),
    ):
        assert_agrees(compiled, *operands, summed=True)
    assert_raises(ValueError, compiled.__wrapped__, images, weights[:, :, 1:].copy())


def test_convolutions_in_a_parallel_loop():
    def convolve_each(stacks, weights, out):
        for i in range(len(stacks)):
            out[i] = convolve(stacks[i], weights)

    args = sample((9, 1, 10, 16, 6), "i8"), sample((3, 3, 6, 19), "i8"), np.zeros((9, 1, 8, 14, 19), "i8")
    assert "brgemm" in ir(convolve_each, *args)
    assert_agrees(convolve_each, *args)


@pytest.mark.parametrize("stage", ["represent", "ukernels"])
def test_the_interpreter_runs_the_products(stage):
    def multiply(images, weights):
        return convolve_with_steps(images, weights), images[:, ::5].mT @ images[0, ::5]

    for got, want in zip(
        interpreted(multiply, Options(strict=True), stage)(*stepped_arguments()),
        multiply(*stepped_arguments()),
    ):
        np.testing.assert_array_equal(got, want)


def recur(state, weights, steps):
    for _ in range(steps):
        state = np.tanh(state @ weights)
    return state


def state_and_weights():
    return sample((17, 803)), sample((803, 803), seed=1) / 60


def test_the_packing_of_a_large_invariant_operand_leaves_the_loop():
    checks = """
        CHECK: %[[PACKED:[0-9]+]] = array.alloc shape = [<%{{[0-9]+}}>, <%{{.*}}>, <{{[0-9]+}}>, <1>]
        CHECK-NEXT: ukernel.execute {{.*}} "pack_rhs_float64_float64"
        CHECK-NEXT: array.loop
        CHECK: ukernel.execute {{.*}} "pack_lhs_float64_float64"
        CHECK-NEXT: array.loop {{.*}} {parallel}
        CHECK: ukernel.execute {{.*}} view(%[[PACKED]], {{.*}} "mmt4d_float64_float64"
        CHECK-NEXT: ukernel.execute {{.*}} "unpack_float64_float64"
        CHECK: array.release buffer = %[[PACKED]]
    """
    filecheck(ir(recur, *state_and_weights(), 16), checks)


def test_tiled_data_gives_the_same_results():
    state, weights = state_and_weights()
    state[3, 5] = np.nan  # it must stay in its row
    compiled = assert_agrees(recur, state, weights.T, 16, summed=True)
    assert_agrees(compiled, state, weights.T, 0)
    for threads in (1, 3):
        again = fusile.jit(recur, strict=True, threads=threads)(state, weights.T, 16)
        np.testing.assert_array_equal(again, compiled(state, weights.T, 16))
    np.testing.assert_allclose(
        interpreted(recur, Options(strict=True), "ukernels")(state, weights.T, 16),
        recur(state, weights.T, 16),
        atol=1e-15,
    )


def test_pack_takes_a_padding_value(monkeypatch):
    height = tile(Routine("pack_lhs", "float64", "float64"), settings_for(Options()).machine)[0]

    def pack_two_rows(self):
        """No pass pads with anything but zero, so a product stands in for one that does."""
        target, left, right = self.views
        depth = left.shape[1]
        strip = target.through((ONE, depth, Poly.of(height), ONE), (ZERO, axis(1) * height + axis(2)))
        rows, padding = left.through((Poly.of(2), depth), (axis(0), axis(1))), right.through((), (ZERO, ONE))
        return [self.calls.execute("pack_lhs", strip, rows, padding)]

    def multiply(a, b):
        return a @ b

    monkeypatch.setattr(Batches, "gemm", pack_two_rows)
    a, b = sample((height, 20)), sample((20, 20), seed=1)
    want = np.pad(a[:2], [(0, height - 2), (0, 0)], constant_values=b[0, 1]).T
    for run in fusile.jit(multiply, strict=True), interpreted(multiply, Options(strict=True), "ukernels"):
        np.testing.assert_array_equal(run(a, b).reshape(20, height), want)


def test_an_operand_that_the_loop_writes_is_packed_on_every_trip():
    def learn(state, weights):
        for i in range(16):
            weights[i : i + 17] = state @ weights / 64

    assert_agrees(learn, *state_and_weights(), summed=True)


def test_any_number_of_threads_gives_the_same_bits():
    def multiply(images, weights, a, v):
        return convolve(images, weights), a.T @ a, a @ a.T @ v, (a @ a.T).sum(0), np.trace(a.T @ -a)

    args = *images_and_weights(), sample((3000, 70), "f4"), sample(3000, "f4")
    first, *others = (fusile.jit(multiply, strict=True, threads=count)(*args) for count in (1, 2, 5))
    for results in others:
        assert [each.tobytes() for each in results] == [each.tobytes() for each in first]


def test_explain_names_the_operator():
    @fusile.jit(strict=True)
    def multiply(a, p):
        gram = a.T @ a
        square = p.astype(np.int32) @ p.astype(np.int32)
        return gram, square

    text = str(multiply.explain(sample((50, 40)), sample((20, 20), "i1")))
    filecheck(
        text, "CHECK: a.T @ a\nCHECK: microkernel syrk (float64)\nCHECK: microkernel gemm (int8 to int32)"
    )


def test_explain_names_the_microkernel_inside_a_fused_kernel():
    @fusile.jit(strict=True)
    def layer(x, w):
        product = x @ w
        return np.tanh(product).sum(1)

    args = sample((500, 40), "f4"), sample((40, 30), "f4")
    assert '"panel"' in layer.ir(*args, stage="schedule")
    checks = "CHECK: x @ w\nCHECK: microkernel panel (float32)\nCHECK: np.tanh\nCHECK-NOT: microkernel"
    filecheck(layer.explain(*args), checks)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('dispatch handle = "gemm', 'dispatch handle = "other', "nothing dispatches"),
        ("accumulate = False", "accumulate = True", "can accumulate"),
        ('kind = "gemm"', 'kind = "other"', "the kind must be"),
        ('kind = "gemm"', 'kind = "unpack"', "the ranks"),
        ('operand_dtype = "float64"', 'operand_dtype = "float32"', "the dtypes that the handle names"),
    ],
)
def test_a_call_must_fit_its_handle(old, new, complaint):
    text = ir(lambda a: a @ a, sample((20, 20)))
    with pytest.raises(fusile.CompileError, match=complaint):
        opt(text.replace(old, new))
