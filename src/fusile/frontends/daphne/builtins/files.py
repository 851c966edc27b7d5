"""Reading and writing files.

A file's types are learnt at compile time: from the script's own earlier writes, or else from the files that
its name may stand for. They are checked when it is read. Its rows are always a run-time value.
"""

import codecs
import fnmatch
import inspect
import os
import re
from typing import Any, NamedTuple

from xdsl.ir import Block

from fusile.dialects.poly import Poly
from fusile.frontends.daphne import storage
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.parameters import Flag, Strings, constant_flag, expect
from fusile.frontends.daphne.registry import F, builtin
from fusile.frontends.daphne.values import Handle, Matrix, Text, Value
from fusile.library.daphne.value_types import STR, ValueType
from fusile.library.files import formats, outlines, parts, values
from fusile.library.files.description import Description, Options
from fusile.library.files.outlines import Template
from fusile.library.frames.schema import Schema

_WIDEST = 4096  # columns of a matrix whose schema as a frame is kept


class _Write(NamedTuple):
    name: Template
    block: Block
    trip: int  # tells the innermost loop
    types: tuple[str, ...] | None  # a matrix's one, or those of a frame's columns
    schema: Schema | None  # as a frame
    sparsity: float | None  # if it was written as CSR
    has_header: bool


def _pattern(name: Template) -> str:
    return os.path.abspath(outlines.pattern(name))


def _example(name: Template) -> str:
    return os.path.abspath("".join("0" if piece is None else piece for piece in name))


def _earlier_writes(b: ScriptBuilder, name: Template) -> tuple[list[_Write], list[_Write]]:
    """The earlier writes whose name is spelled alike, and those whose name may merely turn out the same."""

    def covers(general: Template, special: Template) -> bool:
        return general == (None,) or fnmatch.fnmatchcase(_example(special), _pattern(general))

    writes: list[_Write] = b.notes.get(_Write, [])
    alike = [each for each in writes if _pattern(each.name) == _pattern(name)]
    if None not in name and alike and alike[-1].block.is_ancestor(b.block):  # it is sure to have run
        alike = alike[-1:]
    return alike, [each for each in writes if covers(each.name, name) or covers(name, each.name)]


def _written_parts(b: ScriptBuilder, name: Template) -> list[_Write]:
    """The earlier writes of files that the name takes in, as a pattern or as a folder."""
    pattern = os.path.abspath("".join("*" if piece is None else piece for piece in name)).replace("**/", "*")
    is_pattern = any(parts.has_wildcards(piece or "") for piece in name)
    return [
        each
        for each in b.notes.get(_Write, [])
        if fnmatch.fnmatchcase(_example(each.name), os.path.join(pattern, "*"))
        or (is_pattern and fnmatch.fnmatchcase(_example(each.name), pattern))
    ]


def _may_be_rewritten(b: ScriptBuilder) -> bool:
    """Whether a write that has not been seen yet could come before this read."""
    runs_again = b.ownership.trip_start > 0 or b.is_function
    return runs_again and any("write" in text for text in b.request.sources.texts.values())


def _type_named(b: ScriptBuilder, name: str) -> str:
    if name not in values.DTYPES:
        raise b.error(f"`{name}` is not a value type; there are {', '.join(values.DTYPES)}")
    return name


def _column_types(b: ScriptBuilder, listed: str) -> tuple[tuple[str, str], ...]:
    chosen = []
    for item in re.split(r",(?![^\[\]]*\]\s*(?:,|$))", listed):  # a timestamp's brackets may hold a comma
        if not (found := re.fullmatch(r"(?s)\s*(.*?)\s*:\s*(\w*(?:\[[^\[\]]*\])?)\s*", item)):
            raise b.error('`types` lists labels and value types, as in "zip:str, price:f64"')
        if not values.is_column_type(found[2]):
            raise b.error(f"`{found[2]}` is not a value type; there are {', '.join(values.COLUMN_TYPES)}")
        chosen.append((found[1], found[2]))
    return tuple(chosen)


def _csv_options(
    b: ScriptBuilder,
    *,
    delimiter: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    dateOrder: str | None = None,
    header: Flag | None = None,
    skip: int | None = None,
    footer: int | None = None,
    encoding: str | None = None,
    missing: Strings | None = None,
    escapeFormulas: Flag | None = None,
) -> Options:
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0' or delimiter == quote):
        raise b.error("`delimiter` must be one character, and not a quote or a line break")
    if quote not in (None, '"', "'", ""):
        raise b.error("`quote` must be a double quote, an apostrophe or empty")
    if decimal not in (None, ".", ","):
        raise b.error('`decimal` must be "." or ","')
    if dateOrder not in (None, "dmy", "mdy", "ymd"):
        raise b.error('`dateOrder` must be "dmy", "mdy" or "ymd"')
    if min(skip or 0, footer or 0) < 0:
        raise b.error("`skip` and `footer` must not be negative")
    try:
        "".encode(codecs.lookup("utf-8" if encoding is None else encoding).name)
    except (LookupError, ValueError):
        raise b.error(f"`{encoding}` is not a known encoding") from None
    return Options(
        delimiter=delimiter,
        quote=quote,
        decimal=decimal,
        date_order=dateOrder,
        header=constant_flag(b, header, "header"),
        skip=skip,
        footer=footer,
        encoding=encoding,
        missing=missing,
        escape_formulas=constant_flag(b, escapeFormulas, "escapeFormulas"),
    )


def _with_csv_options(read: F) -> F:
    """Gives a built-in the keywords of `_csv_options` in place of its `**csv`."""
    own, shared = ([*inspect.signature(each).parameters.values()] for each in (read, _csv_options))
    read.__signature__ = inspect.Signature(own[:-1] + shared[1:])  # type: ignore[attr-defined]
    return read


@builtin("readMatrix", mnemonic="read")
@_with_csv_options
def _read_matrix(b: ScriptBuilder, filename: Text, *, valueType: str | None = None, **csv: Any) -> Matrix:
    chosen = None if valueType is None else _type_named(b, valueType)
    options = _csv_options(b, **csv)._replace(value_type=chosen)
    b.open_arguments.decide(filename)
    name, columns = filename.template, None
    alike, possible = _earlier_writes(b, name)
    found = [] if alike else outlines.of_matrices(b.request.sources, name, options)
    written = _written_parts(b, name)
    types = {each.type for each in found} or {kind for each in alike or possible for kind in each.types or ()}
    types = set(map(values.cell_type, types.union(*(each.types or () for each in written))))
    if found and None not in name and not possible and not written and not _may_be_rewritten(b):
        columns = found[0].columns
    estimates = [each.sparsity for each in found] + [each.sparsity for each in alike]
    sparsity = max(each or 0.0 for each in estimates) if estimates and None not in estimates else None
    kind = chosen or ("str" if types == {"str"} else values.common_type(types - {"str"}))
    result = MatrixResult(ValueType.named(kind), columns=None if columns is None else Poly.of(columns))
    settings: dict[str, Any] = {"type": kind, "columns": columns, "options": tuple(options)}
    if (
        result.type is not STR
        and sparsity is not None
        and storage.wants_csr(b, sparsity, None, result.columns)
    ):
        shape = None, result.columns
        return storage.from_routine(
            b, "files.reading.sparse_matrix", [filename], result.type, shape, sparsity, **settings
        )
    matrix = b.host("files.reading.dense_matrix", [result], filename, **settings)[0]
    return Matrix(matrix.array, matrix.type, sparsity=None if matrix.type is STR else sparsity)


@builtin("readFrame", mnemonic="read")
@_with_csv_options
def _read_frame(b: ScriptBuilder, filename: Text, *, types: str | None = None, **csv: Any) -> Value:
    from fusile.frontends.daphne import frames

    b.open_arguments.decide(filename)
    chosen = _column_types(b, types) if types else ()
    options = _csv_options(b, **csv)._replace(types=chosen)
    alike, possible = _earlier_writes(b, filename.template)
    schemas = {None if chosen else write.schema for write in alike or possible}
    for write in _written_parts(b, filename.template):  # a folder such as year=2024 adds a column
        schemas.add(None if chosen or "=" in os.path.dirname(_example(write.name)) else write.schema)
    if not alike:
        schemas.update(outlines.of_frames(b.request.sources, filename.template, options))
    is_fresh = any(write.trip == b.ownership.trip_start for write in alike)
    if filename.constant is not None and _may_be_rewritten(b) and not is_fresh:
        schemas.add(None)
    schema = schemas.pop() if len(schemas) == 1 else None
    expected = None if schema is None else [(label, kind) for label, kind in schema]
    (held,) = b.host("files.reading.frame", [Handle], filename, schema=expected, options=tuple(options))
    path = filename.constant or ""
    declared = path.endswith(".csv") and not any(options)  # as DAPHNE would read it
    if declared and alike:
        declared = not any(write.has_header for write in alike)
    elif declared:
        declared = b.request.sources.probe(outlines.suits_daphne, path)
    return frames.from_file(b, held.value, schema, declared=declared)


@builtin("write", "writeMatrix", "writeFrame", results=0, mnemonic="write")
def _write(
    b: ScriptBuilder,
    arg: Value,
    filename: Text,
    *,
    header: Flag | None = None,
    escapeFormulas: Flag | None = None,
) -> None:
    with_header, sparsity = bool(constant_flag(b, header, "header")), None
    escaping = {"escape_formulas": True} if constant_flag(b, escapeFormulas, "escapeFormulas") else {}
    if isinstance(arg, Matrix):
        if with_header:
            raise b.error("a matrix has no labels for a `header`; write `as.frame` of it")
        is_market = formats.extension_of("name" + (filename.template[-1] or "")) == formats.MARKET
        if b.is_sparse(arg) or (is_market and storage.wants_csr(b, arg.sparsity, *arg.shape)):
            sparsity = arg.sparsity
        cells = arg if sparsity is None else storage.as_csr(b, arg)
        b.host("files.writing.matrix", [], cells, filename, keeps=False, type=_stored_type(arg), **escaping)
        types: tuple[str, ...] | None = (_stored_type(arg),)
        if any("readFrame" in text for text in b.request.sources.texts.values()):
            b.open_arguments.decide(arg.columns)
        count = arg.columns.constant or 0
        schema = Description(None, count, (_stored_type(arg),)).schema() if 0 < count <= _WIDEST else None
    else:
        from fusile.frontends.daphne.frames import Frame

        frame: Frame = expect(b, arg, "`arg` of `write`", Matrix, Frame)
        b.host("files.writing.frame", [], frame.handle, filename, header=with_header, **escaping)
        types, schema = frame.known.types, frame.schema
    write = _Write(filename.template, b.block, b.ownership.trip_start, types, schema, sparsity, with_header)
    b.notes.setdefault(_Write, []).append(write)


def _stored_type(matrix: Matrix) -> str:
    return str(ValueType.of(matrix.type.dtype) if matrix.type is not STR else STR)
