"""The parts of `numpy.linalg` that are calls of LAPACK."""

from collections.abc import Sequence

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Shape
from fusile.dialects.poly import Poly
from fusile.frontends import integers, reductions, views
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import flag
from fusile.frontends.python.rules.probing import allocated_like, stand_in
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.values import Array, Raises, Unsupported, Value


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


def _call(
    t: Tracer, name: str, operands: Sequence[Array], shapes: Sequence[Shape], **options: Value
) -> Value:
    if not operators.is_constant(tuple(options.values())):
        raise Unsupported(f"the options of `{name}` must be constants")
    stand_ins = (stand_in(t.b, each, min(2, each.ndim)) for each in operands)
    example = operators.fold(getattr(np.linalg, name), *stand_ins, **options)
    several = isinstance(example, tuple)
    targets = [allocated_like(t.b, *pair) for pair in zip(example if several else [example], shapes)]
    given = tuple(each.view for each in operands)
    t.b.add(
        array.CallOp.of(tuple(each.view for each in targets), f"numpy.linalg.{name}", given, repr(options))
    )
    results = [reductions.as_result(t.b, each) for each in targets]
    return type(example)(*results) if several else results[0]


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
