"""From the columns that a Parquet file stores to those of a frame."""

import uuid
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fusile.library.files import arrow
from fusile.library.files.description import UNTYPED
from fusile.library.files.errors import FileError, shown
from fusile.library.frames.column_types import arrow_type, conformed, nearest_type
from fusile.library.frames.schema import DURATION, TIMESTAMP, Timestamp, is_temporal

_EXACT_DIGITS = 15  # of a whole number in f64


class Stored(NamedTuple):
    label: str
    type: str  # in a frame
    suits_duckdb: bool  # which then gives what Arrow does
    annotation: str  # Parquet's logical type

    @staticmethod
    def of(field: pa.Field, leaf: Any) -> "Stored":
        held = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        annotation = "NONE" if pa.types.is_nested(held) else str(leaf.logical_type).upper()
        kind = DURATION if annotation == "INTERVAL" else nearest_type(held)
        if _extension_name(field) == "pandas.period":
            return Stored(field.name, "str", False, "PERIOD")
        kind = UNTYPED if held == pa.null() else kind
        if stamp := Timestamp.named(kind or ""):  # DuckDB knows no zone of INT96, and cuts zoned nanoseconds
            suits = kind == TIMESTAMP or not (leaf.physical_type == "INT96" or all(stamp))
        else:
            suits = kind not in (None, DURATION) and not (pa.types.is_decimal(held) or pa.types.is_time(held))
        return Stored(field.name, kind or "str", suits, annotation)

    def decoded(self, path: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Decodes intervals and UUIDs, which Arrow leaves as bytes.

        Refuses periods, which it leaves as counts.
        """
        if self.annotation == "PERIOD":
            raise FileError(path, f"`{self.label}` holds pandas' periods; save their `dt.to_timestamp()`")
        if self.annotation == "INTERVAL":
            return pa.chunked_array(map(_intervals, column.chunks), pa.month_day_nano_interval())
        if self.annotation == "UUID":
            held = column.cast(pa.binary(16)).to_pylist()
            return pa.chunked_array(
                [arrow.from_texts([each and str(uuid.UUID(bytes=each)) for each in held])]
            )
        return column


def _extension_name(field: pa.Field) -> str:
    """The name of a field's extension type, which Arrow knows only once its package has been imported."""
    stored = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return str(getattr(field.type, "extension_name", stored))


def _intervals(packed: pa.Array) -> pa.Array:
    """Months, days and milliseconds, as months, days and nanoseconds."""
    valid, data = packed.buffers()
    parts = np.frombuffer(data or b"", "<i4,<i4,<u4", packed.offset + len(packed)).astype("i4,i4,i8")
    parts["f2"] *= 10**6
    buffers = [valid, pa.py_buffer(parts.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(packed), buffers, offset=packed.offset)


def converted(
    path: str,
    column: pa.ChunkedArray,
    place: int,
    kind: str,
    *,
    rounding: bool,
    label: str | None = None,
    first_row: int = 0,
) -> pa.ChunkedArray:
    """A column in this type. With `rounding`, floats and times may lose digits. A matrix's has no `label`."""
    option = '`valueType="' if label is None else f'`types="{label}:'
    try:
        return arrow.converted(column, lambda part: _converted(part, kind, rounding))
    except pa.ArrowNotImplementedError:
        cause = (
            f"{column.type} cannot be read as {kind}; a query that leaves this column out can use the rest"
        )
    except arrow.BadCell as error:
        cell, row = column[error.row : error.row + 1], first_row + error.row + 1
        if pa.types.is_interval(column.type):
            cause = f"row {row} has an interval of months, which has no fixed length"
        elif kind == "str":
            cause = f"row {row} has bytes that are not UTF-8 text"
        else:
            cause = f"{shown(_text(cell))} in row {row} is not exactly a value of {kind}; {option}"
            if _is_long_whole(column.type):
                cause += f'si64"` or {option}str"` keeps every digit, and {option}f64"` rounds'
            elif not rounding and (kind[0] == "f" or kind == nearest_type(column.type)):
                cause += f'{kind}"` rounds it'
            else:
                cause += f'{nearest_type(column.type) or "str"}"` reads it as it is stored'
    raise FileError(path, cause, None, place + 1)


def _text(cell: pa.ChunkedArray) -> str:
    if pa.types.is_duration(cell.type):
        return f"{cell.cast(pa.int64())[0]} {cell.type.unit}"
    return str(cell.cast(arrow.TEXT, safe=False)[0].as_buffer(), errors="replace")


def _is_long_whole(held: pa.DataType) -> bool:
    """Whether it is a whole decimal that may not fit a float, as databases export their keys."""
    return bool(pa.types.is_decimal(held) and held.scale == 0 and held.precision > _EXACT_DIGITS)


def _converted(column: pa.ChunkedArray, kind: str, rounding: bool) -> pa.ChunkedArray:
    held, target = column.type, arrow_type(kind)
    if held == target:
        return column
    if rounding and (
        (kind[0] == "f" and pa.types.is_integer(held))
        or (is_temporal(kind) and pa.types.is_temporal(held) and getattr(held, "unit", "") == "ns")
    ):
        return column.cast(target, safe=False)
    result = conformed(column, kind)
    may_round = kind == "bool" or (held, kind) == (pa.float64(), "f32") or _is_long_whole(held)
    if may_round and not rounding and kind != "str" and _differ(column, result.cast(held)):
        raise ValueError
    return result


def _differ(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.and_(pc.not_equal(first, second), pc.equal(first, first))).as_py())
