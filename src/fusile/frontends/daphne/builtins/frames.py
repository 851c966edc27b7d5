"""The built-ins that make, label, join and group frames."""

from collections.abc import Sequence

from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.errors import ScriptError
from fusile.frontends.daphne import frames, literals
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.frame_facts import Known
from fusile.frontends.daphne.frames import Frame, column_key, operate
from fusile.frontends.daphne.parameters import Integer
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Text, Value
from fusile.library.daphne.value_types import STR
from fusile.library.frames import operators
from fusile.library.frames.schema import default_label


@builtin("createFrame")
def _create(b: ScriptBuilder, first: Matrix, /, *rest: Matrix | Text) -> Frame:
    count = 1 + sum(isinstance(each, Matrix) for each in rest)
    columns, labels = (first, *rest[: count - 1]), rest[count - 1 :]
    if len(labels) not in (0, count) or any(isinstance(label, Matrix) for label in labels):
        raise b.error(
            "`createFrame` takes its columns, and then no labels or one for each", ScriptError.PARSING
        )
    return frames.from_columns(
        b, labels or [Text.of(default_label(place)) for place in range(count)], columns
    )


@builtin("getColLabels")
def _labels(b: ScriptBuilder, frame: Frame) -> Matrix:
    if frame.known.labels:
        return literals.column(b, list(map(Text.of, frame.known.labels)))
    labels: Matrix = b.host("frames.tables.labels", [MatrixResult(STR, None, ONE)], frame.handle)[0]
    return labels


@builtin("setColLabels")
def _relabel(b: ScriptBuilder, frame: Frame, /, *labels: Text) -> Frame:
    known = frame.known._replace(labels=None)
    if known.types is not None and len(known.types) == len(labels):
        names = [label.constant for label in labels if label.constant is not None]
        known = Known.of(names if len(names) == len(labels) else None, known.types)
    return operate(b, operators.relabel, [frame], *labels, otherwise=known)


@builtin("setColLabelsPrefix")
def _prefix(b: ScriptBuilder, frame: Frame, prefix: Text) -> Frame:
    return operate(b, operators.prefix, [frame], prefix, otherwise=frame.known._replace(labels=None))


def _join(b: ScriptBuilder, kind: str, lhs: Frame, rhs: Frame, keys: Sequence[Value]) -> Frame:
    if len(keys) % 2:
        raise b.error("a join takes the left keys, and then as many right keys", ScriptError.PARSING)
    known = lhs.known if kind == "anti" else lhs.known.beside(rhs.known)
    columns = [column_key(b, key, "a join's key") for key in keys]
    return operate(b, operators.join, [lhs, rhs], *columns, otherwise=known, kind=kind)


@builtin("cartesian")
def _cartesian(b: ScriptBuilder, lhs: Frame, rhs: Frame) -> Frame:
    return _join(b, "inner", lhs, rhs, ())


@builtin("innerJoin")
def _inner_join(
    b: ScriptBuilder, lhs: Frame, rhs: Frame, lhsOn: Text, rhsOn: Text, numRowRes: Integer | None = None
) -> Frame:
    return _join(b, "inner", lhs, rhs, (lhsOn, rhsOn))


def _register_join(name: str, kind: str) -> None:
    @builtin(name)
    def join(b: ScriptBuilder, lhs: Frame, rhs: Frame, lhsOn: Value, rhsOn: Value, /, *more: Value) -> Frame:
        return _join(b, kind, lhs, rhs, (lhsOn, rhsOn, *more))


def _register_set_operation(name: str, kind: str) -> None:
    @builtin(name)
    def combine(b: ScriptBuilder, lhs: Frame, rhs: Frame) -> Frame:
        return operate(b, operators.combine, [lhs, rhs], kind=kind)


for _name, _kind in {"leftOuterJoin": "left", "fullOuterJoin": "full", "antiJoin": "anti"}.items():
    _register_join(_name, _kind)
for _name, _kind in {"intersect": "INTERSECT", "merge": "UNION", "except": "EXCEPT"}.items():
    _register_set_operation(_name, _kind)


def _with_positions(b: ScriptBuilder, frame: Frame, count: int) -> tuple[Frame, Matrix]:
    """Splits off the last column, after `count` others."""
    positions = frames.positions_in(b, frame.column_range(b, Poly.of(count), ONE))
    return frame.column_range(b, ZERO, Poly.of(count)), positions


@builtin("semiJoin", results=2)
def _semi_join(
    b: ScriptBuilder, lhs: Frame, rhs: Frame, lhsOn: Text, rhsOn: Text, numRowRes: Integer | None = None
) -> tuple[Frame, Matrix]:
    return _with_positions(b, operate(b, operators.semi_join, [lhs, rhs], lhsOn, rhsOn), 1)


@builtin("groupJoin", results=2)
def _group_join(
    b: ScriptBuilder, lhs: Frame, rhs: Frame, lhsOn: Text, rhsOn: Text, rhsAgg: Text
) -> tuple[Frame, Matrix]:
    return _with_positions(
        b, operate(b, operators.group_join, [lhs, rhs], lhsOn, rhsOn, rhsAgg, widens=not rhs.declared), 2
    )


@builtin("groupSum")
def _group_sum(b: ScriptBuilder, frame: Frame, key: Text, following: Text, /, *more: Text) -> Frame:
    return operate(b, operators.group_sum, [frame], key, following, *more, widens=not frame.declared)
