"""The `.meta` file beside a data file: a JSON object with its size, value types and labels."""

import json
from typing import Any, NoReturn

from fusile.library.files.description import Conventions, Description, Source
from fusile.library.files.errors import FileError, reporting, shown
from fusile.library.files.values import COLUMN_TYPES, DTYPES, is_column_type

SUFFIX = ".meta"
_LARGEST_COUNT = 2**48


def camel_case(name: str) -> str:
    """A name as scripts and `.meta` files spell it: `dateOrder` for `date_order`."""
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))


def read(path: str) -> Description | None:
    """What the `.meta` beside this data file says, or None if there is none."""
    name = path + SUFFIX
    with reporting(name, "read"):
        try:
            with open(name, "rb") as file:
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None
    try:
        text = data.decode(json.detect_encoding(data))
        return _Fields(name, text, json.loads(text)).description()
    except json.JSONDecodeError as error:
        raise FileError(name, f"this is not JSON: {error.msg}", error.lineno, error.colno) from None
    except (ValueError, RecursionError):
        raise FileError(name, "this is not JSON text") from None


class _Fields:
    def __init__(self, name: str, text: str, fields: Any) -> None:
        self.name, self.text, self.fields = name, text, fields

    def fail(self, key: str, cause: str) -> NoReturn:
        before = self.text[: max(0, self.text.find(f'"{key}"'))]
        raise FileError(self.name, cause, before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)

    def count(self, key: str) -> int:
        if key not in self.fields:
            self.fail(key, f"`{key}` is missing")
        value = self.fields[key]
        if type(value) not in (int, float) or not 0 <= value <= _LARGEST_COUNT or value % 1:
            self.fail(key, f"`{key}` must be a count, not {json.dumps(value)[:40]}")
        return int(value)

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.fields.get(key, False), bool):
            self.fail(key, f"`{key}` must be true or false")
        return value

    def value_type(self, kind: Any, *, of_column: bool = False) -> str:
        if not isinstance(kind, str) or not (is_column_type(kind) if of_column else kind in DTYPES):
            known = ", ".join(COLUMN_TYPES if of_column else DTYPES)
            cause = "is missing" if kind is None else f"is {shown(str(kind))}"
            self.fail(str(kind), f"`valueType` {cause}; it must be one of {known}")
        return kind

    def description(self) -> Description:
        if not isinstance(self.fields, dict):
            self.fail("", "this must be a JSON object, with `numRows`, `numCols` and `valueType` or `schema`")
        rows, columns = self.count("numRows"), self.count("numCols")
        nonzeros = None if self.fields.get("numNonZeros", -1) == -1 else self.count("numNonZeros")
        shared, schema = self.fields.get("valueType"), self.fields.get("schema")
        conventions = Conventions(*(self.flag(camel_case(name)) for name in Conventions._fields))
        if schema is None:
            return Description(rows, columns, (self.value_type(shared),), None, nonzeros, conventions)
        if not isinstance(schema, list) or not all(isinstance(each, dict) for each in schema):
            self.fail("schema", "`schema` must be a list of objects, each with a `label` and a `valueType`")
        if len(schema) != columns:
            self.fail("schema", f"`schema` lists {len(schema)} columns, but `numCols` is {columns}")
        types = tuple(self.value_type(each.get("valueType") or shared, of_column=True) for each in schema)
        labels = tuple(each.get("label", f"col_{place}") for place, each in enumerate(schema))
        if not all(isinstance(label, str) and _is_text(label) for label in labels):
            self.fail("label", "each `label` must be a string")
        if len(set(labels)) < len(labels):
            self.fail("schema", "the labels of `schema` must all differ")
        return Description(rows, columns, types, labels, nonzeros, conventions)


def _is_text(label: str) -> bool:
    return not any("\ud800" <= each <= "\udfff" for each in label)


def text_of(description: Description) -> str:
    fields: dict[str, Any] = {"numRows": description.rows, "numCols": description.columns}
    if description.labels is None:
        fields["valueType"] = description.types[0]
    else:
        fields["schema"] = [{"label": label, "valueType": kind} for label, kind in description.schema()]
    if description.nonzeros is not None:
        fields["numNonZeros"] = description.nonzeros
    fields |= {camel_case(name): True for name, holds in description.conventions._asdict().items() if holds}
    return json.dumps(fields, separators=(",", ":"), sort_keys=True)


def check_shape(source: Source, rows: int, columns: int, line: int | None = None, where: str = "") -> None:
    path, meta = source.path, source.meta
    if meta and (meta.rows, meta.columns) != (rows, columns):
        claim = f"{path}{SUFFIX} says {meta.rows}x{meta.columns}"
        raise FileError(path, f"the file holds {rows}x{columns} cells{where}, but {claim}", line, line and 1)


def check_labels(source: Source, labels: tuple[str, ...], line: int | None = None) -> None:
    """A `.meta` may rename the file's columns, but one that lists them in another order is out of date."""
    path, meta = source.path, source.meta
    listed = meta.labels if meta and meta.labels else ()
    known = set(listed)
    for place, (found, expected) in enumerate(zip(labels, listed), 1):
        if found != expected and found in known:
            cause = f"this column is `{found}`, but {path}{SUFFIX} has `{expected}` here"
            raise FileError(path, cause, line, place)
