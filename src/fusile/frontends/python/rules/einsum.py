"""`einsum`: reads the subscripts, and leaves the products to `Contraction`."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.probing import order_of, stand_in
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, reductions, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.contractions import Contraction, Factor
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_MISMATCH = "operands could not be broadcast together: a subscript has extents {} and {}"


def _subscripts(t: Tracer, operands: Sequence[Value]) -> tuple[str, Sequence[Value]]:
    """The subscripts as text, and the arrays, from either form of `einsum`'s arguments."""
    if not operands:
        raise Raises
    if type(operands[0]) is str:
        return operands[0].replace(" ", ""), operands[1:]

    def letter(item: Value) -> str:
        if item is Ellipsis:
            return "..."
        if not 0 <= (number := views.static_int(t.b, item, "a subscript")) < len(_LETTERS):
            raise Raises
        return _LETTERS[number]

    def term(items: Value) -> str:
        return "".join(map(letter, iteration.unpack(t, items)))

    output = "->" + term(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(term, operands[1::2])) + output, operands[:-1:2]


def _labels(term: str, rank: int) -> list[int]:
    """A label for each axis. Letters count up from zero, and an ellipsis's axes are ..., -2, -1."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before + after)
    if any(letter not in _LETTERS for letter in before + after) or hidden < 0 or (hidden and not dots):
        raise Raises
    return [*map(_LETTERS.index, before), *range(-hidden, 0), *map(_LETTERS.index, after)]


def _parse(text: str, arrays: Sequence[Array]) -> tuple[list[list[int]], list[int]]:
    inputs, arrow, wanted = text.partition("->")
    if len(inputs.split(",")) != len(arrays):
        raise Raises
    terms = [_labels(term, each.ndim) for term, each in zip(inputs.split(","), arrays)]
    used = [label for term in terms for label in term]
    if not arrow:
        return terms, sorted({label for label in used if label < 0 or used.count(label) == 1})
    output = _labels(wanted, len(wanted.replace("...", "")) - min([0, *used]))
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise Raises
    return terms, output


def _diagonal(b: Builder, source: Array, labels: list[int]) -> Factor:
    distinct = list(dict.fromkeys(labels))
    for label, extent in zip(labels, source.shape):
        first = source.shape[labels.index(label)]
        views.same_extent(b, first, extent, ValueError, "a repeated subscript has extents {} and {}")
    shape = (source.shape[labels.index(label)] for label in distinct)
    view = source.view.through(shape, (axis(distinct.index(label)) for label in labels))
    return Factor(source.viewed(view), tuple(distinct))


def _broadcast(b: Builder, factors: Sequence[Factor]) -> list[Factor]:
    extents: dict[object, list[tuple[Poly]]] = {}
    for factor in factors:
        for label, extent in zip(factor.labels, factor.array.shape):
            extents.setdefault(label, []).append((extent,))
    common = {label: views.broadcast_shape(b, found)[0] for label, found in extents.items()}
    result = []
    for source, labels in factors:
        view = views.broadcast_to(b, source, tuple(common[label] for label in labels), _MISMATCH)
        # An axis that is only stretched is dropped, so that the factor can still be a matrix.
        kept = [n for n, label in enumerate(labels) if common[label] == 1 or source.shape[n] != 1]
        positions = (axis(kept.index(n)) if n in kept else ZERO for n in range(len(labels)))
        thin = view.through((view.shape[n] for n in kept), positions)
        result.append(Factor(Array(thin), tuple(labels[n] for n in kept)))
    return result


def _optimised_example(b: Builder, text: str, arrays: Sequence[Array], optimize: Any) -> Any:
    """NumPy's last product decides the result's layout, and whether it is a scalar or a 0-d array."""
    if optimize not in (True, "greedy", "optimal"):
        raise Unsupported('`optimize` must be True, False, "greedy" or "optimal"; Fusile finds its own path')
    shapes = [[max(1, b.estimate(extent)) for extent in each.shape] for each in arrays]
    sized = (np.broadcast_to(0.0, shape) for shape in shapes)
    try:
        path = np.einsum_path(text, *sized, optimize=optimize)[0]
    except ValueError:  # the sizes are only estimates
        path = optimize
    return operators.run_now(np.einsum, text, *(stand_in(b, each) for each in arrays), optimize=path)


@rule("numpy.einsum")
def _einsum(
    t: Tracer,
    *operands: Value,
    out: Value = None,
    dtype: Value = None,
    order: Value = "K",
    optimize: Value = False,
) -> Value:
    b = t.b
    text, given = _subscripts(t, operands)
    arrays = [operators.as_array(t, each) for each in given]
    terms, output = _parse(text, arrays)
    factors = [_diagonal(b, *pair) for pair in zip(arrays, terms)]
    summed = sorted({label for term in terms for label in term} - set(output))
    if len(factors) == 1 and not summed and out is None:
        view = views.transpose(factors[0].array, [factors[0].labels.index(label) for label in output])
        return reductions.as_result(b, view)
    if out is not None and not isinstance(out, Array):
        raise Raises
    dtypes = [each.dtype for each in arrays]
    dtype = dtype_argument(dtype, np.result_type(*dtypes, *([] if out is None else [out.dtype])))
    if not all(np.can_cast(each, dtype) for each in dtypes):
        raise Raises
    contraction = Contraction(b, _broadcast(b, factors), output, elementwise.supported(dtype))
    example = None if optimize is False or optimize is None else _optimised_example(b, text, arrays, optimize)
    layout: Sequence[int]
    if order != "K":
        layout = views.named_order(b, order, None, len(output))
    elif example is not None:
        layout = order_of(example)
    else:
        spread = [contraction.spread(factor, output + summed) for factor in contraction.factors]
        layout = [n for n in views.result_order(b, spread, len(output + summed)) if n < len(output)]
    result = contraction.result(layout)
    if out is None:
        return result if isinstance(example, np.ndarray) else reductions.as_result(b, result)
    if out.dtype != dtype or out.ndim != result.ndim:
        raise Unsupported("`out` of `einsum` is only compiled where it has the result's dtype and rank")
    return elementwise.write_result(b, out, result)
