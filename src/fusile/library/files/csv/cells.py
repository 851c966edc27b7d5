"""From a column of text to one of any type."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files import arrow
from fusile.library.files.arrow import BadCell
from fusile.library.files.csv import spellings, times
from fusile.library.files.csv.styles import Style
from fusile.library.frames.column_types import arrow_type
from fusile.library.frames.schema import is_temporal

_POINTS = Style()


def without(column: pa.Array, texts: tuple[str, ...]) -> pa.Array:
    """The column with NULL in place of these texts."""
    if not texts or not pc.any(is_listed := pc.is_in(column, arrow.from_texts(texts))).as_py():
        return column
    return pc.if_else(is_listed, arrow.null(arrow.TEXT), column)


def values_of(column: pa.Array) -> pa.Array:
    """A column that is not meant as text, with NULL for empty cells and the usual spellings of none."""
    return without(column, ("", *spellings.USUAL_MISSING))


def unescaped(column: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(column, f"^'({spellings.FORMULA})", r"\1", max_replacements=1)


def parsed(
    column: pa.Array, kind: str, style: Style = _POINTS, order: str | None = None, *, rounding: bool = False
) -> pa.Array:
    """Texts as values of a type, or raises `BadCell`. `order` and `rounding` are those of `times.parsed`."""
    if kind == "str":
        return column
    column = values_of(column)
    if is_temporal(kind):
        return times.parsed(without(column, ("nan", "NaN")), kind, order, rounding=rounding)
    return arrow.cast(column, pa.bool_()) if kind == "bool" else _numbers(column, arrow_type(kind), style)


def _numbers(column: pa.Array, target: pa.DataType, style: Style) -> pa.Array:
    is_float = pa.types.is_floating(target)
    if style.decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            floats = column.cast(target if is_float else pa.float64())  # it refuses hexadecimal
            return floats if is_float else column.cast(target)
    column = _standard(column, style)
    if is_float:
        return column.cast(target)
    # A whole number may be written 12.0 or 1.2e1.
    in_exponent_form = pc.match_substring(column, "e", ignore_case=True)
    floats = pc.if_else(in_exponent_form, column, arrow.null(column.type)).cast(pa.float64())
    digits = pc.replace_substring_regex(pc.replace_substring_regex(column, r"\.0*$", ""), "^-0+$", "0")
    return arrow.cast(pc.coalesce(arrow.cast(floats, target).cast(column.type), digits), target)


def _standard(column: pa.Array, style: Style) -> pa.Array:
    """Respells numbers as Arrow reads them: with a decimal point, and no marks between thousands."""
    if (row := arrow.first_true(pc.invert(pc.match_substring_regex(column, style.pattern)))) is not None:
        raise BadCell(row)
    column = pc.replace_substring_regex(column, rf"[\t+{style.group_marks}]", "")
    return pc.replace_substring(pc.replace_substring(column, "\u2212", "-"), ",", ".")


def own_style(column: pa.Array) -> Style:
    """A column's decimal mark, judged by those of its numbers that can be read in only one way."""
    if not pc.any(pc.match_substring(column, ",")).as_py():  # then a glance mostly tells
        with_points = column.filter(pc.match_substring(column, "."))
        if not len(with_points):
            return Style()
        if (style := Style.of(with_points[:20].to_pylist())) == Style(".", True):
            return style
    points, commas = (pc.match_substring_regex(column, Style(mark, True).pattern) for mark in ".,")
    return Style.by_votes(
        *(pc.sum(pc.and_not(*pair)).as_py() or 0 for pair in [(points, commas), (commas, points)])
    )
