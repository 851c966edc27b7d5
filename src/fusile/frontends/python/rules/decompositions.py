"""The parts of `numpy.linalg` that are calls of LAPACK."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Scalar, Shape
from fusile.dialects.poly import Poly, product
from fusile.frontends.python import operators
from fusile.frontends.python.objects import tuple_like
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import flag
from fusile.frontends.python.rules.layouts import either
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.rules.probing import allocated_like, stand_in
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import integers, reductions, views
from fusile.frontends.shared.builder import FALSE, TRUE
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, narrowed
from fusile.library import linalg_loops

# NumPy's loops need Python to report a lack of memory, so a larger matrix goes through its function.
_MOST_DIRECT_ELEMENTS = Poly.of(1 << 20)
_LARGEST_INLINE = 8
_INLINE = ("det", "solve", "inv", "cholesky")
_STANDALONE = (*_INLINE, "slogdet")
_NARROWS_EIGENVALUES = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"  # later releases keep them complex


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
    sides = [t.b.facts.simplify(each.shape[-1]).constant or 0 for each in operands if each.ndim]
    is_real = result.dtype.kind == "f" and t.request.native
    return name in _INLINE and is_real and all(0 < side <= _LARGEST_INLINE for side in sides)


def _fill(
    t: Tracer, name: str, operands: Sequence[Array], targets: Sequence[Array], **options: Value
) -> None:
    def through_numpy() -> None:
        written, given = (tuple(each.view for each in arrays) for arrays in (targets, operands))
        t.b.add(array.CallOp.of(written, f"numpy.linalg.{name}", given, repr(options)))

    def directly() -> None:
        t.call(prelude_function(f"direct {name}"), tuple(targets), *operands, **options)

    if t.request.standalone and name in _STANDALONE:
        t.call(prelude_function(f"standalone {name}"), *targets, *operands, **options)
        return
    is_direct: Scalar = TRUE if t.request.native and linalg_loops.are_callable() else FALSE
    for matrix in (*operands, *targets):
        size = product(matrix.shape[-2:])
        is_direct = t.b.both(is_direct, t.b.at_least(_MOST_DIRECT_ELEMENTS, size))
        is_direct = t.b.both(is_direct, t.b.at_least(size, 1))
    if _is_tiny(t, name, operands, targets[0]):
        has_worked = t.truth(t.call(prelude_function(f"tiny {name}"), *targets, *operands, **options))
        t.choose(has_worked, lambda: None, lambda: either(t, is_direct, directly, through_numpy))
    else:
        either(t, is_direct, directly, through_numpy)


def _example(t: Tracer, name: str, operands: Sequence[Array], **options: Value) -> Any:
    if not operators.is_constant(tuple(options.values())):
        raise Unsupported(f"the options of `{name}` must be constants")
    stand_ins = (stand_in(t.b, each, min(2, each.ndim)) for each in operands)
    return operators.run_now(getattr(np.linalg, name), *stand_ins, **options)


def _parts(example: Any) -> Sequence[Any]:
    return example if isinstance(example, tuple) else [example]


def _result_like(t: Tracer, example: Any, targets: Sequence[Array]) -> Value:
    results = [reductions.as_result(t.b, each) for each in targets]
    return tuple_like(example, results) if isinstance(example, tuple) else results[0]


def _call(
    t: Tracer, name: str, operands: Sequence[Array], shapes: Sequence[Shape], **options: Value
) -> Value:
    example = _example(t, name, operands, **options)
    targets = [allocated_like(t.b, *pair) for pair in zip(_parts(example), shapes)]
    _fill(t, name, operands, targets, **options)
    return _result_like(t, example, targets)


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


def _eigensystem(t: Tracer, name: str, a: Value) -> Value:
    """The results have either of two types: for a real matrix they are real if all the eigenvalues are."""
    matrix, batch, side = _squares(t, a)
    example = _example(t, name, [matrix])
    shapes = (*batch, side), (*batch, side, side)
    targets = [allocated_like(t.b, each * 1j, shape) for each, shape in zip(_parts(example), shapes)]
    _fill(t, name, [matrix], targets)
    if matrix.dtype.kind == "c" or not _NARROWS_EIGENVALUES:
        return _result_like(t, example, targets)

    def real() -> Value:
        parts = [narrowed(t.call(prelude_function("real eigenpart"), each), Array) for each in targets]
        return _result_like(t, example, parts)

    is_complex = t.truth(t.call(np.any, t.attribute(targets[0], "imag")))
    return t.choose(is_complex, lambda: _result_like(t, example, targets), real)


rule("numpy.linalg.eig")(lambda t, a: _eigensystem(t, "eig", a))
rule("numpy.linalg.eigvals")(lambda t, a: _eigensystem(t, "eigvals", a))


@primitive
def least_squares(t: Tracer, a: Array, b: Array, rcond: Array) -> Value:
    """`lstsq` of matrices. The residuals mean nothing unless `a` is tall and of full rank."""
    (rows, columns), sides = a.shape, b.shape[1]
    shapes = (columns, sides), (sides,), (), (integers.minimum(t.b, rows, columns),)
    targets = [allocated_like(t.b, *pair) for pair in zip(_example(t, "lstsq", [a, b]), shapes)]
    _fill(t, "lstsq", [a, b, rcond], targets)
    return tuple(reductions.as_result(t.b, each) for each in targets)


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
