"""The parts of `numpy.linalg` that are calls of LAPACK."""

from collections.abc import Callable, Sequence

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Scalar, Shape
from fusile.dialects.poly import Poly
from fusile.frontends.python import operators
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import flag
from fusile.frontends.python.rules.layouts import either
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.rules.probing import allocated_like, stand_in
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import integers, reductions, views
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value
from fusile.library import lapack

# Beyond this, going through NumPy costs little, and SciPy's BLAS would start threads of its own.
_LARGEST_DIRECT = Poly.of(63)
_LARGEST_INLINE = 8


@primitive
def call_lapack(t: Tracer, name: str, *arguments: Value) -> None:
    """The arguments are integers, and contiguous arrays that may all be written. The first sets the type."""
    operands = tuple(
        each.view if isinstance(each, Array) else views.as_index(t.b, each) for each in arguments
    )
    targets = tuple(each for each in operands if isinstance(each, array.View))
    letter = "z" if array.dtype_of(targets[0]).kind == "c" else "d"
    t.b.version += 1
    t.b.add(array.CallOp.of(targets, f"{lapack.PREFIX}{letter}{name}", operands, "{}"))


def _matrices(t: Tracer, a: Value) -> tuple[Array, Shape, Poly, Poly]:
    """The array, its batch, and the rows and columns of each matrix."""
    source = operators.as_array(t, a)
    if source.ndim < 2:
        raise Raises
    return source, source.shape[:-2], source.shape[-2], source.shape[-1]


def _squares(t: Tracer, a: Value) -> tuple[Array, Shape, Poly]:
    source, batch, rows, columns = _matrices(t, a)
    views.same_extent(
        t.b, rows, columns, np.linalg.LinAlgError, "Last 2 dimensions of the array must be square"
    )
    return source, batch, t.b.facts.simplify(rows)


def _is_tiny(t: Tracer, name: str, operands: Sequence[Array], result: Array) -> bool:
    sides = [t.b.facts.simplify(each.shape[-1]).constant or 0 for each in operands]
    is_real = result.dtype.kind == "f" and t.request.native
    return name in ("det", "solve", "inv") and is_real and all(0 < side <= _LARGEST_INLINE for side in sides)


def _call(
    t: Tracer, name: str, operands: Sequence[Array], shapes: Sequence[Shape], **options: Value
) -> Value:
    if not operators.is_constant(tuple(options.values())):
        raise Unsupported(f"the options of `{name}` must be constants")
    stand_ins = (stand_in(t.b, each, min(2, each.ndim)) for each in operands)
    example = operators.run_now(getattr(np.linalg, name), *stand_ins, **options)
    several = isinstance(example, tuple)
    targets = [allocated_like(t.b, *pair) for pair in zip(example if several else [example], shapes)]

    def through_numpy() -> None:
        written, given = (tuple(each.view for each in arrays) for arrays in (targets, operands))
        t.b.add(array.CallOp.of(written, f"numpy.linalg.{name}", given, repr(options)))

    def directly() -> None:
        t.call(prelude_function(f"small {name}"), *targets, *operands, **options)

    small: Scalar = FALSE
    if name in ("solve", "inv", "cholesky"):
        side, columns = operands[0].shape[-1], shapes[0][-1]
        small = t.b.both(t.b.at_least(side, 1), t.b.at_least(_LARGEST_DIRECT, side))
        small = t.b.both(small, t.b.at_least(2 * _LARGEST_DIRECT, columns))
    if _is_tiny(t, name, operands, targets[0]):
        has_worked = t.truth(t.call(prelude_function(f"tiny {name}"), *targets, *operands))
        t.choose(has_worked, lambda: None, lambda: either(t, small, directly, through_numpy))
    else:
        either(t, small, directly, through_numpy)
    results = [reductions.as_result(t.b, each) for each in targets]
    named: Callable[..., tuple[Value, ...]] = type(example)
    return named(*results) if several else results[0]


@rule("numpy.linalg.solve")
def _solve(t: Tracer, a: Value, b: Value) -> Value:
    (matrix, batch, side), right = _squares(t, a), operators.as_array(t, b)
    if not right.ndim:
        raise Raises
    core = right.shape[-2:]
    views.same_extent(t.b, side, core[0], ValueError, "solve: the matrix has {} rows, the right-hand side {}")
    batch = views.broadcast_shape(t.b, [batch, right.shape[:-2]])
    for each in (matrix, right):
        views.broadcast_to(t.b, each, (*batch, *each.shape[-2:]))
    return _call(t, "solve", [matrix, right], [(*batch, side, *core[1:])])


@rule("numpy.linalg.inv")
def _inv(t: Tracer, a: Value) -> Value:
    matrix, batch, side = _squares(t, a)
    return _call(t, "inv", [matrix], [(*batch, side, side)])


@rule("numpy.linalg.cholesky")
def _cholesky(t: Tracer, a: Value, /, *, upper: Value = False) -> Value:
    matrix, batch, side = _squares(t, a)
    return _call(t, "cholesky", [matrix], [(*batch, side, side)], upper=flag(t, upper, "upper"))


@rule("numpy.linalg.det")
def _det(t: Tracer, a: Value) -> Value:
    matrix, batch, _ = _squares(t, a)
    return _call(t, "det", [matrix], [batch])


@rule("numpy.linalg.slogdet")
def _slogdet(t: Tracer, a: Value) -> Value:
    matrix, batch, _ = _squares(t, a)
    return _call(t, "slogdet", [matrix], [batch, batch])


@rule("numpy.linalg.eigh")
def _eigh(t: Tracer, a: Value, UPLO: Value = "L") -> Value:
    matrix, batch, side = _squares(t, a)
    return _call(t, "eigh", [matrix], [(*batch, side), (*batch, side, side)], UPLO=UPLO)


@rule("numpy.linalg.eigvalsh")
def _eigvalsh(t: Tracer, a: Value, UPLO: Value = "L") -> Value:
    matrix, batch, side = _squares(t, a)
    return _call(t, "eigvalsh", [matrix], [(*batch, side)], UPLO=UPLO)


@rule("numpy.linalg.svd")
def _svd(t: Tracer, a: Value, full_matrices: Value = True, compute_uv: Value = True) -> Value:
    matrix, batch, rows, columns = _matrices(t, a)
    full, vectors = flag(t, full_matrices, "full_matrices"), flag(t, compute_uv, "compute_uv")
    least = integers.minimum(t.b, rows, columns)
    left, right = (*batch, rows, rows if full else least), (*batch, columns if full else least, columns)
    shapes = [left, (*batch, least), right] if vectors else [(*batch, least)]
    return _call(t, "svd", [matrix], shapes, full_matrices=full, compute_uv=vectors)


@rule("numpy.linalg.qr")
def _qr(t: Tracer, a: Value, mode: Value = "reduced") -> Value:
    matrix, batch, rows, columns = _matrices(t, a)
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported('`qr` is only compiled for the modes "reduced", "complete" and "r"')
    inner = rows if mode == "complete" else integers.minimum(t.b, rows, columns)
    q, r = (*batch, rows, inner), (*batch, inner, columns)
    return _call(t, "qr", [matrix], [r] if mode == "r" else [q, r], mode=mode)
