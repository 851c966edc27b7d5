"""Tells a file's types and labels from its `.meta`, its header or a sample, without reading all of it."""

import os
from collections.abc import Sequence

from fusile.library.files import formats, meta, values
from fusile.library.files.description import UNTYPED, Description, Source
from fusile.library.files.errors import FileError
from fusile.library.files.parts import Part
from fusile.library.frames.schema import (
    DATE,
    FLOATS,
    NUMBERS,
    Column,
    Schema,
    Timestamp,
    is_temporal,
    labels_of,
    suggestion,
)

_MOST_COLUMNS = 1 << 20  # of a frame
_MOST_UNBACKED_COLUMNS = 1 << 14  # that a mere count may ask for: each costs time, even with no rows


def stored(source: Source) -> Description:
    """What the header of any file but a CSV says. It must agree with the `.meta`."""
    found: Description = formats.module_of(source.path).describe(source)
    assert found.rows is not None
    meta.check_shape(source, found.rows, found.columns)
    return found


def matrix(source: Source) -> Description:
    """A file's description as a matrix. It has one type: the `.meta`'s, or else the file's."""
    path, described, format = source.path, source.meta, formats.format_of(source.path)
    if format == formats.CSV:
        found = described or formats.module_of(path).describe_matrix(source)
    else:
        found = stored(source)
    types = [values.cell_type(kind) for kind in (described or found).types] or ["f64"]
    if "str" in types and len(set(types)) > 1 and source.options.value_type != "str":
        place = types.index("str")
        held = "a date or time" if is_temporal((described or found).types[place]) else "text"
        cause = f'this column is {held}, among numbers; use `readFrame`, or `valueType="str"`'
        raise FileError(path, cause, None, place + 1)
    kind = "str" if "str" in types else values.common_type(types)
    may_need_nan = format == formats.PARQUET and not described and kind not in (*FLOATS, "str")
    if may_need_nan and formats.module_of(path).has_nulls(source):
        kind = "f64"
    nonzeros = described.nonzeros if described and described.nonzeros is not None else found.nonzeros
    return Description(found.rows, found.columns, (kind,), found.labels, nonzeros)


def stacked_matrix(sources: Sequence[Source]) -> Description:
    """The description of one matrix made of several files, one below the other."""
    first, *others = found = list(map(matrix, sources))
    if not others:
        return first
    for source, other in zip(sources[1:], others):
        if other.columns != first.columns:
            cause = f"the file has {other.columns} columns, but {sources[0].path} has {first.columns}"
            raise FileError(source.path, cause)
        if first.labels and other.labels and other.labels != first.labels:
            cause = f"the labels are not those of {sources[0].path}; `readFrame` matches columns by label"
            raise FileError(source.path, cause)
    types = {each.types[0] for each in found}
    return Description(
        None, first.columns, ("str" if types == {"str"} else values.common_type(types - {"str"}),)
    )


def _columns(source: Source) -> Schema:
    path, described = source.path, source.meta
    if formats.format_of(path) == formats.CSV:
        found = described or formats.module_of(path).describe_frame(source)
    else:
        found = stored(source)
        if described:
            found = described._replace(labels=described.labels or found.labels)
    if not 0 < found.columns <= _MOST_COLUMNS:
        raise FileError(path, f"a frame cannot have {found.columns} columns")
    if not found.labels and found.columns > max(_MOST_UNBACKED_COLUMNS, size := os.path.getsize(source.file)):
        raise FileError(path, f"a file of {size} bytes cannot hold a frame of {found.columns} columns")
    return found.schema()


def frame(parts: Sequence[Part], sources: Sequence[Source]) -> tuple[Schema, list[tuple[str, ...]]]:
    """The columns of all the files together, with their folders' keys; and the labels of each file."""
    first, given = sources[0].path, dict(sources[0].options.types)
    schemas = list(map(_columns, sources))
    types = dict(schemas[0])
    for source, schema in zip(sources[1:], schemas[1:]):
        for label in sorted(types.keys() ^ set(labels_of(schema))):
            has, lacks = (first, source.path) if label in types else (source.path, first)
            raise FileError(lacks, f"the file has no column `{label}`, but {has} has")
        for place, (label, kind) in enumerate(schema, 1):
            if (common := given.get(label) or _common_type(types[label], kind)) is None:
                cause = f"`{label}` is {kind} here, but {types[label]} in the files before"
                raise FileError(source.path, f'{cause}; `types="{label}:str"` reads text', None, place)
            types[label] = common
    for label in dict.fromkeys(label for part in parts for label in part.keys if label not in types):
        from fusile.library.files import datasets

        types[label] = datasets.key_column(parts, label).type
    for label in given.keys() - types.keys():
        raise FileError(first, f"`types` names `{label}`, which is no column{suggestion(label, list(types))}")
    columns = (Column(label, "f64" if kind == UNTYPED else kind) for label, kind in (types | given).items())
    return tuple(columns), list(map(labels_of, schemas))


def _common_type(first: str, second: str) -> str | None:
    kinds = {first, second} - {UNTYPED}
    if len(kinds) < 2:
        return next(iter(kinds), UNTYPED)
    if kinds <= {*NUMBERS}:
        return "ui64" if kinds == {"si64", "ui64"} else values.common_type(kinds)
    one, other = (Timestamp() if kind == DATE else Timestamp.named(kind) for kind in kinds)
    if one is None or other is None or bool(one.zone) != bool(other.zone):
        return None
    return str(Timestamp(one.nanoseconds or other.nanoseconds, one.zone if one.zone == other.zone else "UTC"))
