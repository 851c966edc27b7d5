"""Tables of pandas, Polars and Arrow, into and out of scripts. Importing this imports none of them."""

from typing import Any

from fusile.errors import ScriptError
from fusile.library.frames import extra
from fusile.library.frames.schema import DURATION, Schema

LIBRARIES = ("arrow", "pandas", "polars")


def library_of(value: Any) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((package for package in packages if package in LIBRARIES), "arrow")


def is_table(value: Any) -> bool:
    is_lazy = library_of(value) == "polars" and hasattr(value, "collect")
    return is_lazy or hasattr(type(value), "__arrow_c_stream__")


def import_table(value: Any) -> tuple[Any, Schema]:
    """An Arrow table with DaphneDSL's types. Columns of numbers are not copied."""
    extra.require()
    from fusile.library.frames import tables

    table = _as_arrow(value)
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"a frame's labels must differ, but these are {table.column_names}")
    if table.num_columns:
        columns = list(map(_imported, table.column_names, table.columns))
        table = type(table).from_arrays(columns, names=table.column_names)
    return table, tables.schema_of(table)


def _as_arrow(value: Any) -> Any:
    import pyarrow as pa

    library = library_of(value)
    if library == "arrow":
        return value if isinstance(value, pa.Table) else pa.table(value)
    value = value.collect() if library == "polars" and hasattr(type(value), "collect") else value
    value = value.to_frame() if hasattr(type(value), "to_frame") else value
    if library == "pandas":
        if names := [name for name in value.index.names if name is not None and name not in value.columns]:
            value = value.reset_index(names)
        value = value.rename(columns=str)
    return _converted(value)


def _converted(frame: Any) -> Any:
    """A frame of pandas or Polars as an Arrow table.

    If that fails, columns are tried singly to name the culprit.
    """
    import pyarrow as pa

    try:
        is_polars = library_of(frame) == "polars"
        return frame.to_arrow() if is_polars else pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, OverflowError):
        for label in frame.columns if len(frame.columns) > 1 else ():
            _converted(frame[[label]])
        label = frame.columns[0]
        kind = str(frame[label].dtype)
        held = "values of several types, or integers beyond 64 bits" if kind == "object" else kind
        raise TypeError(f"column {label!r} holds {held}; convert it to numbers or to text") from None


def _imported(label: str, column: Any) -> Any:
    from fusile.library.frames import column_types

    if (kind := column_types.nearest_type(column.type)) is None:
        if getattr(column.type, "extension_name", "") == "pandas.period":
            raise TypeError(f"column {label!r} holds pandas' periods; pass their `dt.to_timestamp()`")
        raise TypeError(f"column {label!r} has the type {column.type}, which a frame cannot hold")
    try:
        return column_types.conformed(column, kind)
    except ValueError as error:
        has_nanoseconds = kind == DURATION and getattr(column.type, "unit", "") == "ns"
        cause = 'it has parts of a microsecond; pass its `dt.round("us")`' if has_nanoseconds else error
        raise ValueError(f"column {label!r} cannot become a {kind}: {cause}") from None


def export_table(frame: Any, like: str) -> Any:
    from fusile.library.frames import tables

    table = tables.table_of(frame)
    if like == "polars":
        import polars

        return polars.from_arrow(table)
    if like == "pandas":
        return _as_pandas(table)
    return table


def _as_pandas(table: Any) -> Any:
    """A DataFrame. Integers with a NULL get a nullable dtype, where Arrow would round them to floats."""
    import pandas

    try:
        result = table.to_pandas()
    except ValueError as error:
        raise ScriptError(
            f'pandas cannot hold a value of this frame ({error}); use `frames="arrow"`'
        ) from None
    for label, column in zip(table.column_names, table.columns):
        if column.null_count and (name := str(column.type)).startswith(("int", "uint", "bool")):
            nullable = "boolean" if name == "bool" else name.replace("u", "U").replace("int", "Int")
            result[label] = pandas.api.types.pandas_dtype(nullable).__from_arrow__(column)
    return result
