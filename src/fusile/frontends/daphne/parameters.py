"""What a built-in's parameter accepts, and what the built-in then gets, by the parameter's annotation.

Beside the aliases here, an annotation may be a class of values or a union of them, `str` or `int` for a
constant, and any of these `| None` if the parameter is optional.
"""

import math
import types
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, Union, cast, get_args, get_origin

from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends.daphne import casts, cells
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Matrix, Scalar, Text, Value
from fusile.frontends.shared.builder import constant_of
from fusile.frontends.shared.facts import LARGEST_EXTENT
from fusile.library.daphne.value_types import F64, SI64, STR
from fusile.lowlevel.machines import host_architecture

Converter: TypeAlias = Callable[[ScriptBuilder, Value, str], Any]

_NOUNS: dict[Any, str] = {Scalar: "a number", Text: "a string", Matrix: "a matrix"}


def expect(b: ScriptBuilder, value: Value, role: str, *classes: type[Any]) -> Any:
    """The value, checked to be of one of the classes. `role` names it, as in "the step of `for`"."""
    if not isinstance(value, classes):
        wanted = " or ".join(_NOUNS.get(each, f"a {each.__name__.lower()}") for each in classes)
        raise b.error(f"{role} must be {wanted}, not {value.describe()}")
    return value


def as_numbers(b: ScriptBuilder, value: Value, role: str) -> Matrix:
    if not isinstance(value, Matrix) or value.type is STR:
        raise b.error(f"{role} must be a matrix of numbers, not {value.describe()}")
    return value


def as_floats(b: ScriptBuilder, value: Value, role: str) -> Matrix:
    matrix = as_numbers(b, value, role)
    return matrix if matrix.type.is_float else casts.to_type(b, matrix, F64)


def as_number(b: ScriptBuilder, value: Value, role: str) -> Scalar:
    """A value as a scalar. A 1x1 matrix will do."""
    single = isinstance(value, Matrix) and value.type is not STR
    number: Scalar = expect(b, casts.cast(b, value, "scalar", None) if single else value, role, Scalar)
    return number


def as_integer(b: ScriptBuilder, value: Value, role: str) -> Poly:
    return b.poly(as_si64(b, as_number(b, value, role)).value)


def as_si64(b: ScriptBuilder, numbers: casts.Numeric) -> casts.Numeric:
    """For positions and counts. NaN gives the least, which is out of every range; Arm would make it 0."""
    is_whole = isinstance(numbers, Scalar) and casts.integer_of(b, numbers) is not None
    if host_architecture() == "aarch64" and numbers.type.is_float and not is_whole:
        shape = numbers.shape if isinstance(numbers, Matrix) else None
        ordered = cells.value_of(cells.term(b, numbers).apply("fmax", -math.inf), shape, numbers.type)
        numbers = cast(casts.Numeric, ordered)
    return casts.to_type(b, numbers, SI64)


def as_count(b: ScriptBuilder, value: Value, role: str) -> Poly:
    count = as_integer(b, value, role)
    b.check(b.at_least(count, 0), f"{role} must not be negative, but is {{}}", count)
    b.check(b.at_least(Poly.of(LARGEST_EXTENT), count), f"{role} is too large: {{}}", count)
    return b.as_extent(count)


def as_flag(b: ScriptBuilder, value: Value, role: str) -> array.Scalar:
    return casts.truth(b, value, role)


def constant_flag(b: ScriptBuilder, flag: array.Scalar | None, name: str) -> bool | None:
    if flag is not None and constant_of(flag) is None:
        b.open_arguments.decide(flag)
        raise b.error(f"`{name}` must be known at compile time")
    return None if flag is None else bool(constant_of(flag))


def constant_integer(b: ScriptBuilder, value: Value, role: str) -> int:
    if (known := b.facts.specialise(as_integer(b, value, role))) is None:
        b.open_arguments.decide(value)
        raise b.error(f"{role} must be known at compile time")
    return known


def constant_string(b: ScriptBuilder, value: Value, role: str) -> str:
    text: Text = expect(b, value, role, Text)
    if text.constant is None:
        b.open_arguments.decide(text)
        raise b.error(f"{role} must be known at compile time")
    return text.constant


def note_strings(b: ScriptBuilder, literal: Matrix, texts: tuple[str, ...]) -> None:
    """Notes a literal's strings beside it and not in it, so that nothing derived from it inherits them."""
    b.notes[note_strings, literal] = texts


def noted_strings(b: ScriptBuilder, value: Value) -> tuple[str, ...] | None:
    texts: tuple[str, ...] | None = b.notes.get((note_strings, value))
    return texts


def constant_strings(b: ScriptBuilder, value: Value, role: str) -> tuple[str, ...]:
    """The constant strings of a value: one string, or a literal such as `["a", "b"]`."""
    if isinstance(value, Text):
        return (constant_string(b, value, role),)
    if (texts := noted_strings(b, value)) is None:
        raise b.error(f'{role} must be a constant string, or a literal of them such as ["a", "b"]')
    return texts


Strings: TypeAlias = Annotated[tuple[str, ...], constant_strings]
Numbers: TypeAlias = Annotated[Matrix, as_numbers]  # no strings
Floats: TypeAlias = Annotated[Matrix, as_floats]  # integers become f64
Integer: TypeAlias = Annotated[Poly, as_integer]
Count: TypeAlias = Annotated[Poly, as_count]
Flag: TypeAlias = Annotated[array.Scalar, as_flag]


def converter_of(annotation: Any) -> Converter:
    is_union = get_origin(annotation) in (Union, types.UnionType)
    choices = [
        each for each in (get_args(annotation) if is_union else [annotation]) if each is not type(None)
    ]
    if get_origin(choices[0]) is Annotated:
        converter: Converter = get_args(choices[0])[1]
        return converter
    if choices[0] in (int, str):
        return constant_integer if choices[0] is int else constant_string
    return lambda b, value, role: expect(b, value, role, *choices)
