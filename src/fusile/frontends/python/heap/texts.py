"""Strings and bytes as data. Their rarer methods are Python's own, called from machine code."""

import builtins
from collections.abc import Callable
from typing import Any

from fusile.dialects.array import Scalar
from fusile.dialects.poly import ONE, Poly
from fusile.frontends.python import arithmetic, operators, registry
from fusile.frontends.python.heap.kinds import Kind
from fusile.frontends.python.heap.sequences import is_inside, position_in
from fusile.frontends.python.heap.values import LAST_CHARACTER, Character, Ref, class_of, family_of
from fusile.frontends.python.objects import Iteration, ListValue
from fusile.frontends.python.registry import helper, in_python, method, rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import integers, views
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.elementwise import COMPARISONS
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Raises, Unsupported, Value, is_number, python_int
from fusile.operations import INT64
from fusile.runtime.heap import Tag

_MOST_COMPARED = 32  # characters of a constant, one by one
_LONGEST_FOLDED = 200
_GIVING_TEXT = "lower upper strip lstrip rstrip replace title capitalize swapcase zfill ljust rjust center"
_GIVING_TEXT += " removeprefix removesuffix casefold format expandtabs"
_GIVING_BOOL = "startswith endswith isdigit isalpha isalnum isspace isupper islower isnumeric isdecimal"
_GIVING_INT = "find rfind index rindex count"
_GIVING_LIST = "split rsplit splitlines"


def _point(t: Tracer, value: Value) -> Poly | None:
    """The code point of a string that is known to be one character, or else None."""
    if type(value) is str and len(value) == 1:
        t.heap.note_text(value)
        return Poly.of(ord(value))
    return value.point if isinstance(value, Character) else None


def _item(t: Tracer, text: Ref, position: Poly) -> Value:
    is_string = text.of.tag == Tag.STR
    point = t.heap.count("character", text, position, most=LAST_CHARACTER if is_string else 255)
    return Character(point) if is_string else python_int(point)


@method("text", "[]")
def _get(t: Tracer, value: Value, key: Value) -> Value:
    h, text = t.heap, t.heap.ref(value)
    if isinstance(key, slice):
        start, step, count = views.slice_of(t.b, key, h.length(text))
        return h.made(text.of, "text_part", text, start, count, step)
    position = position_in(t, text, key)
    message = "string index out of range" if text.of.tag == Tag.STR else "index out of range"
    t.b.require(is_inside(t, position, h.length(text)), IndexError, message)
    return _item(t, text, position)


@method("text", "iter")
def _iterate(t: Tracer, value: Value) -> Iteration:
    if isinstance(value, Character):
        return Iteration(ONE, lambda position: value, recipe=("iter", value))
    text = t.heap.ref(value)
    return Iteration(t.heap.length(text), lambda position: _item(t, text, position), recipe=("iter", text))


def _comparison(name: str) -> Callable[..., Value]:
    def build(t: Tracer, left: Value, right: Value) -> Value:
        first, second = _point(t, left), _point(t, right)
        if class_of(left) is not class_of(right):
            raise Raises
        if first is None or second is None:
            first, second = t.heap.count("order", t.heap.ref(left), t.heap.ref(right), most=2), ONE
        return arithmetic.python_number(t.b, t.b.test(name, first, second))

    return build


for _name in COMPARISONS:
    method("text", _name)(_comparison(_name))


@method("text", "add")
def _add(t: Tracer, left: Value, right: Value) -> Value:
    if class_of(left) is not class_of(right):
        raise Raises
    first = t.heap.ref(left)
    return t.heap.made(first.of, "concatenate", first, t.heap.ref(right))


@method("text", "in")
def _contains(t: Tracer, text: Value, part: Value) -> Value:
    def of_one(each: Value) -> Value:
        point = _point(t, each)
        if class_of(text) is class_of(each) is str and (
            point is None or type(text) is not str or len(text) > _MOST_COMPARED
        ):
            return t.call(t.rule("quick str in"), _as_data(t, text), _as_data(t, each))
        if point is None or type(text) is not str:
            return call_python(t, ("operator", "contains"), Tag.BOOL, text, each)
        t.heap.note_text(text)
        found: Scalar = FALSE
        for character in text:
            found = t.b.test("logical_or", found, t.b.test("equal", point, Poly.of(ord(character))))
        return arithmetic.python_number(t.b, found)

    return t.split_outermost(of_one, part)


@in_python("text", ".join", collects=True)
def _join(separator: Any, items: Any, /) -> Any:
    result, is_first = separator[:0], True
    for item in items:
        result, is_first = result + item if is_first or not separator else result + separator + item, False
    return result


@rule("builtins.ord", splits=1)
def _ord(t: Tracer, value: Value, /) -> Value:
    if (point := _point(t, value)) is not None:
        return python_int(point)
    if family_of(value) != "text":
        raise Raises
    text = t.heap.ref(value)
    t.b.exit_unless(t.b.test("equal", t.heap.length(text), ONE))
    return python_int(t.heap.count("character", text, 0, most=LAST_CHARACTER))


@rule("builtins.chr")
def _chr(t: Tracer, value: Value, /) -> Value:
    if type(value) is int:
        return operators.fold(chr, value)
    point = views.as_index(t.b, value)
    t.b.exit_unless(is_inside(t, point, Poly.of(LAST_CHARACTER + 1)))
    return Character(integers.bounded(t.b, t.b.apply("positive", [point], INT64), Bounds(0, LAST_CHARACTER)))


def _is_immutable(value: Value) -> bool:
    if isinstance(value, tuple):
        return type(value) is tuple and all(map(_is_immutable, value))
    return value is None or is_number(value) or family_of(value) == "text"


def call_python(
    t: Tracer,
    function: tuple[str, str],
    result: Tag | Kind,
    *arguments: Value,
    raises: type[Exception] | None = None,
) -> Value:
    def of_types(*given: Value) -> Value:
        if not all(map(_is_immutable, given)):
            wrong = next(each for each in given if not _is_immutable(each))
            raise Unsupported(f"making text of {operators.describe(wrong)} is not compiled")
        holds = t.heap.knowledge.holding(result if isinstance(result, Kind) else Kind(result))
        return t.heap.in_python(function, holds, *given, raises=raises)

    return t.each_type(of_types, *arguments)


def _as_data(t: Tracer, text: Value) -> Value:
    """The string on the heap, even if it is a constant, so that a loop over it is not unrolled."""
    return text if isinstance(text, Character) else t.heap.ref(text)


def _own_tag(text: Value) -> Tag:
    return Tag.BYTES if class_of(text) is bytes else Tag.STR


def _method(name: str) -> None:
    @method("text", f".{name}")
    def build(t: Tracer, text: Value, /, *arguments: Value) -> Value:
        kind = class_of(text)
        if (
            isinstance(text, str | bytes)
            and len(text) <= _LONGEST_FOLDED
            and operators.is_constant(arguments)
        ):
            if name in _GIVING_LIST.split():
                t.heap.note_text(text)
            found: Any = operators.fold(getattr(text, name), *arguments)
            return ListValue(tuple(found)) if isinstance(found, list) else found
        own = registry.find(f"quick str.{name}")
        if (
            own is not None
            and kind is str
            and len(arguments) <= 1
            and all(class_of(each) is str for each in arguments)
        ):
            return t.call(own, *(_as_data(t, each) for each in (text, *arguments)))
        return _by_python(t, name, text, *arguments)


def _by_python(t: Tracer, name: str, text: Value, /, *arguments: Value) -> Value:
    kind = class_of(text)
    assert kind is not None
    result = next(each for names, each in _RESULTS.items() if name in names.split())
    return call_python(t, ("builtins", f"{kind.__name__}.{name}"), result(t, text), text, *arguments)


by_python = helper(_by_python)


def _list_of_texts(t: Tracer, text: Value) -> Kind:
    kind = t.heap.knowledge.at(t.site(), Tag.LIST)
    t.heap.knowledge.add(kind.parts[0], Kind(_own_tag(text)))
    return kind


_RESULTS: dict[str, Callable[[Tracer, Value], Tag | Kind]] = {
    _GIVING_TEXT: lambda t, text: _own_tag(text),
    _GIVING_BOOL: lambda t, text: Tag.BOOL,
    _GIVING_INT: lambda t, text: Tag.INT,
    _GIVING_LIST: _list_of_texts,
    "encode": lambda t, text: Tag.BYTES,
    "decode": lambda t, text: Tag.STR,
}
for _name in " ".join(_RESULTS).split():
    _method(_name)


@method("text", "multiply")
def _multiply(t: Tracer, left: Value, right: Value) -> Value:
    text, times = (left, right) if family_of(left) else (right, left)
    once = t.heap.ref(text)
    return t.heap.made(once.of, "repeat_text", once, views.as_index(t.b, times))


@method("text", "remainder")
def _interpolate(t: Tracer, left: Value, right: Value) -> Value:
    return call_python(t, ("operator", "mod"), _own_tag(left), left, right)


def _making_text(name: str) -> None:
    @rule(f"builtins.{name}", splits=2)
    def build(t: Tracer, /, *arguments: Value) -> Value:
        if name == "str" and len(arguments) == 1 and class_of(arguments[0]) is str:
            return arguments[0]
        if operators.is_constant(arguments):
            return operators.fold(getattr(builtins, name), *arguments)
        return call_python(t, ("builtins", name), Tag.STR, *arguments)


for _name in ("str", "repr", "ascii", "format", "bin", "hex", "oct"):
    _making_text(_name)


@method("text", "int")
def _int(t: Tracer, text: Value, *base: Value) -> Value:
    def in_general() -> Value:
        return call_python(t, ("builtins", "int"), Tag.INT, text, *base, raises=None if base else ValueError)

    if not isinstance(text, Character) or base:
        return in_general()
    digit = text.point - ord("0")
    return t.choose(is_inside(t, digit, Poly.of(10)), lambda: python_int(digit), in_general)


@method("text", "float")
def _float(t: Tracer, text: Value) -> Value:
    return call_python(t, ("builtins", "float"), Tag.FLOAT, text, raises=ValueError)
