"""From a table's texts to its columns, with the place and the remedy for a cell that does not fit."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files import arrow
from fusile.library.files.arrow import BadCell
from fusile.library.files.csv import cells, codes, inference
from fusile.library.files.csv.layout import Layout
from fusile.library.files.csv.rows import Texts
from fusile.library.files.csv.styles import Style, ambiguous
from fusile.library.files.errors import FileError, shown
from fusile.library.frames.schema import FLOATS, INTEGERS, NUMBERS, is_temporal

MAY_BE_EMPTY = *FLOATS, "str"  # in a matrix


def finished(layout: Layout, column: pa.Array, kind: str) -> pa.Array:
    """A parsed column, with the empty cells and the escapes that the options and the `.meta` tell of."""
    source = layout.source
    if kind in FLOATS and (numbers := source.options.missing_numbers):
        is_listed = pc.is_in(column, arrow.from_cells(np.array(numbers)).cast(column.type))
        return pc.if_else(is_listed, arrow.null(column.type), column)
    if kind != "str":
        return column
    if source.meta and not source.conventions.null_text:  # DAPHNE writes an empty string as nothing
        column = cells.without(column.fill_null(arrow.text("")), source.options.missing_texts)
    else:
        column = cells.without(column, layout.null_texts)
    return cells.unescaped(column) if source.escapes_formulas else column


class Columns:
    def __init__(self, layout: Layout, texts: Texts, *, as_matrix: bool = False) -> None:
        self.layout, self.texts, self.as_matrix = layout, texts, as_matrix
        self.values = [cells.without(column, layout.null_texts) for column in texts.columns]

    def likely_types(self, known: Sequence[str | None]) -> list[str]:
        """Each column's type.

        Whether 1,234 is whole depends on the other columns, so numbers are judged twice.
        """
        types = [kind or inference.likely_type(column, Style()) for kind, column in zip(known, self.values)]
        if (style := self._file_style(self._own_styles(types))).decimal == ",":
            for place, column in enumerate(self.values):
                if not known[place] and types[place] in NUMBERS:
                    types[place] = inference.likely_type(column, style)
        return types

    def _own_styles(self, types: Sequence[str]) -> dict[int, Style]:
        return {n: cells.own_style(self.values[n]) for n, kind in enumerate(types) if kind in NUMBERS}

    def _file_style(self, own: dict[int, Style]) -> Style:
        """The style of most columns. It is not certain if they differ."""
        if decimal := self.layout.source.options.decimal:
            return Style(decimal, True)
        marks = Counter(style.decimal for style in own.values() if style.is_certain)
        prefers_commas = self.layout.delimiter == ";" and marks[","] > 0
        return Style("," if marks[","] + prefers_commas > marks["."] else ".", len(marks) == 1)

    def converted(self, types: Sequence[str], places: Sequence[int]) -> list[Any]:
        own = {} if self.layout.is_plain else self._own_styles(types)
        shared, result = self._file_style(own), []
        for place in places:
            try:
                style = self._style(place, own[place], shared) if place in own else shared
                result.append(self._converted(place, types[place], style))
            except BadCell as error:
                cause = self._cause(place, types[place], error)
                raise FileError(
                    self.layout.source.path, cause, self.texts.line_of(error.row), place + 1
                ) from None
        return result

    def _style(self, place: int, own: Style, shared: Style) -> Style:
        """The style in which to read one column. Raises `BadCell` where a number can be read in two ways."""
        column, source = self.values[place], self.layout.source
        if own.is_certain and own.decimal != shared.decimal:
            if not (self.as_matrix or source.is_declared(self.layout.label_at(place))):  # versions, or lists?
                row = arrow.first_true(pc.match_substring(column, own.decimal)) or 0
                mark = f'the file\'s decimal mark is "{shared.decimal}"'
                raise BadCell(row, f'may be a number or not, as {mark}; {{option}}f64"` reads numbers')
        elif not (own.is_certain or shared.is_certain):
            found = arrow.first_true(pc.match_substring_regex(column, ambiguous(self.layout)))
            if found is not None:
                raise BadCell(found, 'may be a fraction or thousands; give `decimal="."` or `decimal=","`')
        return own if own.is_certain else shared if shared.is_certain else Style()

    def _converted(self, place: int, kind: str, style: Style) -> Any:
        if kind == "str":
            return finished(self.layout, self.texts.columns[place], kind)
        options, label = self.layout.source.options, self.layout.label_at(place)
        is_guess = kind in INTEGERS and not (self.as_matrix or self.layout.source.is_declared(label))
        row = arrow.first_true(pc.match_substring_regex(self.values[place], codes.CODE)) if is_guess else None
        if row is not None:
            raise BadCell(row, f'may be a code or a number; {{option}}{kind}"` reads numbers')
        is_chosen = label in dict(options.types)
        result = cells.parsed(self.values[place], kind, style, options.date_order, rounding=is_chosen)
        if self.as_matrix and result.null_count and kind not in MAY_BE_EMPTY:
            raise BadCell(arrow.first_true(result.is_null()) or 0)
        return finished(self.layout, result, kind)

    def _cause(self, place: int, kind: str, error: BadCell) -> str:
        column = cells.values_of(self.values[place][error.row : error.row + 1])
        option = '`valueType="' if self.as_matrix else f'`types="{self.layout.label_at(place)}:'
        if (cell := column[0].as_py()) is None:
            return f'the cell is empty, which a matrix of {kind} cannot be; {option}f64"` reads it as NaN'
        as_text = f'{option}str"` reads text'
        if error.cause:
            cause = f"{shown(cell)} {error.cause.replace('{option}', option)}"
            return (
                cause if "decimal=" in cause else f"{cause}{', and' if ';' in error.cause else ';'} {as_text}"
            )
        if kind in INTEGERS and inference.likely_type(column, Style()) in NUMBERS and "," not in cell:
            return f'{shown(cell)} is not a value of {kind}; {option}f64"` reads floats'
        noun = "truth value" if kind == "bool" else kind.partition("[")[0] if is_temporal(kind) else "number"
        remedies = [as_text]
        if not any(digit in cell for digit in "123456789"):
            listed = ", ".join(map(shown, (*self.layout.source.options.missing_texts, cell)))
            spelled = f"[{listed}]" if self.layout.source.options.missing_texts else listed
            is_likelier = inference.is_placeholder(cell) or is_temporal(kind)
            remedies.insert(0 if is_likelier else 1, f"`missing={spelled}` reads it as empty")
        elif noun == "number" and inference.likely_type(column, Style()) in NUMBERS:
            return f"{shown(cell)} has another decimal mark than the rest of its column; {as_text}"
        if error.row == 0:
            remedies.append("`skip` and `header` say where the data starts")
        return f"{shown(cell)} is not a {noun}; {', '.join(remedies)}"
