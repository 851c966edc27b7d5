"""The nodes that graphs are made of. Each function draws a few from a tensor `x`, and gives the last.

They need not be careful: what ONNX Runtime or ONNX's checker refuses is left out.
"""

import numpy as np
from onnx import TensorProto, helper

# These jump, so they only ever see tensors that are exact.
STEPS = {
    *("Greater", "Less", "Equal", "GreaterOrEqual", "Floor", "Ceil", "Round", "Sign", "Mod", "Cast"),
    *("ArgMax", "ArgMin", "TopK", "Hardmax", "QuantizeLinear", "ThresholdedRelu", "Shrink"),
}
# These may round even where the result is a short binary fraction.
ROUNDING = {
    *("Conv", "ConvTranspose", "Div", "Pow", "Reciprocal", "Resize", "AveragePool", "GlobalAveragePool"),
    *("Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Erf", "Gelu", "Softplus", "Softsign", "Elu", "Selu", "Mish"),
    *("Sin", "Cos", "Atan", "HardSigmoid", "HardSwish", "Softmax", "LogSoftmax", "Mean", "LRN", "LpPool"),
    *("ReduceMean", "ReduceL2", "ReduceLogSumExp", "LSTM", "GRU", "RNN"),
    *(f"{kind}Normalization" for kind in ("Batch", "Instance", "Layer", "Lp", "Group")),
}

MOTIFS = []


def motif(weight, ranks=range(1, 6)):
    def enter(function):
        MOTIFS.extend([(function, ranks)] * weight)
        return function

    return enter


@motif(5, range(6))
def activation(g, x):
    name = g.word(
        "Relu Relu Relu Tanh Sigmoid Erf Gelu Softplus Softsign Elu Selu Mish Sin Cos Atan HardSigmoid "
        "HardSwish Abs Neg Identity Floor Ceil Round Sign ThresholdedRelu Shrink LeakyRelu Clip PRelu Dropout"
    )
    if name == "Clip":
        return g.node(name, x, g.pick([None, g.scalar(-1, x)]), g.scalar(2, x))
    if name == "PRelu":
        return g.node(name, x, g.weight(g.broadcastable(x), x))
    return g.node(name, x, **({"alpha": 0.25} if name in ("LeakyRelu", "Elu") else {}))


@motif(1, range(6))
def of_a_positive(g, x):
    positive = g.node("Add", g.node("Abs", x), g.scalar(1, x))
    if (name := g.word("Log Sqrt Reciprocal Div Pow Exp Mod")) == "Exp":
        return g.node(name, g.node("Neg", positive))
    if name == "Mod":
        return g.node(name, g.like(x), positive, fmod=int(x.dtype.kind == "f" or g.one_in(2)))
    if name == "Pow":
        return g.node(name, positive, g.scalar(g.pick([2, 0.5, 3, -1]), x))
    return g.node(name, *[g.like(x)] * (name == "Div"), positive)


@motif(6, range(6))
def arithmetic(g, x):
    name = g.word("Add Add Add Mul Mul Sub Max Min Sum Mean")
    operands = [x, *(g.like(x) for _ in range(1 if name in ("Add", "Mul", "Sub") else 1 + g.below(2)))]
    return g.node(name, *operands[:: g.pick([1, -1])])


@motif(2, range(6))
def selection(g, x):
    mask = g.node(g.word("Greater Less Equal GreaterOrEqual"), x, g.like(x))
    if g.one_in(3):
        mask = g.node(g.word("And Or Xor"), g.node("Not", mask), g.weight(g.broadcastable(x), np.bool_))
    return g.node("Cast", mask, to=TensorProto.FLOAT) if g.one_in(4) else g.node("Where", mask, x, g.like(x))


@motif(1, range(6))
def cast(g, x):
    kinds = [TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64]
    return g.node("Cast", x, to=g.pick(kinds))


@motif(4)
def reduction(g, x):
    name = g.word("Sum Sum Mean Mean Max Min L1 L2 SumSquare LogSumExp")
    axes = g.pick([g.ints(g.axes(x)), g.ints([-1]), None])
    reduced = g.node(f"Reduce{name}", x, axes, keepdims=(keeps := g.below(2)))
    return g.node("Sub", x, reduced) if keeps and g.one_in(2) else reduced


@motif(3)
def along_an_axis(g, x):
    name, axis = g.word("Softmax Softmax LogSoftmax Hardmax ArgMax ArgMin CumSum TopK"), g.axis(x)
    if name == "CumSum":
        return g.node(name, x, g.ints(axis), exclusive=g.below(2), reverse=g.below(2))
    if name == "TopK":
        count = g.ints([1 + g.below(x.shape[axis])])
        return g.node(name, x, count, axis=axis, largest=g.below(2), outputs=2)
    more = {"keepdims": g.below(2), "select_last_index": g.below(2)} if name.startswith("Arg") else {}
    return g.node(name, x, axis=axis, **more)


@motif(3, range(2, 6))
def normalisation(g, x):
    name, channels = g.word("Layer Layer Batch Batch Instance Lp"), x.shape[1:2]
    if name == "Lp":
        return g.node("LpNormalization", x, axis=g.axis(x), p=1 + g.below(2))
    if name == "Layer":
        axis = g.pick([-1, -1, g.axis(x)])
        weights = [g.weight(x.shape[axis:], x) for _ in range(1 + g.below(2))]
        return g.node("LayerNormalization", x, *weights, axis=axis, epsilon=0.01)
    weights = [g.weight(channels, x) for _ in range(2 + (name == "Batch"))]
    weights += [g.constant(1 + abs(g.values(channels, x.dtype)))] * (name == "Batch")
    return g.node(f"{name}Normalization", x, *weights, epsilon=0.01)


@motif(7)
def layer(g, x):
    for _ in range(1 + g.below(2)):
        inner, width = x.shape[-1], g.pick([g.extent(), x.shape[-1]])
        if x.ndim == 2 and g.one_in(2):
            is_turned = g.below(2)
            weight = g.weight((inner, width)[:: 1 - 2 * is_turned], x)
            bias = g.weight(g.pick([(width,), (1, width), (), (x.shape[0], 1)]), x) if g.below(3) else None
            factors = {"alpha": g.pick([1.0, 1.0, 0.5]), "beta": g.pick([1.0, 1.0, -2.0])}
            y = g.node("Gemm", x, weight, bias, transB=is_turned, **factors)
        else:
            y = g.node("MatMul", x, g.weight((inner, width), x))
            y = g.node("Add", y, g.weight((width,), x)) if g.one_in(2) else y
        y = activation(g, y) if g.one_in(2) else y
        x = g.node("Add", y, x) if y.shape == x.shape and g.one_in(2) else y
    return x


@motif(3, range(2, 5))
def product(g, x):
    other, turn = g.same(x), [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
    match g.below(4):
        case 0:
            return g.node(
                "Einsum", x, other, equation=g.word("...ij,...kj->...ik ...ij,...ij->...j ...i,...i->...")
            )
        case 1:
            return g.node("MatMul", g.weight((g.extent(), x.shape[-2])[g.one_in(4) :], x), x)
        case 2:
            return g.node("MatMul", g.node("Transpose", x, perm=turn), other)
    scores = g.node("Mul", g.node("MatMul", x, g.node("Transpose", other, perm=turn)), g.scalar(0.125, x))
    return g.node("MatMul", g.node("Softmax", scores, axis=-1), g.same(x))


def _window(g, x, *, dilates=True):
    rank, size = x.ndim - 2, g.pick([1, 2, 3, 3, 3, 5])
    kernel = [size] * rank if g.below(4) else [1 + g.below(4) for _ in range(rank)]
    found = {
        "kernel_shape": kernel,
        "strides": [g.pick([1, 1, 2, 3]) for _ in kernel] if g.one_in(3) else None,
    }
    if dilates and g.one_in(5):
        found["dilations"] = [1 + g.below(2) for _ in kernel]
    elif g.one_in(6):
        return found | {"auto_pad": g.word("SAME_UPPER SAME_LOWER VALID")}
    return found | {"pads": [g.below(each) if g.one_in(4) else each // 2 for each in kernel * 2]}


@motif(9, range(3, 6))
def convolution(g, x):
    channels, window = x.shape[1], _window(g, x)
    groups = g.pick([1, 1, 1, channels, 2 - channels % 2])
    each = g.pick([1, 1, 2]) if groups == channels > 1 else g.extent()
    bias = g.weight((each * groups,), x) if g.one_in(2) else None
    if g.one_in(6):
        weight = g.weight((channels, each, *window["kernel_shape"]), x)
        return g.node("ConvTranspose", x, weight, bias, group=groups, **window | {"auto_pad": None})
    weight = g.weight((each * groups, channels // groups, *window["kernel_shape"]), x)
    y = g.node("Conv", x, weight, bias, group=groups, **window)
    y = normalisation(g, y) if g.one_in(4) else y
    y = g.node("Add", y, x) if y.shape == x.shape and g.one_in(2) else y
    return activation(g, y) if g.one_in(2) else y


@motif(4, range(3, 6))
def pooling(g, x):
    name = g.word("MaxPool MaxPool AveragePool AveragePool GlobalAveragePool GlobalMaxPool LpPool LRN")
    if name.startswith("Global") or name == "LRN":
        return g.node(name, x, size=3 if name == "LRN" else None)
    window = _window(g, x, dilates=name == "MaxPool")
    counts = g.below(2) if name == "AveragePool" else None
    return g.node(
        name, x, ceil_mode=int("pads" in window and g.one_in(3)), count_include_pad=counts, **window
    )


@motif(2, range(4, 5))
def resizing(g, x):
    if g.one_in(4):
        mode = g.pick([None, "DCR", "CRD"])
        return g.node("DepthToSpace" if mode else "SpaceToDepth", x, blocksize=2, mode=mode)
    scales = g.constant(np.float32([1, 1, *(g.pick([2, 2, 0.5, 1.5, 1, 3]) for _ in "hw")]))
    sizes = g.ints([*x.shape[:2], g.extent(), g.extent()])
    return g.node(
        "Resize",
        x,
        None,
        *g.pick([[scales], [None, sizes]]),
        mode=g.word("nearest linear linear cubic"),
        coordinate_transformation_mode=g.word("half_pixel asymmetric align_corners pytorch_half_pixel"),
        nearest_mode=g.word("floor round_prefer_floor ceil round_prefer_ceil"),
    )


@motif(5)
def reshaping(g, x):
    axis = g.axis(x) % x.ndim
    match g.below(7):
        case 0 | 1:
            return g.node("Transpose", x, perm=g.shuffled(range(x.ndim)))
        case 2:
            return g.node("Flatten", x, axis=axis)
        case 3:
            ones = [place for place, each in enumerate(x.shape) if each == 1 and place]
            return g.node("Squeeze", x, g.ints(ones)) if ones else g.node("Unsqueeze", x, g.ints([axis]))
        case 4:  # as exporters write it, from the shape at run time
            first = g.node("Slice", g.node("Shape", x), g.ints([0]), g.ints([axis]))
            return g.node("Reshape", x, g.node("Concat", first, g.ints([-1]), axis=0))
    part = g.pick([each for each in (1, 2, 3, 4, 8) if x.shape[axis] % each == 0])
    return g.node("Reshape", x, g.ints([*[0] * axis, part, -1, *x.shape[axis + 1 :]]))


@motif(5)
def cutting(g, x):
    axis = g.axis(x)
    extent = x.shape[axis]
    match g.below(8):
        case 0 | 1:
            ends = [g.below(extent), g.pick([1 << 62, -1, extent // 2 + 1, -(1 << 62)])]
            step = -g.pick([1, 2]) if ends[1] < -1 else g.pick([1, 1, 2, 3])
            return g.node("Slice", x, *(g.ints([each]) for each in (*ends, axis, step)))
        case 2:
            sizes = g.ints([first := g.below(extent), extent - first])
            return g.node(
                "Split", x, *[sizes] * bool(first), axis=axis, outputs=2, num_outputs=None if first else 2
            )
        case 3 | 4:
            return g.node("Concat", x, *(g.same(x) for _ in range(1 + g.below(2))), axis=axis)
        case 5:
            pads = g.ints([g.below(min(3, each)) for each in x.shape * 2])
            return g.node(
                "Pad", x, pads, g.scalar(g.below(2), x), mode=g.word("constant constant reflect edge wrap")
            )
        case 6:
            if g.one_in(2):
                return g.node("Tile", x, g.ints([1 + g.one_in(3) for _ in x.shape]))
            return g.node("Expand", x, g.ints([2] * g.below(2) + [3 if each == 1 else 1 for each in x.shape]))
    return g.node("Trilu", x, g.ints(g.below(5) - 2), upper=g.below(2))


@motif(3)
def indexing(g, x):
    axis = g.axis(x)
    extent = x.shape[axis]

    def indices(shape):
        return g.tensor(g.rng.integers(-extent, extent, shape))

    match g.below(5):
        case 0:
            return g.node("GatherElements", x, indices(x.shape), axis=axis)
        case 1:
            return g.node(
                "ScatterElements", x, indices(x.shape), g.same(x), axis=axis, reduction=g.word("add max")
            )
        case 2:
            rows = g.rng.permutation(len(x.value))[:3, None]
            if g.one_in(2):
                return g.node("GatherND", x, g.tensor(rows))
            return g.node("ScatterND", x, g.tensor(rows), g.weight((len(rows), *x.shape[1:]), x))
    return g.node("Gather", x, indices(g.pick([(), (3,), (2, 5), (extent,)])), axis=axis)


@motif(2, range(2, 5))
def quantised(g, x):
    def dequantised(tensor, scale, zero):
        return g.node("DequantizeLinear", tensor, g.constant(np.float32(scale)), zero)

    kind = g.pick([np.uint8, np.int8])
    zero = g.constant(kind(g.pick([0, 3, 100])))
    packed = g.node("QuantizeLinear", x, g.constant(np.float32(0.5)), zero)
    is_window = x.ndim == 4 and g.one_in(2)
    shape = (g.extent(), x.shape[1], *[g.pick([1, 3])] * 2) if is_window else (x.shape[-1], g.extent())
    # Larger weights would saturate ONNX Runtime's sums of pairs, on a CPU without VNNI.
    weight = g.constant(g.rng.integers(-60, 60, shape).astype(np.int8))
    if g.one_in(3):
        return g.node("ConvInteger" if is_window else "MatMulInteger", packed, weight, zero)
    factors = dequantised(packed, 0.5, zero), dequantised(weight, 1 / 32, g.constant(np.int8(0)))
    return g.node("Conv" if is_window else "MatMul", *factors)


@motif(1, range(3, 4))
def recurrence(g, x):
    name, hidden, ways = g.word("LSTM GRU RNN"), g.pick([3, 8, 17]), 1 + g.one_in(3)
    rows = hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[name]
    shapes = [(ways, rows, x.shape[2]), (ways, rows, hidden), (ways, 2 * rows)][: 2 + g.below(2)]
    return g.node(
        name,
        x,
        *(g.constant(g.values(shape, x.dtype) / 8) for shape in shapes),
        hidden_size=hidden,
        direction="bidirectional" if ways == 2 else g.word("forward reverse"),
        linear_before_reset=g.below(2) if name == "GRU" else None,
        outputs=2,
    )


@motif(1, range(6))
def control(g, x):
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)

    def body(inputs, nodes):
        name = g.new_name()
        made = [
            helper.make_node(op, [each.format(name) for each in operands], [f"{name}{out}"])
            for op, operands, out in nodes
        ]
        typed = [helper.make_tensor_value_info(f"{name}{each}", *info) for each, *info in inputs]
        results = [(f"{name}{out}", TensorProto.BOOL if out == "on" else kind) for _, _, out in nodes]
        return helper.make_graph(
            made, name, typed, [helper.make_tensor_value_info(*each, None) for each in results]
        )

    other = g.same(x)
    if g.one_in(2):
        first, second = (body([], [(g.word("Add Sub Max"), [x.name, other.name], "y")]) for _ in range(2))
        return g.node(
            "If", g.tensor(np.array(g.one_in(2))), then_branch=first, else_branch=second, sees=[x, other]
        )
    inputs = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("s", kind, None)]
    nodes = [
        ("Identity", ["{}go"], "on"),
        (g.word("Add Sub Min"), ["{}s", other.name], "t"),
        ("Neg", ["{}s"], "u"),
    ]
    trips = g.tensor(np.array(1 + g.below(3)))
    return g.node("Loop", trips, g.constant(np.True_), x, body=body(inputs, nodes), outputs=2, sees=[other])
