"""Strings. A scalar is a Python str. The cells of a matrix are int64 codes, equal where the strings are.

So whatever only moves or compares cells, such as indexing or `==`, is the same machine code as for numbers.
"""

import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError

Codes = NDArray[np.int64]

_LEADING_FLOAT = re.compile(
    r"\s*[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.ASCII | re.IGNORECASE
)
_LEADING_INTEGER = re.compile(r"\s*[-+]?\d+", re.ASCII)
_QUOTES_AS_IN_SQL = re.compile(r"''|'\s*,\s*'")  # doubled, or between the items of a list


class _Table(dict[str, int]):
    def __init__(self) -> None:
        self.texts: list[str] = []
        self.lock = threading.Lock()
        self.runs = 0

    def __missing__(self, text: str) -> int:
        self[text] = len(self.texts)
        self.texts.append(text)
        return self[text]

    def reset(self) -> None:
        self.clear()
        self.texts = []
        self.__missing__("")  # so that zeroing a cell empties it


_TABLE = _Table()
_TABLE.reset()


@contextmanager
def session() -> Iterator[None]:
    """Codes stay valid until the last script that is running ends."""
    with _TABLE.lock:
        _TABLE.runs += 1
    try:
        yield
    finally:
        with _TABLE.lock:
            _TABLE.runs -= 1
            if not _TABLE.runs:
                _TABLE.reset()


def encode(texts: Iterable[str], shape: Sequence[int] = (-1,)) -> Codes:
    with _TABLE.lock:
        return np.fromiter(map(_TABLE.__getitem__, texts), np.int64).reshape(shape)


def decode(codes: Codes) -> NDArray[np.object_]:
    return np.fromiter(_texts(codes), object, codes.size).reshape(codes.shape)


def _texts(codes: Codes) -> Iterator[str]:
    return map(_TABLE.texts.__getitem__, codes.ravel().tolist())


def ranks(codes: Codes) -> Codes:
    """Numbers from zero that are ordered as the strings are."""
    distinct, places = np.unique(codes, return_inverse=True)
    order = np.argsort(decode(distinct))
    return np.argsort(order)[places].reshape(codes.shape)


def _each_distinct(function: Callable[[str], Any], codes: Codes) -> tuple[list[Any], Codes]:
    distinct, places = np.unique(codes, return_inverse=True)
    return [function(text) for text in _texts(distinct)], places.reshape(codes.shape)


# Scalars


def of_number(number: Any) -> str:
    """A number's text, as `as.str` gives it."""
    if not isinstance(number, float | np.floating):
        return str(int(number))
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{float(number):f}"


class Spliced(str):
    """A string made by concatenation, with the `query` that was meant, in case it is used as SQL.

    `"x < " + 2.5e-9` reads "x < 0.000000", and `"s = '" + name + "'"` ends too soon if the name is O'Brien.
    """

    query: str

    @staticmethod
    def of(text: str, query: str) -> str:
        if text == query:
            return text
        spliced = Spliced(text)
        spliced.query = query
        return spliced


def as_query(text: str) -> str:
    return text.query if isinstance(text, Spliced) else text


def spliced_number(number: Any) -> str:
    text = of_number(number)
    is_inexact = isinstance(number, float | np.floating) and math.isfinite(number) and float(text) != number
    return Spliced.of(text, np.format_float_scientific(number)) if is_inexact else text


def spliced_string(before: str, text: str) -> str:
    """A string that is appended to `before`.

    Between the quotes of a query its apostrophes are doubled, unless it is a closing quote or SQL already.
    """
    has_apostrophe = text != "'" and "'" in _QUOTES_AS_IN_SQL.sub("", text)
    is_value = has_apostrophe and as_query(before).count("'") % 2
    return Spliced.of(text, text.replace("'", "''")) if is_value else text


def concatenation(first: str, second: str) -> str:
    if isinstance(first, Spliced) or isinstance(second, Spliced):
        return Spliced.of(first + second, as_query(first) + as_query(second))
    return first + second


def joined(*fields: Any, template: Sequence[str | None], query: Sequence[str | None] | None = None) -> str:
    """The template, with the next field in place of each None. `query` has its pieces `as_query`."""
    text, remaining = "", iter(fields)
    for piece, meant in zip(template, query or template):
        if piece is not None and meant is not None:
            piece = Spliced.of(piece, meant)
        elif isinstance(field := next(remaining), str):
            piece = spliced_string(text, field) if text else field
        else:
            piece = spliced_number(field)
        text = concatenation(text, piece)
    return text


def of_code(code: int) -> str:
    return _TABLE.texts[code]


def order_of(left: str, right: str) -> int:
    return (left > right) - (left < right)


def chosen(condition: bool, if_true: str, if_false: str) -> str:
    return if_true if condition else if_false


def with_case(text: str, *, upper: bool) -> str:
    data = text.encode(errors="surrogateescape")  # bytes change case in ASCII only
    return (data.upper() if upper else data.lower()).decode(errors="surrogateescape")


# Matrices


def encode_matrix(texts: NDArray[Any]) -> Codes:
    return encode(map(str, texts.ravel().tolist()), texts.shape)


def as_column(*texts: str) -> Codes:
    return encode(texts, (-1, 1))


def constants(target: Codes, *, texts: Sequence[str]) -> None:
    target[...] = encode(texts, target.shape)


def from_numbers(target: Codes, numbers: NDArray[Any]) -> None:
    target[...] = encode(map(of_number, numbers.ravel().tolist()), numbers.shape)


def to_numbers(target: NDArray[Any], codes: Codes, *, whole: bool = False) -> None:
    """Parses strings as numbers. Unless the `whole` string must be one, whatever follows it is ignored."""
    is_float = target.dtype.kind == "f"

    def leading_number(text: str) -> float:
        if whole and not _LEADING_INTEGER.fullmatch(text.rstrip()):
            if not _LEADING_FLOAT.fullmatch(text.rstrip() or "nan" * is_float):
                raise ScriptError(f'the string "{text}" is not a number')
            text = text.strip() or "nan" if is_float else f"{np.trunc(float(text)):.0f}"
        if not (found := (_LEADING_FLOAT if is_float else _LEADING_INTEGER).match(text)):
            raise ScriptError(f'the string "{text}" does not start with a number')
        if is_float:
            return float(found[0])
        if len(found[0]) > 100 or not -(2**63) <= int(found[0]) < 2**64:
            raise ScriptError(f'the number in the string "{text}" does not fit 64 bits')
        return int(found[0]) % 2**64

    numbers, places = _each_distinct(leading_number, codes)
    with np.errstate(all="ignore"):
        target[...] = np.array(numbers, np.float64 if is_float else np.uint64)[places]


def concatenate(target: Codes, left: Codes, right: Codes) -> None:
    target[...] = encode(map(str.__add__, _texts(left), _texts(right)), left.shape)


def orders_of(target: Codes, left: Codes, right: Codes) -> None:
    """Negative where the left string is the lesser, and positive where it is the greater."""
    first, second = ranks(np.stack([left, right]))
    target[...] = first - second


def rank(target: Codes, by_rank: Codes, codes: Codes) -> None:
    """Ranks the strings, and fills the column `by_rank` with the code that each rank stands for."""
    target[...] = ranks(codes)
    by_rank[target, 0] = codes


def with_cases(target: Codes, codes: Codes, *, upper: bool) -> None:
    texts, places = _each_distinct(lambda text: with_case(text, upper=upper), codes)
    target[...] = encode(texts)[places]
