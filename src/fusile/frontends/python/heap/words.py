"""The commonest methods of strings, for which a call of Python's own would cost more than the work."""

from collections.abc import Callable
from typing import Any

from fusile.frontends.python.heap.sequences import private_list
from fusile.frontends.python.heap.texts import by_python, call_python
from fusile.frontends.python.heap.values import Character
from fusile.frontends.python.registry import helper, in_python
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Value
from fusile.runtime.heap import Tag

_ASCII, _TO_LOWER = 128, 32
_LONGEST_SEARCHED = 48  # beyond this, Python's own search is quicker


@helper
def _is_character(t: Tracer, text: Value) -> Value:
    return isinstance(text, Character)


@helper
def _recased(t: Tracer, value: Value, first: int, change: int) -> Value:
    text = t.heap.ref(value)
    return t.heap.made(text.of, "recased", text, first, change)


@helper
def _contains_by_python(t: Tracer, text: Value, part: Value) -> Value:
    return call_python(t, ("operator", "contains"), Tag.BOOL, text, part)


def _is_ascii(text: Any) -> bool:
    bits = 0
    for each in text:
        bits |= ord(each)
    return bits < _ASCII


def _is_space(point: Any) -> Any:
    if point < _ASCII:
        return 9 <= point <= 13 or 28 <= point <= 32
    return 0x2000 <= point <= 0x200A or point in (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


def _is_letter(point: Any) -> Any:
    return ord("a") <= point | _TO_LOWER <= ord("z")


def _is_digit(point: Any) -> Any:
    return ord("0") <= point <= ord("9")


def _holds_for_all(name: str, test: Callable[[Any], Any], text: Any) -> Any:
    holds = False
    for each in text:
        if ord(each) >= _ASCII:
            return by_python(name, text)
        if not (holds := test(ord(each))):
            break
    return holds


@in_python("quick str.isdigit")
def _isdigit(text: Any) -> Any:
    return _holds_for_all("isdigit", _is_digit, text)


@in_python("quick str.isalpha")
def _isalpha(text: Any) -> Any:
    return _holds_for_all("isalpha", _is_letter, text)


@in_python("quick str.isalnum")
def _isalnum(text: Any) -> Any:
    return _holds_for_all("isalnum", lambda point: _is_letter(point) or _is_digit(point), text)


@in_python("quick str.isspace")
def _isspace(text: Any) -> Any:
    return _holds_for_all("isspace", _is_space, text)


def _in_case(name: str, first: int, change: int, text: Any) -> Any:
    if not _is_ascii(text):
        return by_python(name, text)
    if _is_character(text):
        return chr(ord(text) + change) if first <= ord(text) < first + 26 else text
    return _recased(text, first, change)


@in_python("quick str.lower")
def _lower(text: Any) -> Any:
    return _in_case("lower", ord("A"), _TO_LOWER, text)


@in_python("quick str.upper")
def _upper(text: Any) -> Any:
    return _in_case("upper", ord("a"), -_TO_LOWER, text)


@in_python("quick str.startswith")
def _startswith(text: Any, start: Any) -> Any:
    return text[: len(start)] == start


@in_python("quick str.endswith")
def _endswith(text: Any, end: Any) -> Any:
    return text[max(len(text) - len(end), 0) :] == end


@in_python("quick str in")
def _contains(text: Any, part: Any) -> Any:
    size = 1 if _is_character(part) else len(part)
    if len(text) > _LONGEST_SEARCHED or size != 1:
        return _contains_by_python(text, part)
    point = ord(part if _is_character(part) else part[0])
    for each in text:  # noqa: SIM110
        if ord(each) == point:
            return True
    return False


def _stripped(text: Any, characters: Any, left: bool, right: bool) -> Any:
    def goes(position: int) -> Any:
        return _is_space(ord(text[position])) if characters is None else text[position] in characters

    start, end = 0, len(text)
    while left and start < end and goes(start):
        start += 1
    while right and start < end and goes(end - 1):
        end -= 1
    return text if end - start == len(text) else text[start:end]


@in_python("quick str.strip")
def _strip(text: Any, characters: Any = None) -> Any:
    return _stripped(text, characters, True, True)


@in_python("quick str.lstrip")
def _lstrip(text: Any, characters: Any = None) -> Any:
    return _stripped(text, characters, True, False)


@in_python("quick str.rstrip")
def _rstrip(text: Any, characters: Any = None) -> Any:
    return _stripped(text, characters, False, True)


@in_python("quick str.split")
def _split(text: Any, separator: Any = None) -> Any:
    if separator is not None and len(separator) != 1:
        return by_python("split", text, separator)
    parts, start = private_list(), 0
    for end in range(len(text) + 1):
        if end == len(text) or (
            _is_space(ord(text[end])) if separator is None else ord(text[end]) == ord(separator)
        ):
            if separator is not None or start < end:
                parts.append(text[start:end])
            start = end + 1
    return parts
