"""The labels and value types of a frame's columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from fusile.errors import Position, ScriptError
from fusile.library.daphne.spelling import nearest
from fusile.library.daphne.value_types import F64, SI64, STR, ValueType

INTEGERS = ("si8", "ui8", "si32", "ui32", "si64", "ui64")
FLOATS = ("f32", "f64")
NUMBERS = (*INTEGERS, *FLOATS)
GENERALITY = ("bool", *NUMBERS, "str")
DATE, TIMESTAMP, DURATION = "date", "timestamp", "duration"  # only a frame's columns have these types
TOO_DEEP = "the query is nested too deeply"
_LISTED_NAMES = 8


class Timestamp(NamedTuple):
    """The types `timestamp`, `timestamp[ns]`, `timestamp[UTC]`, `timestamp[ns, Europe/Berlin]` and so on."""

    nanoseconds: bool = False  # or else microseconds
    zone: str | None = None

    def __str__(self) -> str:
        details = ", ".join(filter(None, ["ns" * self.nanoseconds, self.zone]))
        return f"{TIMESTAMP}[{details}]" if details else TIMESTAMP

    @staticmethod
    def named(kind: str) -> Timestamp | None:
        found = re.fullmatch(r"timestamp(?:\[(ns\b)?(?:, )?([\w/:+-]+)?\])?", kind)
        return Timestamp(bool(found[1]), found[2]) if found else None


def is_temporal(kind: str) -> bool:
    return kind in (DATE, DURATION) or Timestamp.named(kind) is not None


class Column(NamedTuple):
    label: str
    type: str


Schema: TypeAlias = tuple[Column, ...]


class FrameError(ScriptError):
    """An operation does not fit its frames. `offset` is the place in the text of a query."""

    def __init__(self, message: str, offset: int | None = None) -> None:
        super().__init__(message)
        self.offset = offset

    def in_query(self, text: str) -> ScriptError:
        """This error with its place spelt out, for a query that is not a literal of the script."""
        if self.offset is None:
            return self
        before = text[: self.offset].split("\n")
        place = ScriptError(self.message, position=Position("query", len(before), len(before[-1]) + 1))
        place.source_line = text.split("\n")[len(before) - 1]
        return ScriptError(str(place))


class LateFrameError(FrameError):
    """An error that DaphneDSL reports only when the operation runs, even if it is evident earlier."""


def most_general(types: Iterable[str]) -> str:
    return max(types, key=GENERALITY.index)


def cell_type(types: Sequence[str], declared: bool) -> ValueType:
    """The type of the matrix that a frame becomes.

    If `declared`, it is the first column's, as in DAPHNE, whatever the others lose.
    """
    if types[0] == "str" or is_temporal(types[0]):
        return STR
    if declared or set(types) in ({"f32"}, {"ui64"}):
        return ValueType.named(types[0])
    return SI64 if set(types) <= {"bool", *INTEGERS} - {"ui64"} else F64  # wide, so that no sum wraps


def shared_zone(types: Iterable[str]) -> str | None:
    """The zone of the timestamps among these types: UTC if they differ, and None if none has a zone."""
    zones = {stamp.zone for stamp in map(Timestamp.named, types) if stamp and stamp.zone}
    return "UTC" if len(zones) > 1 else next(iter(zones), None)


def labels_of(schema: Schema) -> tuple[str, ...]:
    return tuple(column.label for column in schema)


def default_label(position: int) -> str:
    return f"col_{position}"


def without_prefix(label: str) -> str:
    return label.split(".", 1)[-1]


def short_names(labels: Sequence[str]) -> list[str]:
    """The labels without their prefixes, unless that makes two alike."""
    counts = Counter(map(without_prefix, labels))
    return [label if counts[without_prefix(label)] > 1 else without_prefix(label) for label in labels]


def check_distinct(labels: Iterable[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise LateFrameError(f"a frame's labels must differ, but `{label}` would occur {count} times")


def suggestion(name: str, known: Sequence[str]) -> str:
    """The end of a message about an unknown name."""
    listed = ", ".join(f"`{each}`" for each in known[:_LISTED_NAMES]) + ", ..." * (len(known) > _LISTED_NAMES)
    return nearest(name, known) or (f"; choose from {listed}" if known else "")


def column_at(schema: Schema, key: str | int) -> Column:
    """The column with this label or position."""
    if not isinstance(key, str):
        if not 0 <= key < len(schema):
            raise LateFrameError(f"column {key} is out of bounds for a frame of {len(schema)} columns")
        return schema[key]
    for column in schema:
        if column.label == key:
            return column
    raise FrameError(f"the frame has no column `{key}`{suggestion(key, labels_of(schema))}")
