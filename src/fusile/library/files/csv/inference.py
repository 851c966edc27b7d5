"""Which type a column of text has. One with a few strays keeps its type, so that reading it reports them."""

import contextlib
import re

import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files.arrow import BadCell
from fusile.library.files.csv import cells, spellings
from fusile.library.files.csv.styles import Style
from fusile.library.files.description import UNTYPED
from fusile.library.frames.schema import DATE, DURATION, Timestamp

_GLANCE = 200  # cells, which settle most questions
_MOST_STRAY_TEXTS = 8  # different ones; a column with more is text, even if most of it is digits
_ANY_NUMBER = "|".join(Style(mark, True).pattern for mark in ".,")
_ANY_DURATION = "|".join(
    re.sub(r"\?P<\w+>", "?:", each) for each in (spellings.DURATION, spellings.ISO_DURATION)
)
_TRUTH = f"^(?:{spellings.TRUTH.pattern})$"
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = rf"^{_BYTE}(?:\.{_BYTE}){{3}}$"  # its points could pass for marks between thousands
_NO_TIME_OF_DAY = r"day|P\d+D|T\d|^ *(?:-|2[5-9]:|[3-9]\d:|\d{3})"


def likely_type(column: pa.Array, style: Style) -> str:
    """A column's likely type, or UNTYPED if it has no value.

    `style` serves if its own numbers do not tell.
    """
    values = cells.values_of(column).drop_null()
    if not len(values):
        return "str" if _any(column, "^$") else UNTYPED
    if _is_floats(values):
        return _number_type(values, style)
    if _all(values, _ADDRESS):
        return "str"
    if _mostly(values, _ANY_NUMBER):
        return _number_type(values, style) if len(_matching(values, _ANY_NUMBER)) == len(values) else "f64"
    if _mostly(values, spellings.MOMENT):
        return _moment_type(values.unique())
    if _mostly(values, _ANY_DURATION) and _any(_matching(values.unique(), _ANY_DURATION), _NO_TIME_OF_DAY):
        return DURATION
    return "bool" if _all(values, _TRUTH) else "str"


def is_placeholder(cell: str) -> bool:
    return bool(re.match(spellings.PLACEHOLDER, cell))


def evident_type(column: pa.Array) -> str:
    """Text, unless every cell is of the likely type."""
    kind = likely_type(column, Style())
    with contextlib.suppress(BadCell):
        cells.parsed(column, kind := "str" if kind == UNTYPED else kind)
        return kind
    return "str"


def _matching(values: pa.Array, pattern: str) -> pa.Array:
    return values.filter(pc.match_substring_regex(values, pattern))


def _any(values: pa.Array, pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in (values[:_GLANCE], values))


def _all(values: pa.Array, pattern: str) -> bool:
    return all(len(_matching(part, pattern)) == len(part) for part in (values[:_GLANCE], values))


def _is_floats(values: pa.Array) -> bool:
    with contextlib.suppress(pa.ArrowInvalid):
        values[:_GLANCE].cast(pa.float64())
        values.cast(pa.float64())
        return True
    return False


def _mostly(values: pa.Array, pattern: str) -> bool:
    """Whether the other cells are a few texts, and either the lesser half or stand-ins for no value."""
    for part in (values[:_GLANCE], values):
        others = part.filter(pc.invert(pc.match_substring_regex(part, pattern)))
        if len(distinct := others.unique()) > _MOST_STRAY_TEXTS:
            return False
    if len(others) == len(values):
        return False
    strays = len(others) - len(_matching(others, spellings.PLACEHOLDER))
    is_one_stand_in = len(distinct) == 1 and len(values.unique()) > _MOST_STRAY_TEXTS
    return strays <= len(values) - len(others) or is_one_stand_in


def _number_type(numbers: pa.Array, style: Style) -> str:
    others = numbers.filter(pc.invert(pc.ascii_is_decimal(numbers)))
    if len(others) and (own := cells.own_style(others)).is_certain:
        style = own
    if _any(others, f"[{style.decimal}eEnN]"):
        return "f64"
    if _any(numbers.filter(pc.starts_with(numbers, "0")), r"^0\d"):
        return "str"  # such as postal codes
    for kind in ("si64", "ui64"):
        with contextlib.suppress(BadCell):
            cells.parsed(numbers, kind, Style(style.decimal, True))
            return kind
    return "str"  # such as serial numbers, which a float would round


def _moment_type(values: pa.Array) -> str:
    moments = _matching(values, spellings.MOMENT)
    if not _any(moments, ":"):
        return DATE
    zoned = _matching(moments, r"(?i):\d\d.*(?:Z|UTC|GMT|[-+]\d\d)")
    return str(
        Timestamp(_any(moments, r":\d\d[.,]\d{6}0*[1-9]"), "UTC" if 2 * len(zoned) > len(moments) else None)
    )
