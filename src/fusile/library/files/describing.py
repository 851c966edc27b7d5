"""Tells a file's types and labels from its `.meta`, its header or a sample, without reading all of it."""

import os

from fusile.library.files import formats, meta, values
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError
from fusile.library.frames.schema import Column, Schema, labels_of, suggestion

_MOST_COLUMNS = 1 << 20  # of a frame
_MOST_UNBACKED_COLUMNS = (
    1 << 14
)  # that a mere count may ask for: each costs time and memory, even with no rows


def stored(source: Source) -> Description:
    """What the header of any file but a CSV says. It must agree with the `.meta`."""
    found: Description = formats.module_of(source.path).describe(source)
    assert found.rows is not None
    meta.check_shape(source, found.rows, found.columns)
    return found


def matrix(source: Source) -> Description:
    """With one type, which is the `.meta`'s or else the file's."""
    path, described, _ = source
    if formats.extension_of(path) == formats.CSV:
        found = described or formats.module_of(path).describe_matrix(source)
    else:
        found = stored(source)
    types = (described or found).types or ("f64",)
    if "str" in types and len(set(types)) > 1 and source.options.value_type != "str":
        cause = 'this column is text, among numbers; use `readFrame`, or `valueType="str"`'
        raise FileError(path, cause, None, types.index("str") + 1)
    kind = "str" if "str" in types else values.common_type(types)
    is_parquet = formats.extension_of(path) == formats.PARQUET
    if (
        is_parquet
        and not described
        and kind[0] in "bsu"
        and kind != "str"
        and formats.module_of(path).has_nulls(source)
    ):
        kind = "f64"
    nonzeros = described.nonzeros if described and described.nonzeros is not None else found.nonzeros
    return Description(found.rows, found.columns, (kind,), None, nonzeros)


def frame(source: Source) -> Schema:
    path, described, options = source
    if formats.extension_of(path) == formats.CSV:
        found = described or formats.module_of(path).describe_frame(source)
    else:
        found = stored(source)
        if described:
            found = described._replace(labels=described.labels or found.labels)
    if not 0 < found.columns <= _MOST_COLUMNS:
        raise FileError(path, f"a frame cannot have {found.columns} columns")
    if not found.labels and found.columns > max(_MOST_UNBACKED_COLUMNS, size := os.path.getsize(path)):
        raise FileError(path, f"a file of {size} bytes cannot hold a frame of {found.columns} columns")
    schema, given = found.schema(), dict(options.types)
    for label in given.keys() - set(labels_of(schema)):
        raise FileError(
            path, f"`types` names `{label}`, which is no column{suggestion(label, labels_of(schema))}"
        )
    return tuple(Column(label, given.get(label, kind)) for label, kind in schema)
