"""From columns of text to numbers, and which columns are numbers at all."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files import arrow
from fusile.library.files.csv.styles import Style
from fusile.library.frames.tables import ARROW_TYPES

_GLANCE = 200  # cells, which settle most questions
_MOST_STRAY_TEXTS = 8  # different ones; a column with more is text, even if most of it is digits


class BadCell(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def first_true(flags: pa.Array) -> int | None:
    places = pc.indices_nonzero(flags) if len(flags) else []
    return int(places[0].as_py()) if len(places) else None


def _count(flags: pa.Array) -> int:
    return int(pc.sum(flags).as_py() or 0)


def _standard(column: pa.Array, style: Style) -> pa.Array:
    """Numbers as Arrow reads them."""
    if (row := first_true(pc.invert(pc.match_substring_regex(column, style.pattern)))) is not None:
        raise BadCell(row)
    column = pc.replace_substring_regex(column, rf"[\t+{style.group_marks}]", "")
    return pc.replace_substring(pc.replace_substring(column, "\u2212", "-"), ",", ".")


def parsed(column: pa.Array, kind: str, style: Style) -> pa.Array:
    """Raises `BadCell`. Empty cells must be null, and stay so."""
    target = ARROW_TYPES[kind]
    if kind == "str":
        return column
    if kind == "bool":
        return _cast(column, target)
    if style.decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            floats = column.cast(target if kind[0] == "f" else pa.float64())  # it refuses hexadecimal
            return floats if kind[0] == "f" else column.cast(target)
    column = _standard(column, style)
    if kind[0] == "f":
        return column.cast(target)
    # A whole number may be written 12.0 or 1.2e1.
    in_exponent_form = pc.match_substring(column, "e", ignore_case=True)
    wholes = _cast(pc.if_else(in_exponent_form, column, arrow.null(column.type)).cast(pa.float64()), target)
    digits = pc.replace_substring_regex(pc.replace_substring_regex(column, r"\.0*$", ""), "^-0+$", "0")
    return _cast(pc.coalesce(wholes.cast(column.type), digits), target)


def _cast(column: pa.Array, target: pa.DataType) -> pa.Array:
    with contextlib.suppress(pa.ArrowInvalid):
        return column.cast(target)
    good, bad = 0, len(column)  # lengths of a prefix that converts, and of one that does not
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            column[good:middle].cast(target)
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    raise BadCell(good)


def likely_type(column: pa.Array, style: Style) -> str:
    """A column of numbers with a few texts among them is numeric, so that reading it reports the texts."""
    cells = column.drop_null()
    if not len(cells):
        return "f64"
    if len(_other_than_numbers(cells[:_GLANCE], style).unique()) > _MOST_STRAY_TEXTS:
        return "str"
    try:
        parsed(cells, "f64", style)
    except BadCell:
        others = _other_than_numbers(cells, style)
        distinct = others.unique()
        if (
            len(others) == len(cells)
            and pc.all(pc.match_substring_regex(distinct, "(?i)^(true|false)$")).as_py()
        ):
            return "bool"
        return "f64" if 2 * len(others) <= len(cells) and len(distinct) <= _MOST_STRAY_TEXTS else "str"
    if not _are_digits(cells, style):
        return "f64"
    if _count(pc.match_substring_regex(cells.filter(pc.starts_with(cells, "0")), r"^0\d")):
        return "str"  # such as postal codes
    for kind in ("si64", "ui64"):
        with contextlib.suppress(BadCell):
            parsed(cells, kind, style)
            return kind
    return "str"  # such as serial numbers, which a float would round


def _other_than_numbers(cells: pa.Array, style: Style) -> pa.Array:
    return cells.filter(pc.invert(pc.match_substring_regex(cells, style.pattern)))


def _are_digits(cells: pa.Array, style: Style) -> bool:
    others = cells.filter(pc.invert(pc.ascii_is_decimal(cells)))
    fraction = f"[{style.decimal}eEnN]"
    return not any(_count(pc.match_substring_regex(part, fraction)) for part in (others[:_GLANCE], others))
