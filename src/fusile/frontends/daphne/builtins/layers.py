"""The neural-network layers that need no windows."""

from fusile.dialects.poly import ONE, Poly, axis
from fusile.frontends.daphne import casts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.images import folded
from fusile.frontends.daphne.parameters import Floats, Numbers
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Scalar
from fusile.frontends.shared import integers, reductions, regrouping
from fusile.frontends.shared.values import Array

_PER_CHANNEL = 0, 2  # of an image, a channel and a pixel


def in_one_type(b: ScriptBuilder, *matrices: Matrix) -> list[Matrix]:
    kind = max(matrix.type for matrix in matrices)
    return [casts.to_type(b, matrix, kind) for matrix in matrices]


def per_channel(b: ScriptBuilder, vector: Matrix, channels: Poly, role: str, rank: int = 3) -> Term:
    """A row or a column, laid along the second of `rank` axes."""
    is_vector = b.either(b.equal(vector.rows, 1), b.equal(vector.columns, 1))
    message = f"{role} must be a column or a row of {{}} values, not {{}}x{{}}"
    b.check(b.every(is_vector, b.equal(vector.array.size, channels)), message, channels, *vector.shape)
    flat = regrouping.flattened(b, vector.array)
    return Term(b, Array(flat.view.through((ONE, channels, *[ONE] * (rank - 2)), [axis(1)])))


def _by_channel(b: ScriptBuilder, images: Matrix, channels: Poly) -> Term:
    message = "the {} columns of the input cannot be divided among {} channels"
    b.check(b.at_least(channels, 1), message, images.columns, channels)
    pixels = integers.floor_divide(b, images.columns, channels)
    b.check(b.equal(pixels * channels, images.columns), message, images.columns, channels)
    return Term(b, regrouping.split(images.array, [(images.rows,), (channels, pixels)]))


@builtin("relu")
def _relu(b: ScriptBuilder, arg: Numbers) -> Matrix:
    cells = Term(b, arg.array)
    return Matrix((cells <= 0).choose(Term.of(b, b.constant(0, arg.type)), cells).array, arg.type)


@builtin("softmax")
def _softmax(b: ScriptBuilder, arg: Floats) -> Matrix:
    cells = Term(b, arg.array)
    weights = (cells - cells.reduce("reduce_maximum", [1])).apply("exp")
    return Matrix((weights / weights.reduce("add", [1])).array, arg.type)


@builtin("affine")
def _affine(b: ScriptBuilder, input: Floats, weights: Floats, bias: Floats) -> Matrix:
    input, weights, bias = in_one_type(b, input, weights, bias)
    message = "`affine` cannot multiply a {}x{} input by {}x{} weights"
    b.check(b.equal(input.columns, weights.rows), message, *input.shape, *weights.shape)
    offsets = per_channel(b, bias, weights.columns, "`bias` of `affine`", rank=2)
    return Matrix((Term(b, reductions.matmul(b, input.array, weights.array)) + offsets).array, input.type)


@builtin("biasAdd")
def _bias_add(b: ScriptBuilder, input: Floats, bias: Floats) -> Matrix:
    input, bias = in_one_type(b, input, bias)
    offsets = per_channel(b, bias, bias.array.size, "`bias` of `biasAdd`")
    return folded(b, (_by_channel(b, input, bias.array.size) + offsets).array, input.type)


def _parameters(b: ScriptBuilder, name: str, like: Matrix, channels: Poly, **vectors: Matrix) -> list[Term]:
    return [
        per_channel(b, casts.to_type(b, vector, like.type), channels, f"`{keyword}` of `{name}`")
        for keyword, vector in vectors.items()
    ]


@builtin("batch_norm2d")
def _batch_norm2d(
    b: ScriptBuilder, input: Floats, gamma: Floats, beta: Floats, emaMean: Floats, emaVar: Floats, eps: Scalar
) -> Matrix:
    input, channels = in_one_type(b, input, gamma, beta, emaMean, emaVar)[0], gamma.array.size
    scale, shift, mean, variance = _parameters(
        b, "batch_norm2d", input, channels, gamma=gamma, beta=beta, emaMean=emaMean, emaVar=emaVar
    )
    gain = scale / (variance + Term.of(b, casts.to_type(b, eps, input.type))).apply("sqrt")
    return folded(b, ((_by_channel(b, input, channels) - mean) * gain + shift).array, input.type)


@builtin("batch_norm2d_backward", results=3)
def _batch_norm2d_backward(
    b: ScriptBuilder, mean: Floats, invVar: Floats, input: Floats, dout: Floats, gamma: Floats, eps: Scalar
) -> tuple[Matrix, ...]:
    """`mean` and `invVar` are the batch's own. `invVar`, 1 / sqrt(variance + eps), holds `eps` already."""
    (input, dout, *_), channels = in_one_type(b, input, dout, mean, invVar, gamma), gamma.array.size
    message = "`input` and `dout` of `batch_norm2d_backward` must have one shape, not {}x{} and {}x{}"
    b.check(b.every(*map(b.equal, input.shape, dout.shape)), message, *input.shape, *dout.shape)
    centre, inverse, scale = _parameters(
        b, "batch_norm2d_backward", input, channels, mean=mean, invVar=invVar, gamma=gamma
    )
    normal = (_by_channel(b, input, channels) - centre) * inverse
    upstream = _by_channel(b, Matrix(Array(dout.view._replace(shape=input.shape)), dout.type), channels)
    of_scale, of_shift = (upstream * normal).reduce("add", _PER_CHANNEL), upstream.reduce("add", _PER_CHANNEL)
    count = input.rows * normal.array.shape[2]
    of_input = (upstream - of_shift / count - normal * (of_scale / count)) * (scale * inverse)
    columns = (regrouping.merged(b, each.array, [[1], [0, 2]]) for each in (of_scale, of_shift))
    return folded(b, of_input.array, input.type), *(Matrix(each, input.type) for each in columns)
