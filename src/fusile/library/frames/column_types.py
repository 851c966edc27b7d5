"""A frame's column types as Arrow has them, and other Arrow columns brought to those types."""

import numpy as np
import pyarrow as pa

from fusile.library.daphne.value_types import SIZE, STR, ValueType
from fusile.library.frames.schema import DATE, DURATION, Timestamp, is_temporal

TEXT = pa.large_string()
_ARROW_TYPES = {
    **{str(kind): pa.from_numpy_dtype(kind.dtype) for kind in ValueType if kind not in (SIZE, STR)},
    "str": TEXT,
    DATE: pa.date32(),
    DURATION: pa.duration("us"),
}
_NAMES = {arrow: name for name, arrow in _ARROW_TYPES.items()} | {pa.string(): "str"}
_NEAREST = {
    pa.int16(): "si32",
    pa.uint16(): "ui32",
    pa.float16(): "f32",
    pa.null(): "f64",
    pa.string_view(): "str",
    pa.date64(): DATE,
    pa.month_day_nano_interval(): DURATION,
}
_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
_MICROSECONDS_A_DAY = 86_400_000_000
_INFINITE = rf"^<value out of range: (-?)(?:{2**31 - 1}|{2**63 - 1})>$"  # DuckDB's, as Arrow spells it


def arrow_type(kind: str) -> pa.DataType:
    if stamp := Timestamp.named(kind):
        return pa.timestamp("ns" if stamp.nanoseconds else "us", stamp.zone)
    return _ARROW_TYPES[kind]


def type_name(arrow: pa.DataType) -> str:
    """The name of a frame's column type, from Arrow's type for it."""
    return str(Timestamp(arrow.unit == "ns", arrow.tz)) if pa.types.is_timestamp(arrow) else _NAMES[arrow]


def nearest_type(arrow: pa.DataType) -> str | None:
    """The column type for any Arrow type, if there is one. A time of day is text."""
    if pa.types.is_dictionary(arrow):
        return nearest_type(arrow.value_type)
    if pa.types.is_timestamp(arrow) or arrow in _NAMES:
        return type_name(arrow)
    if pa.types.is_duration(arrow):
        return DURATION
    return "f64" if pa.types.is_decimal(arrow) else "str" if pa.types.is_time(arrow) else _NEAREST.get(arrow)


def conformed(column: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
    """The column in this type. Raises `ValueError` if that would change a value."""
    target = arrow_type(kind)
    if column.type == target:
        return column
    if pa.types.is_dictionary(column.type):
        return conformed(column.cast(column.type.value_type), kind)
    if pa.types.is_interval(column.type):
        column = pa.chunked_array(map(_duration, column.chunks), arrow_type(DURATION))
    if pa.types.is_decimal(column.type) and pa.types.is_floating(target):
        column = column.cast(TEXT)  # Arrow's direct cast may miss the nearest float
    return (
        iso_text(column)
        if kind == "str" and is_temporal(nearest_type(column.type) or "")
        else column.cast(target)
    )


def _duration(intervals: pa.Array) -> pa.Array:
    valid, data = intervals.buffers()
    parts = np.frombuffer(data or b"", _INTERVAL, intervals.offset + len(intervals))

    def column(numbers: np.ndarray, kind: pa.DataType) -> pa.Array:
        buffers = [valid, pa.py_buffer(numbers.astype(np.int64))]
        return pa.Array.from_buffers(kind, len(intervals), buffers, offset=intervals.offset)

    if any(column(parts["months"], pa.int64()).unique().to_pylist()):
        raise ValueError("an interval of months or years has no fixed length; use days, or `date_diff`")
    lengths = parts["days"].astype(np.int64) * _MICROSECONDS_A_DAY + parts["nanoseconds"] // 1000
    return column(lengths, arrow_type(DURATION))


def iso_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Dates, timestamps and durations as text. A fraction of a second is left out if it is zero."""
    import pyarrow.compute as pc

    if not pa.types.is_duration(column.type):
        texts = pc.replace_substring_regex(column.cast(TEXT), r"\.0+($|[Z+-])", r"\1")
        return pc.replace_substring_regex(texts, _INFINITE, r"\1infinity")
    lengths = column.cast(arrow_type(DURATION)).cast(pa.int64()).to_pylist()
    return pa.array([None if each is None else _clock_text(each) for each in lengths], TEXT)


def _clock_text(microseconds: int) -> str:
    """A duration as hours, minutes and seconds, such as 26:30:00."""
    seconds, fraction = divmod(abs(microseconds), 10**6)
    clock = f"{'-' * (microseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}" if fraction else clock
