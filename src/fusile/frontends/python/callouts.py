"""Lets Python run what does not compile, from inside a loop that does.

A callout stores the variables that its statements read in their cells, and calls a fragment of Python. Then
the program exits unless its guards still hold. What the statements assign stays in the cells, except for
numbers and new arrays, which are taken out if they are of a kind that Python has seen there.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Attribute, SSAValue

from fusile.dialects import array
from fusile.dialects.array import BufferType, Scalar, ScalarType, Table, dense_strides
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import arithmetic, exits, ledger, outputs
from fusile.frontends.python.encoded import boundary
from fusile.frontends.python.heap.variables import is_cell
from fusile.frontends.python.identity.tuples import Sight
from fusile.frontends.python.liveness import TEMPORARY, assigned, used
from fusile.frontends.python.objects import DictValue, ListValue, Unread
from fusile.frontends.python.sites import CALLOUTS
from fusile.frontends.python.watching import ARRAYS, OBJECT, Kinds
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array, Number, Unsupported, Value
from fusile.operations import BOOL, INT64
from fusile.runtime import encodings
from fusile.runtime import signature as sig
from fusile.runtime.finish import IN_CELL
from fusile.runtime.signature import TINY_EXTENT

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_MOST_KINDS = 3


class BetterInRegions(Unsupported):
    """The loop should be left to Python, with regions inside it: no further callout would help."""


class NeedsWatching(Exception):
    """The type of a callout's result is unknown until Python has run some trips of the loop."""


class _Given(outputs.Results):
    """The variables that a callout reads. A list or a dict that may have a name moves to the heap."""

    def __init__(self, t: Tracer) -> None:
        super().__init__(t, Sight.CALLOUT)

    def new(self, value: Value) -> int:
        if isinstance(value, DictValue) or (isinstance(value, ListValue) and value.slot is None):
            is_temporary = value.serial > self._t.last_named and not getattr(value, "merged", False)
            value = value if is_temporary else self._t.heap.ref(value)
        return super().new(value)


def call_out(
    t: Tracer, kind: str, node: ast.stmt, reads: Iterable[ast.AST], count: int = 1
) -> tuple[Scalar, list[str]]:
    """Build a callout. Gives its fragment's boolean result, and the variables that were stored for it."""
    root, b, variables = t.root, t.b, t.frame.variables
    assert root is not None and t.frame is root.frame
    source = root.site.source
    reads = list(reads)
    changed = frozenset[str]().union(*map(assigned, reads)) if b.is_watched else frozenset()
    wanted = source.liveness.captured | _read_before_assigned(reads) | changed
    names = [
        name
        for name in sorted(wanted & root.changed & variables.keys())
        if not (isinstance(variables[name], Unread) or variables[name] is IN_CELL or is_cell(variables[name]))
    ]
    given, key = _Given(t), f"{kind} {source.outline.numbers[node]} {count}"
    given.python_goes_on, fragment = True, given.constant(None)
    members = [given.add_variable(name, variables[name]) for name in names]
    is_simple = not given.parts and members == list(range(1, len(given.leaves)))
    table = t.inputs.unguarded(sig.Argument(CALLOUTS))
    given.leaves[fragment] = sig.Passed(
        t.inputs.unguarded(sig.Item(table, " ".join([key, *names]) if is_simple else key))
    )
    if is_simple:
        way_out = given.finished_by(sig.Exit(tuple(given.leaves), finish=operator.call))
    else:
        cells = given.leaf(sig.Passed(root.cells))
        given.stores += [(cells, root.site.cells.index(name), member) for name, member in zip(names, members)]
        way_out = given.way_out(fragment, calls=True)
    if changed:  # a handler must find what Python had assigned by then
        t.frame.variables = variables | exits.left_in_cells(variables, changed)
        exits.watch_for_errors(t)
        t.frame.variables = variables
    op = b.add(array.CalloutOp.of(*way_out, Table(t.inputs.world), results=[ScalarType.of(BOOL)]))
    b.version += 1
    b.spoil()
    return op.results[0], names


def _read_before_assigned(nodes: Sequence[ast.AST]) -> set[str]:
    """The variables whose old values the nodes need: those read first, or assigned only sometimes."""
    found, bound = set[str](), set[str]()
    for node in nodes:
        always = assigned(node) if isinstance(node, ast.Assign) and not _has_walrus(node) else frozenset()
        found |= (used(node) | (assigned(node) - always)) - bound
        bound |= always
    return found


def _has_walrus(node: ast.AST) -> bool:
    return any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))


def carry_on(
    t: Tracer,
    when: str,
    stored: Iterable[str],
    binders: Iterable[tuple[ast.stmt, ast.AST]],
    live: frozenset[str],
) -> None:
    """Go on after a callout: check the guards again, and load the live variables that it has assigned.

    Each of `binders` is a statement, and the part of it that has assigned variables.
    """
    assert t.root is not None
    source, variables = t.root.site.source, t.frame.variables
    assigners = {name: node for node, part in binders for name in assigned(part) & source.locals}
    variables.update(exits.left_in_cells(variables, assigners))
    exits.checkpoint(t, when, stored)
    t.b.insist(t.b.both(t.unchanged(), ledger.charge(t)))
    for name, node in assigners.items():
        if name in live and name not in source.rebound_elsewhere:
            t.frame.variables[name] = _taken_out(t, node, name)


def run(t: Tracer, statements: Sequence[ast.stmt]) -> None:
    _, stored = call_out(t, "run", statements[0], statements, len(statements))
    t.frame.statement = last = statements[-1]
    carry_on(t, "after", stored, zip(statements, statements), t.frame.source.liveness.after[last])


def test(t: Tracer, node: ast.If | ast.While) -> Scalar:
    answer, stored = call_out(t, "test", node, [node.test])
    t.frame.variables.update(exits.left_in_cells(t.frame.variables, assigned(node.test)))
    exits.note_done(t, node.test, Number(answer, python=True))
    live = t.frame.source.liveness
    carry_on(t, "at", stored, [(node, node.test)], live.before[node.body[0]] | live.after[node])
    return answer


def _taken_out(t: Tracer, node: ast.stmt, name: str) -> Value:
    assert t.root is not None and t.root.site.watched is not None
    watched = t.root.site.watched
    kinds = watched.kinds.get((t.root.site.source.outline.numbers[node], name))
    stays: Value = IN_CELL
    if kinds is None:
        is_temporary = name.startswith(TEMPORARY)
        if is_temporary and (
            watched.trips or isinstance(getattr(node, "value", None), ast.JoinedStr | ast.Attribute)
        ):
            return stays
        if not watched.trips:
            raise NeedsWatching
        t.findings.has_unwatched = True
        t.b.take_exit()
    if ARRAYS in kinds:
        raise BetterInRegions("Python gives it arrays that it does not own, which only a region can take")
    if OBJECT in kinds or len(kinds) > _MOST_KINDS or list(kinds) == [sig.Equal(None)]:
        return stays
    return _probed(t, sig.Cell(t.root.cells, t.root.site.cells.index(name)), kinds)


def _probed(t: Tracer, source: sig.Source, kinds: Kinds) -> Value:
    """The value in a cell, tested against each of the kinds in turn. If none fits, the program exits."""
    b, ((guard, shapes), *others) = t.b, kinds.items()
    types: list[Attribute] = []
    if isinstance(guard, sig.Number):
        types = [ScalarType.of(INT64 if guard.dtype.kind in "mM" else guard.dtype)]
    if isinstance(guard, sig.Array):
        types = [BufferType.of(guard.dtype), *[ScalarType.of(INT64)] * len(guard.order)]
    op = b.add(array.ProbeOp.of(t.inputs.probe(source, guard), results=[ScalarType.of(BOOL), *types]))
    passes, *values = op.results

    def value() -> Value:
        if isinstance(guard, sig.Array):
            shape = tuple(
                _extent(t, each, [shape[axis] for shape in shapes]) for axis, each in enumerate(values[1:])
            )
            order = guard.order
            if encodings.is_packed(guard):
                shape, order = (*shape, Poly.of(encodings.width(guard))), (*order, len(order))
            buffer = b.strided(values[0], ZERO, shape, dense_strides(shape, order), same_array=True)
            return boundary.decoded(guard, Array.of(buffer))
        if isinstance(guard, sig.Number) and guard.python and guard.dtype == INT64:
            return arithmetic.to_int(b, Number(values[0]))
        return (
            boundary.decoded(guard, Number(values[0], guard.python))
            if isinstance(guard, sig.Number)
            else None
        )

    if others:
        return t.choose(passes, value, lambda: _probed(t, source, dict(others)))
    b.insist(passes)
    return value()


def _extent(t: Tracer, value: SSAValue, seen: Sequence[int]) -> Poly:
    if len(set(seen)) == 1 and 0 < seen[0] <= TINY_EXTENT:
        t.b.insist(t.b.test("equal", value, Poly.of(seen[0])))
        return Poly.of(seen[0])
    t.b.facts.bounds[value] = Bounds(0, LARGEST_EXTENT)
    t.b.note_estimate(value, max(seen))
    return Poly.of(value)
