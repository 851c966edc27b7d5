"""What the node tests lack: constant weights, run-time sizes, and nodes that work together."""

import numpy as np
import pytest
from models import assert_close, compiled, floats, integers, model_of

from fusile.errors import ModelError
from fusile.onnx import InferenceSession

CONVOLUTIONS = {  # input, filters, attributes
    "padded": ((2, 16, 9, 7), (70, 16, 3, 3), "pads=[1,0,2,1]"),
    "few_channels": ((2, 3, 17, 15), (24, 3, 5, 3), "pads=[2,1,2,1], strides=[2,2]"),
    "pointwise": ((1, 20, 6, 5), (130, 20, 1, 1), "strides=[2,1]"),
    "grouped_dilated": ((1, 18, 11, 9), (51, 6, 3, 2), "group=3, dilations=[2,3], pads=[1,1,1,1]"),
    "depthwise": ((2, 37, 8, 8), (37, 1, 3, 3), "group=37, pads=[1,1,1,1], strides=[2,1]"),
    "multiplier": ((1, 9, 8, 8), (18, 1, 5, 5), 'group=9, auto_pad="SAME_LOWER"'),
    "deep": ((1, 300, 4, 4), (20, 300, 3, 3), "pads=[1,1,1,1], strides=[2,2]"),
    "line": ((3, 1, 50), (17, 1, 10), "strides=[5]"),
    "volume": ((1, 9, 5, 4, 6), (10, 9, 3, 2, 3), "pads=[1,0,1,1,1,0]"),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_and_what_follows_are_one_kernel(name):
    images, filters, attributes = CONVOLUTIONS[name]
    weights = {"w": floats(*filters), "v": np.abs(floats(filters[0]))} | {
        each: floats(filters[0]) for each in "bstm"
    }
    body = f"c = Conv<{attributes}>(x, w, b) n = BatchNormalization(c, s, t, m, v) y = Relu(n)"
    session = compiled(body, feeds := {"x": floats(*images)}, weights, sizes=name in ("padded", "line"))
    notes = session.explain(feeds).split("# BatchNormalization")[1].split("return")[0]
    assert notes.count("= microkernel") == 2 and "= kernel" not in notes


@pytest.mark.parametrize("name", ["padded", "grouped_dilated"])
def test_a_convolution_runs_on_another_target(name):
    images, filters, attributes = CONVOLUTIONS[name]
    compiled(
        f"y = Conv<{attributes}>(x, w)", {"x": floats(*images)}, {"w": floats(*filters)}, target="reference"
    )


@pytest.mark.parametrize(
    "attributes", ["strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]", "strides=[3,2], dilations=[2,1]"]
)
def test_a_transposed_convolution(attributes):
    compiled(
        f"y = ConvTranspose<{attributes}>(x, w, b)",
        {"x": floats(2, 9, 5, 6)},
        {"w": floats(9, 10, 3, 4), "b": floats(10)},
    )


def test_a_residual_block_with_pools_a_concatenation_and_a_shuffle():
    body = """
        a = Conv(x, p)  r = Relu(a)  c = Conv<pads=[1,1,1,1]>(r, q)  s = Add(c, r)
        m = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(s)
        v = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r)
        j = Concat<axis=1>(m, v)  g = Reshape(j, groups)  t = Transpose<perm=[0,2,1,3,4]>(g)
        y = Reshape(t, whole)
    """
    weights = {
        "p": floats(20, 9, 1, 1),
        "q": floats(20, 20, 3, 3),
        "groups": [1, 4, 10, 5, 5],
        "whole": [0, -1, 5, 5],
    }
    session = compiled(body, feeds := {"x": floats(1, 9, 10, 10)}, weights)
    assert session.ir(feeds).count("ukernel.tiles") == 4


@pytest.mark.parametrize(
    ("activations", "weights"), [("uint8", "int8"), ("int8", "int8"), ("uint8", "uint8")]
)
def test_quantised_products_multiply_bytes(activations, weights):
    given = {
        **{
            "xs": np.float32(0.02),
            "xz": integers(activations),
            "ys": np.float32(0.9),
            "yz": integers(activations),
        },
        **{"w": integers(weights, 18, 10, 3, 3), "ws": np.abs(floats(18)) / 50},
        **{"wz": integers(weights, 18) * (weights == "uint8"), "m": integers(weights, 7, 33)},
        **{"ms": np.float32(0.01), "mz": integers(weights), "b": integers("int16", 18).astype(np.int32)},
    }
    body = """
        y = QLinearConv<pads=[1,1,1,1]>(x, xs, xz, w, ws, wz, ys, yz, b)
        d = DequantizeLinear(x, xs, xz)  f = DequantizeLinear<axis=0>(w, ws, wz)
        c = Conv<pads=[1,0,1,0]>(d, f)
        n = DequantizeLinear(m, ms, mz)  p = MatMul(d, n)  i = MatMulInteger(x, m, xz, mz)
    """
    session = compiled(
        body, feeds := {"x": integers(activations, 2, 10, 6, 7)}, given, outputs="ycpi", steps=1
    )
    text = session.ir(feeds)
    assert (
        "array.matmul" not in text
        and text.count('dtype = "int32", epilogue') == text.count("ukernel.tiles") > 1
    )


def test_shapes_that_a_graph_computes_follow_the_input():
    body = """
        s = Shape(x)  rows = Gather(s, zero)  twice = Mul(rows, two)  listed = Unsqueeze(twice, first)
        wanted = Concat<axis=0>(listed, rest)  r = Reshape(x, wanted)  places = Range(zero, twice, two)
        picked = Gather(r, places)  y = Softmax(picked)
    """
    weights = {"zero": 0, "two": 2, "first": [0], "rest": [-1]}
    session = compiled(body, {"x": floats(100, 24)}, weights, sizes=True)
    powers = np.exp((x := floats(111, 24))[:, :12])
    assert_close(session.run(None, {"x": x}), [powers / powers.sum(1, keepdims=True)])
    assert len(session._compiled._variants[0].records) == 1


def test_functions_branches_and_loops_nest():
    functions = """
        <domain: "local", opset_import: ["": 21]>
        Scaled <by> (a) => (r) { k = Constant<value_float: float = @by>()  r = Mul(a, k) }
    """
    body = """
        y, seen = Loop(count, on, x) <body = trip
        (int64 i, bool go, float[12, 24] h) => (bool more, float[12, 24] g, float total) {
            p = MatMul(h, w)  total = ReduceSum<keepdims=0>(p)  more = Identity(go)
            up = Greater(total, nought)
            g = If(up) <
                then_branch = high () => (float[12, 24] a) { a = Tanh(p) },
                else_branch = low () => (float[12, 24] b) { b = local.Scaled<by=0.5>(h) }
            >
        }>
    """
    x, w, seen = floats(12, 24), floats(24, 24) / 9, []
    model = model_of(
        body,
        {"x": x, "count": np.array(20)},
        {"w": w, "on": True, "nought": np.float32(0)},
        outputs=("y", "seen"),
        functions=functions,
    )
    results = InferenceSession(model, strict=True).run(None, {"x": x, "count": np.array(20)})
    for _ in range(20):
        seen.append((x @ w).sum())
        x = np.tanh(x @ w) if seen[-1] > 0 else x * np.float32(0.5)
    assert_close(results[:1], [x])
    np.testing.assert_allclose(results[1], seen, rtol=0, atol=1e-6 * x.size)  # the terms cancel


def test_a_recurrent_cell_with_constant_weights():
    weights = {"w": floats(2, 80, 12) / 3, "r": floats(2, 80, 20) / 3, "b": floats(2, 160)}
    body = 'y, h, c = LSTM<hidden_size=20, direction="bidirectional">(x, w, r, b)'
    compiled(body, {"x": floats(11, 9, 12)}, weights, outputs="yhc")


def test_nearest_pixels_are_found_in_float32():
    body = 'y = Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(x, , s)'
    feeds = {"x": np.arange(10, dtype=np.float32)}
    session = InferenceSession(model_of(body, feeds, {"s": np.float32([0.8])}), strict=True)
    assert session.run(None, feeds)[0].tolist() == [0, 1, 2, 3, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = LSTM<hidden_size=1>(x, w, w, , n)", "length"),
        ("y = BatchNormalization(x, p, p, p, p)", "channels"),
    ],
)
def test_inputs_that_do_not_suit_the_weights(body, cause):
    feeds = {"x": floats(3, 1, 1), "n": np.int32([4])}
    session = InferenceSession(model_of(body, feeds, {"w": floats(1, 4, 1), "p": floats(4)}, sizes=True))
    with pytest.raises(ModelError, match=cause):
        session.run(None, feeds)


def test_a_negative_power_of_an_integer_is_truncated():
    feeds = {"x": np.int32([1, -1, -1, 2, -3, 3]), "p": np.int32([-2, -2, -3, -1, -1, 2])}
    (got,) = InferenceSession(model_of("y = Pow(x, p)", feeds), strict=True).run(None, feeds)
    assert (got.dtype, got.tolist()) == (np.int32, [1, 1, -1, 0, 0, 9])
