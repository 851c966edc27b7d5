"""What is known of a file without reading its cells."""

import os
import re
from typing import NamedTuple

from fusile.library.frames.schema import Column, Schema, default_label

UNTYPED = "untyped"  # in place of the type of a column that has no value


class Conventions(NamedTuple):
    """What a `.meta` says of its CSV file, beyond DAPHNE's form."""

    header: bool = False
    null_text: bool = False  # an empty cell of text is NULL, and only `""` is the empty string
    escape_formulas: bool = False


class Description(NamedTuple):
    rows: int | None  # None where only reading would tell
    columns: int
    types: tuple[str, ...]  # one for each column, or one for all
    labels: tuple[str, ...] | None = None
    nonzeros: int | None = None  # an estimate, for a sparse matrix
    conventions: Conventions = Conventions()

    def type_at(self, column: int) -> str:
        return self.types[column if len(self.types) > 1 else 0]

    def schema(self) -> Schema:
        return tuple(
            Column(self.labels[place] if self.labels else default_label(place), self.type_at(place))
            for place in range(self.columns)
        )


class Options(NamedTuple):
    """The keyword arguments of the read built-ins. None leaves the matter to the file.

    IR text holds them by position, so a new one goes last.
    """

    value_type: str | None = None  # of a matrix
    types: tuple[tuple[str, str], ...] = ()  # of a frame's columns, by label
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None  # lines above the table
    footer: int | None = None  # rows below it
    encoding: str | None = None
    missing: str | tuple[str, ...] | None = None
    quote: str | None = None
    date_order: str | None = None
    escape_formulas: bool | None = None

    @property
    def missing_texts(self) -> tuple[str, ...]:
        """The texts that stand for an empty cell."""
        return (self.missing,) if isinstance(self.missing, str) else tuple(self.missing or ())

    @property
    def missing_numbers(self) -> list[float]:
        """The missing texts as numbers, so that -999 also matches -999.0.

        One with a mark before three digits is left out, since that may separate thousands.
        """
        texts = (text for text in self.missing_texts if re.fullmatch(r"-?\d+([.,](?!\d{3}$)\d+)?", text))
        return [float(text.replace(",", ".")) for text in texts]


class Source(NamedTuple):
    path: str  # as messages have it
    meta: Description | None
    options: Options
    location: os.PathLike[str] | None = None  # if the bytes are elsewhere, as in an unpacked copy

    @property
    def file(self) -> str:
        """Where the bytes are."""
        return os.fspath(self.location or self.path)

    @property
    def conventions(self) -> Conventions:
        return self.meta.conventions if self.meta else Conventions()

    @property
    def escapes_formulas(self) -> bool:
        chosen = self.options.escape_formulas
        return self.conventions.escape_formulas if chosen is None else chosen

    def is_declared(self, label: str) -> bool:
        """Whether the column's type was given, rather than inferred."""
        return self.meta is not None or label in dict(self.options.types)
