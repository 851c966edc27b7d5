"""What is known of a file without reading its cells."""

from typing import NamedTuple

from fusile.library.frames.schema import Column, Schema, default_label


class Description(NamedTuple):
    rows: int | None  # None where only reading would tell
    columns: int
    types: tuple[str, ...]  # one for each column, or one for all
    labels: tuple[str, ...] | None = None
    nonzeros: int | None = None  # an estimate, for a sparse matrix

    def type_at(self, column: int) -> str:
        return self.types[column if len(self.types) > 1 else 0]

    def schema(self) -> Schema:
        return tuple(
            Column(self.labels[place] if self.labels else default_label(place), self.type_at(place))
            for place in range(self.columns)
        )


class Options(NamedTuple):
    """The keyword arguments of the read built-ins. None leaves the matter to the file."""

    value_type: str | None = None  # of a matrix
    types: tuple[tuple[str, str], ...] = ()  # of a frame's columns, by label
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None  # lines above the table
    footer: int | None = None  # rows below it
    encoding: str | None = None
    missing: str | None = None  # the text that stands for an empty cell


class Source(NamedTuple):
    path: str
    meta: Description | None
    options: Options
