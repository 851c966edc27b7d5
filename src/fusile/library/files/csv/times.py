"""From columns of text to dates, timestamps and durations. Other forms are rewritten as ISO for Arrow."""

import contextlib
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fusile.library.files import arrow
from fusile.library.files.arrow import BadCell, text
from fusile.library.files.csv import spellings
from fusile.library.frames.column_types import arrow_type
from fusile.library.frames.schema import DATE, DURATION, Timestamp
from fusile.library.frames.tables import column_of, numbers_of

_THREE_PARTS = (
    r"^(?P<a>\d+|[a-z]+)(?:st|nd|rd|th)?[^0-9a-z]*(?P<b>\d\d?|[a-z]+)(?:st|nd|rd|th)?[^0-9a-z]*(?P<c>\d+)$"
)
_FIRST_SHORT_YEAR = 69  # of the last century, as in POSIX
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_LONGEST_SECONDS = 2**63 // 10**6 - 1
_DAY_OR_MONTH = '`dateOrder="dmy"` or `dateOrder="mdy"`'

Numbers = NDArray[np.int64]
Fields = dict[str, pa.Array]


def parsed(column: pa.Array, kind: str, order: str | None = None, *, rounding: bool = False) -> pa.Array:
    """Texts as dates, timestamps or durations, or raises `BadCell`.

    Empty cells must be null. With `rounding`, digits that the type lacks are cut.
    """
    target = arrow_type(kind)
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if kind != DURATION:
            return column.cast(target)
    cells = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    coded = cells.dictionary_encode()  # in the order of their first rows
    try:
        distinct = coded.dictionary
        values = (
            _durations(distinct, rounding) if kind == DURATION else _moments(distinct, kind, order, rounding)
        )
    except BadCell as error:
        row = arrow.first_true(pc.equal(cells, distinct[error.row]))
        raise BadCell(row or 0, error.cause) from None
    return values.take(coded.indices)


def _refuse(flags: Any, cause: str | None = None) -> None:
    if (row := arrow.first_true(column_of(flags) if isinstance(flags, np.ndarray) else flags)) is not None:
        raise BadCell(row, cause)


def _fields(cells: pa.Array, pattern: str) -> Fields:
    """The named groups, which are null in a cell of another form."""
    found = pc.extract_regex(cells, pattern)
    return {field.name: part for field, part in zip(found.type, found.flatten())}


def _numbers(texts: pa.Array) -> Numbers:
    """Texts as integers, with zero for anything but a whole number."""
    is_number = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return numbers_of(pc.if_else(is_number, texts, text("0")).fill_null(text("0")).cast(pa.int64()))


def _lengths(texts: pa.Array) -> Numbers:
    return numbers_of(pc.binary_length(texts))


def _holds(texts: pa.Array, value: str) -> NDArray[np.bool_]:
    return numbers_of(pc.equal(pc.ascii_lower(texts.fill_null(text(""))), text(value)))


def _padded(numbers: Numbers, width: int = 2) -> pa.Array:
    return pc.ascii_lpad(column_of(numbers).cast(arrow.TEXT), width, "0")


def _joined(separator: str, *parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, text(separator))


def _fractions(digits: pa.Array, places: int, rounding: bool, kind: str) -> pa.Array:
    digits = pc.ascii_rtrim(digits.fill_null(text("")), "0")
    if not rounding:
        _refuse(
            _lengths(digits) > places, f'has more digits than a {kind} holds; {{option}}{kind}"` cuts them'
        )
    return pc.ascii_rpad(pc.utf8_slice_codeunits(digits, 0, places), places, "0")


def _moments(cells: pa.Array, kind: str, order: str | None, rounding: bool) -> pa.Array:
    # 20240131 is a date only in a column that is declared so; inference takes it for a number.
    cells = pc.replace_substring_regex(cells, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    fields, stamp = _fields(cells, spellings.MOMENT), Timestamp.named(kind)
    _refuse(fields["date"].is_null())
    dates = _iso_dates(fields["date"], order)
    hours, minutes, seconds = (_numbers(fields[name]) for name in ("hour", "minute", "second"))
    has_half, has_zone = _lengths(fields["half"]) > 0, _lengths(fields["zone"]) > 0
    _refuse(has_half & (hours > 12))
    hours = np.where(has_half, hours % 12 + 12 * _holds(fields["half"], "p"), hours)
    if stamp is None:
        has_time = (
            hours + minutes + seconds + _lengths(pc.ascii_rtrim(fields["fraction"], "0")) > 0
        ) | has_zone
        _refuse(has_time, 'has a time of day; {option}timestamp"` keeps it')
        return arrow.cast(dates, arrow_type(DATE))
    fractions = _fractions(fields["fraction"], 9 if stamp.nanoseconds else 6, rounding, kind)
    clock = _joined(".", _joined(":", *map(_padded, (hours, minutes, seconds))), fractions)
    local, target = _joined(" ", dates, clock), arrow_type(kind)
    if not stamp.zone:
        _refuse(
            has_zone, 'has a time zone, unlike its column; {option}timestamp[UTC]"` takes the others as UTC'
        )
        return _timestamps(local, stamp)
    zones = pc.replace_substring_regex(fields["zone"], "(?i)^(UTC|GMT|Z|)$", "Z")
    instants = _timestamps(_joined("", local, zones), stamp)
    if has_zone.all():
        return instants
    if not rounding:
        _refuse(
            ~has_zone, f'has no time zone, unlike its column; {{option}}{kind}"` takes it as {stamp.zone}'
        )
    bare = pc.if_else(column_of(has_zone), arrow.null(arrow.TEXT), local).cast(pa.timestamp(target.unit))
    try:
        return pc.coalesce(arrow.converted(bare, lambda part: pc.assume_timezone(part, stamp.zone)), instants)
    except BadCell as error:
        raise BadCell(error.row, f"occurs twice or never in {stamp.zone}, where the clocks change") from None


def _timestamps(texts: pa.Array, stamp: Timestamp) -> pa.Array:
    try:
        return arrow.cast(texts, arrow_type(str(stamp)))
    except BadCell as error:
        if not stamp.nanoseconds or "1678" < texts[error.row].as_py() < "2262":
            raise
        coarse = stamp._replace(nanoseconds=False)
        cause = f'is outside the years 1677 to 2262 that nanoseconds span; {{option}}{coarse}"` cuts them'
        raise BadCell(error.row, cause) from None


def _iso_dates(dates: pa.Array, order: str | None) -> pa.Array:
    parts = _fields(pc.ascii_lower(dates), _THREE_PARTS)
    a, b, c = (_numbers(parts[name]) for name in "abc")
    name_a, name_b = _named_months(parts["a"]), _named_months(parts["b"])
    a, b = a + name_a, b + name_b
    is_short = (_lengths(parts["a"]) != 4) & (_lengths(parts["c"]) == 2) & (name_a == 0)
    year_first = ((_lengths(parts["a"]) == 4) & (name_a == 0)) | (is_short & (order == "ymd"))
    is_open = ~year_first & (name_a + name_b == 0)  # day first or month first
    if order is None and is_short.any():
        _refuse_short_years(is_short, a, b, name_b > 0)
    if order in (None, "ymd"):
        order = _settled_order(a, b, is_open)
    month_first = (name_a > 0) | (is_open & (order == "mdy"))
    years = np.where(year_first, a, c)
    years = np.where(is_short, years + np.where(years < _FIRST_SHORT_YEAR, 2000, 1900), years)
    days = np.where(year_first, c, np.where(month_first, b, a))
    return _joined("-", _padded(years, 4), _padded(np.where(month_first, a, b)), _padded(days))


def _named_months(parts: pa.Array) -> Numbers:
    """The numbers of named months, from 1; zero where there is no name."""
    places = pc.index_in(pc.utf8_slice_codeunits(parts, 0, 3), arrow.from_texts(["", *spellings.MONTHS]))
    return _numbers(places.cast(arrow.TEXT))


def _refuse_short_years(is_short: NDArray[np.bool_], a: Numbers, b: Numbers, is_named: Any) -> NoReturn:
    is_day_first, is_month_first = ((a > 12) | is_named)[is_short].any(), (b > 12)[is_short].any()
    likeliest = (
        '`dateOrder="dmy"`' if is_day_first else '`dateOrder="mdy"`' if is_month_first else _DAY_OR_MONTH
    )
    years = f"{1900 + _FIRST_SHORT_YEAR} to {1999 + _FIRST_SHORT_YEAR}"
    cause = f'has a year of two digits; {likeliest} or `dateOrder="ymd"` reads it as {years}'
    raise BadCell(int(is_short.argmax()), cause)


def _settled_order(a: Numbers, b: Numbers, is_open: NDArray[np.bool_]) -> str:
    day_first, month_first = is_open & (a > 12), is_open & (b > 12)
    if day_first.any() and month_first.any():
        later = max(day_first.argmax(), month_first.argmax())
        raise BadCell(int(later), "has its day and month in another order than a date above it")
    if not (day_first.any() or month_first.any()):
        _refuse(is_open & (a != b), f"may have the day or the month first; give {_DAY_OR_MONTH}")
    return "mdy" if month_first.any() else "dmy"


def _durations(cells: pa.Array, rounding: bool) -> pa.Array:
    usual, iso = _fields(cells, spellings.DURATION), _fields(cells, spellings.ISO_DURATION)
    fields = {name: pc.coalesce(usual[name], iso[name]) for name in usual}
    _refuse(pc.or_(fields["sign"].is_null(), pc.invert(pc.match_substring_regex(cells, r"\d"))))
    days, *clock = (_numbers(fields[name]) * seconds for name, seconds in _SECONDS.items())
    _refuse(np.abs(days) + sum(clock) > _LONGEST_SECONDS)
    signs = np.where(_holds(fields["sign"], "-"), -1, 1)
    days = np.where(numbers_of(iso["sign"].is_valid()), signs, 1) * days  # elsewhere they have their own sign
    fractions = _numbers(_fractions(fields["fraction"], 6, rounding, DURATION))
    return column_of(days * 10**6 + signs * (sum(clock) * 10**6 + fractions)).cast(arrow_type(DURATION))


def duration_texts(column: pa.Array) -> pa.Array:
    """Durations as pandas writes them. Without the days, they would pass for times of day."""
    days, rest = np.divmod(numbers_of(column.cast(pa.int64())), _SECONDS["days"] * 10**6)
    seconds, fractions = np.divmod(rest, 10**6)
    clock = _joined(":", *map(_padded, (seconds // 3600, seconds // 60 % 60, seconds % 60)))
    clock = pc.if_else(column_of(fractions > 0), _joined(".", clock, _padded(fractions, 6)), clock)
    between = pc.if_else(column_of(days < 0), text(" days +"), text(" days "))
    return pc.if_else(
        column.is_valid(), _joined("", _padded(days, 1), between, clock), arrow.null(arrow.TEXT)
    )
