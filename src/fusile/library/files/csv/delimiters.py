"""Finds the delimiter and the quote of a file, from its first lines."""

import re

from fusile.library.files import formats
from fusile.library.files.csv import records
from fusile.library.files.csv.headers import usual_width
from fusile.library.files.csv.records import Dialect, Record
from fusile.library.files.csv.spellings import NUMBER, TIME, USUAL_MISSING
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError

_DELIMITERS = "\t;|,"  # a tie goes to the first, because a comma is the likeliest to be part of a cell
_IN_APOSTROPHES = re.compile(r"(?m)(?:^|\s)'[^'\n]*'(?:\s|$)")
_GROUPED = r"\s*(-?\d{1,3}( \d{3})*([.,]\d+)?\s*)?"  # some people put spaces between thousands
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?")


def dialect_of(source: Source, lines: list[str], delimiter: str | None, first: int) -> Dialect:
    """The delimiter and the quote of these lines. `first` is the number of the first line, for errors."""
    if delimiter is None and formats.extension_of(source.path) == formats.TSV and "\t" in "".join(lines):
        delimiter = "\t"
    return _dialect(source, lines, delimiter or _likely_delimiter(source, lines, first))


def _dialect(source: Source, lines: list[str], delimiter: str) -> Dialect:
    if source.options.quote is not None:
        return Dialect(delimiter, source.options.quote)
    whole = "".join(lines)
    has_apostrophes = delimiter == " " and '"' not in whole and _IN_APOSTROPHES.search(whole)
    return Dialect(delimiter, "'" if has_apostrophes else '"')


def _rows(source: Source, lines: list[str], delimiter: str) -> list[Record]:
    return [each for each in records.sampled(lines, _dialect(source, lines, delimiter)) if not each.is_blank]


def _likely_delimiter(source: Source, lines: list[str], first: int) -> str:
    whole, has_decimal_commas = "".join(lines), source.options.decimal == ","
    candidates = [each for each in _DELIMITERS if each in whole]
    if has_decimal_commas and '"' not in whole:
        candidates = [each for each in candidates if each != ","]

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = _rows(source, lines, delimiter)
        width = usual_width(rows)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for row in rows for cell in row.cells)
        fits_meta = source.meta is not None and source.meta.columns == width
        starts_well = delimiter == "\t" or all(len(row.cells) == width for row in rows[:2])
        return width > 1, fits_meta, starts_well, numbers

    if " " not in whole and len(candidates) == 1 and candidates[0] == ",":
        return ","
    best = max(candidates, key=merit) if len(candidates) > 1 else next(iter(candidates), None)
    parts_cells = best is not None and usual_width(_rows(source, lines, best)) > 1
    if (not parts_cells or (best == "," and _has_commas_within_numbers(lines))) and _is_spaced(
        source, lines, first
    ):
        return " "
    if best is not None and parts_cells:
        return best
    is_unlike_commas = has_decimal_commas and '"' not in whole
    return ";" if is_unlike_commas else formats.usual_delimiter(source.path)


def _has_commas_within_numbers(lines: list[str]) -> bool:
    """Whether commas look like decimal marks between spaces, as in `1,5 2,5` but not `1, 2` or `1,2 345`."""
    rows = [[word for word in line.split() if "," in word] for line in lines if "," in line]
    are_numbers = all(_DECIMAL_COMMA.fullmatch(word) for row in rows for word in row)
    return are_numbers and any(re.search(r"\S +(?!\d{3}\b)\S", line) for line in lines if "," in line)


def _is_spaced(source: Source, lines: list[str], first: int) -> bool:
    """Whether spaces separate the cells. Raises if they may just as well lie within a single column's."""
    rows = [row for row in _rows(source, lines, " ") if not row.text.startswith("#")]
    width, is_txt = usual_width(rows), formats.extension_of(source.path) == formats.TXT
    if width < 2 or source.meta:
        return source.meta is not None and source.meta.columns == width > 1
    body = [row for row in rows[len(rows) > 1 :] if len(row.cells) == width]
    if (
        5 * len(body) < 4 * (len(rows) - 3)
        or not body
        or all(TIME.fullmatch(row.text.strip()) for row in body)
    ):
        return False
    later = body[len(body) // 2 :]
    numeric = [
        place
        for place, cells in enumerate(zip(*(row.cells for row in later)))
        if all(NUMBER.fullmatch(cell) or cell in USUAL_MISSING for cell in cells)
    ]
    top, starts_alike = rows[0], len(rows[0].cells) == width
    has_labels = starts_alike and numeric and not any(NUMBER.fullmatch(top.cells[n]) for n in numeric)
    if all(re.fullmatch(_GROUPED, row.text) for row in body):
        is_sure, is_possible = bool(has_labels) and is_txt, starts_alike or is_txt
    elif len(numeric) == width:
        is_sure, is_possible = is_txt or len(top.cells) > 1, True
    else:
        is_quoted = starts_alike and all(_dialect(source, lines, " ").quoted_cells(top.text) or [False])
        is_sure = is_quoted or bool(numeric and is_txt) or bool(has_labels and width > 2)
        is_possible = bool(has_labels) or len(numeric) > 1 or (is_txt and starts_alike)
    if is_possible and not is_sure:
        cause = 'spaces may part the cells or lie within them; give `delimiter=" "`'
        cause += ', or `delimiter=";"` for a single column'
        raise FileError(source.path, cause, first - 1 + body[0].line, 1)
    return is_sure
