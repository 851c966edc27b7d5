"""What is known at compile time of a frame's columns, and of the arguments that pick them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fusile.analysis.aliasing import users_of
from fusile.dialects import array
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Handle, Matrix, Scalar, Text
from fusile.frontends.shared.builder import constant_of
from fusile.library.frames.schema import Column, Schema, labels_of

Argument = Scalar | Text | Matrix | Handle

_MOST_KNOWN = 1 << 16  # columns; doubling a frame over and over is a matter for the run time


class Known(NamedTuple):
    """What is known of a frame's columns at compile time."""

    labels: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    common: str | None = None  # the type of every column

    @staticmethod
    def of(labels: Sequence[str] | None, types: Sequence[str] | None) -> Known:
        if types is None:
            return Known()
        common = types[0] if len(set(types)) == 1 else None
        is_distinct = labels is not None and len(set(labels)) == len(labels)  # else an error, if it ever runs
        return Known(tuple(labels or ()) if is_distinct else None, tuple(types), common)

    @staticmethod
    def exactly(schema: Schema | None) -> Known:
        return Known() if schema is None else Known.of(labels_of(schema), [kind for _, kind in schema])

    @property
    def schema(self) -> Schema | None:
        return (
            None if self.labels is None or self.types is None else tuple(map(Column, self.labels, self.types))
        )

    def shared_with(self, other: Known) -> Known:
        labels, types, common = (mine if mine == theirs else None for mine, theirs in zip(self, other))
        return Known(None if types is None else labels, types, common)  # type: ignore[arg-type]

    def beside(self, other: Known) -> Known:
        if self.types is None or other.types is None or len(self.types + other.types) > _MOST_KNOWN:
            return Known(common=self.shared_with(other).common)
        labels = None if self.labels is None or other.labels is None else self.labels + other.labels
        return Known.of(labels, self.types + other.types)

    def detail(self) -> int:
        return sum(part is not None for part in self)


UNKNOWN = Known()


def constants_of(arguments: Sequence[Argument]) -> list[Any] | None:
    found: list[Any] = []
    for each in arguments:
        if isinstance(each, Matrix | Handle) or each.constant is None:
            return None
        found.append(each.constant if isinstance(each, Text) else int(each.constant))
    return found


def literal_cells(b: ScriptBuilder, column: Matrix) -> list[int] | None:
    """The cells of a literal of integers that has just been built; None for any other matrix."""
    if not column.type.is_integer or column.columns != 1:
        return None
    if column.cell is not None:
        return None if (cell := constant_of(column.cell)) is None else [int(cell)]
    buffer, cells = column.view.buffer, {}
    for op in users_of(buffer):
        if not isinstance(op, array.StoreOp) or op.parent is not b.block:
            return None
        cells[op.form.target] = constant_of(op.form.value)
    places = (column.view.through((), (Poly.of(row), ZERO)) for row in range(column.rows.constant or 0))
    found: list[Any] = [cells.get(place) for place in itertools.islice(places, len(cells) + 1)]
    is_plain = len(found) == len(list(buffer.uses))
    return [int(cell) for cell in found] if is_plain and None not in found else None
