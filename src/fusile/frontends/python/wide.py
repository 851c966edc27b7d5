"""Python ints that outgrow a word on their way to a mask or a modulus, as in hashes and random generators.

    h = (h * PRIME + c) & MASK      the product is `Wide`: it is not computed until its use shows how
    h ^= h >> 33                    under a mask of 64 bits, `h` is `Unsigned`

Any other use needs the number in a word, and exits to Python where it does not fit.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fusile.dialects.array import Scalar, ScalarType
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import arithmetic
from fusile.frontends.python.objects import items_of
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.builder import Builder, literal
from fusile.frontends.shared.facts import CHECKED, SAFE, Bounds
from fusile.frontends.shared.joining import Generaliser
from fusile.frontends.shared.patterns import Arrival, Bindings, Parameter, Pattern
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Symbolic,
    Union,
    Value,
    is_sentinel,
    narrowed,
    python_int,
    settled,
)
from fusile.operations import FLOAT64, INT64, UINT64

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_ARITHMETIC = ("add", "subtract", "multiply")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_HALF = 31  # bits; a double gives a quotient of this many to within one


@dataclass(frozen=True, eq=False)
class Unsigned(Symbolic):
    """A Python int in `range(2**64)`."""

    bits: Scalar

    varies_in_loops = True

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.bits)

    def kind(self, b: Builder) -> Hashable:
        return Unsigned

    def cover(self, join: Generaliser, samples: Sequence[Unsigned]) -> Pattern[Builder, Unsigned]:
        return _UnsignedPattern(join.parameter(ScalarType.of(UINT64)))


@dataclass
class _UnsignedPattern(Pattern[Builder, Unsigned]):
    parameter: Parameter

    def bind(self, value: Unsigned, bindings: Bindings[Builder]) -> bool:
        bindings.operands[self.parameter] = value.bits
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Unsigned:
        return Unsigned(arrival.values[self.parameter])


@dataclass(frozen=True, eq=False)
class Wide(Symbolic):
    """An operation on Python ints whose result may not fit a word. It cannot pass a join."""

    b: Builder
    name: str
    left: Value
    right: Value

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.left, self.right)

    def settled(self) -> Value:
        return in_a_word(self.b, self)


KINDS = Unsigned, Wide


def in_a_word(b: Builder, value: Value) -> Value:
    if isinstance(value, Wide):
        left, right = in_a_word(b, value.left), in_a_word(b, value.right)
        return arithmetic.binary(b, value.name, left, right)
    if isinstance(value, Unsigned):
        b.exit_unless(b.test("less", value.bits, literal(CHECKED, UINT64)))
        return _small(b, value.bits, CHECKED)
    return value


def ready_to_join(value: Value) -> Value:
    """Narrow a `Wide` before a jump, so that its check is on the edge, where Python can still take over."""
    parts = items_of(value) or ()
    return (
        settled(value)
        if isinstance(value, Wide) or any(ready_to_join(each) is not each for each in parts)
        else value
    )


def as_stored(target: Value, value: Value) -> Value:
    fits = isinstance(value, Unsigned) and isinstance(target, Array) and target.dtype == UINT64
    return Number(narrowed(value, Unsigned).bits) if fits else value


def operate(t: Tracer, name: str, left: Value, right: Value, usual: Callable[..., Value]) -> Value:
    """A binary operator. `usual` takes the tracer, the name, and operands that fit a word."""

    def on(*pair: Value) -> Value:
        is_considered = any(isinstance(each, KINDS) for each in pair) or (
            t.frame.source.masks and not t.frame.is_prelude and any(isinstance(each, Number) for each in pair)
        )
        if is_considered and (result := _exactly(t, name, *pair)) is not None:
            return result
        is_rare = any(
            is_sentinel(each) and isinstance(given, Union) for each, given in zip(pair, (left, right))
        )
        if is_rare and all(map(_is_int, pair)) and name in ("add", "subtract", "multiply"):
            raise Raises
        are_sequences = all(items_of(each) is not None for each in pair)
        return t.each_type(lambda *words: usual(t, name, *words), *pair, deep=not are_sequences)

    return t.each_type(on, _unified(t, left), _unified(t, right), deep=False, exact=True)


def _unified(t: Tracer, value: Value) -> Value:
    """Make one `Unsigned` of a union of ints, such as a state and its seed. A `Wide` cannot pass a join."""
    kinds = value.alternatives.values() if isinstance(value, Union) else ()
    if (
        isinstance(value, Union)
        and all(map(_is_int, kinds))
        and any(isinstance(each, Unsigned) for each in kinds)
    ):
        return t.split(value, lambda each: Unsigned(_low_bits(t.b, _insisting_on_unsigned(t.b, each))))
    return value


def _insisting_on_unsigned(b: Builder, value: Value) -> Value:
    """Exit if the integer is negative, which a seed hardly ever is."""
    if isinstance(value, Number):
        b.exit_unless(b.at_least(views.as_index(b, value), 0))
    elif type(value) is int and not _is_unsigned(b, value):
        raise Raises
    return value


def _exactly(t: Tracer, name: str, left: Value, right: Value) -> Value:
    """The operation on integers that may exceed a word. None to use ordinary checked arithmetic."""
    b, pair = t.b, (left, right)
    if not all(map(_is_int, pair)):
        if (
            name in (*_ARITHMETIC, "divide")
            and any(isinstance(each, Unsigned) for each in pair)
            and any(map(_is_float, pair))
        ):
            return t.binary(
                name, *(_as_float(b, each) if isinstance(each, Unsigned) else each for each in pair)
            )
        return None
    if name == "left_shift" and type(right) is int and 0 <= right < 128:
        name, right, pair = "multiply", 1 << right, (left, 1 << right)
    if name == "remainder" and _is_power_of_two(right) and not _fits(b, left, right):
        name, right, pair = "bitwise_and", narrowed(right, int) - 1, (left, narrowed(right, int) - 1)
    if name in _ARITHMETIC:
        return None if _is_safe(b, name, left, right) else Wide(b, name, left, right)
    if _fits(b, *pair):
        return None
    if name in _BITWISE[1:] and any(isinstance(each, Unsigned) for each in pair):
        left, right = (_insisting_on_unsigned(b, each) if isinstance(each, Number) else each for each in pair)
    if name in _BITWISE:
        return _bitwise(b, name, left, right)
    if name == "remainder" and isinstance(left, Wide) and _fits(b, right) and _is_positive(b, right):
        return _remainder(t, left, views.as_index(b, right))
    return (
        _on_unsigned(t, name, left, right)
        if all(_is_unsigned(b, each) for each in pair) or name == "divide"
        else None
    )


def _is_int(value: Value) -> bool:
    return (
        type(value) is int
        or isinstance(value, KINDS)
        or (isinstance(value, Number) and value.python and value.dtype == INT64)
    )


def _is_float(value: Value) -> bool:
    return type(value) is float or (isinstance(value, Number) and value.python and value.dtype == FLOAT64)


def _is_power_of_two(value: Value) -> bool:
    return type(value) is int and 0 < value <= 2**64 and not value & (value - 1)


def _fits(b: Builder, *values: Value) -> bool:
    return all(isinstance(each, Number) or (type(each) is int and abs(each) < CHECKED * 2) for each in values)


def _is_positive(b: Builder, value: Value) -> bool:
    return b.facts.nonnegative(views.as_index(b, value) - 1)


def _is_unsigned(b: Builder, value: Value) -> bool:
    if isinstance(value, Number):
        return b.facts.nonnegative(views.as_index(b, value))
    return isinstance(value, Unsigned) or (type(value) is int and 0 <= value < 2**64)


def _is_safe(b: Builder, name: str, left: Value, right: Value) -> bool:
    if not _fits(b, left, right):
        return False
    x, y = views.as_index(b, left), views.as_index(b, right)
    return b.facts.magnitude(x * y if name == "multiply" else x + y if name == "add" else x - y) <= SAFE


def _low_bits(b: Builder, value: Value) -> Scalar:
    """The value modulo 2**64."""
    if isinstance(value, Wide):
        return b.apply(value.name, [_low_bits(b, value.left), _low_bits(b, value.right)], UINT64)
    if isinstance(value, Number):
        return b.convert(value.scalar, UINT64)
    return value.bits if isinstance(value, Unsigned) else literal(narrowed(value, int) % 2**64, UINT64)


def _largest(b: Builder, value: Value) -> int:
    """An upper bound on an unsigned value."""
    if isinstance(value, Number):
        return b.facts.magnitude(views.as_index(b, value))
    return value if type(value) is int else 2**64 - 1


def _small(b: Builder, bits: Scalar, largest: int) -> Value:
    """An int that is known to lie in `range(largest + 1)`."""
    if largest > 2 * CHECKED:
        return Unsigned(bits)
    word = b.apply("positive", [b.convert(bits, INT64)], INT64)
    return python_int(integers.bounded(b, word, Bounds(0, largest)))


def _bitwise(b: Builder, name: str, left: Value, right: Value) -> Value:
    limits = [_largest(b, each) for each in (left, right) if _is_unsigned(b, each)]
    if len(limits) < (1 if name == "bitwise_and" else 2):
        return Wide(b, name, left, right)
    bits = b.apply(name, [_low_bits(b, left), _low_bits(b, right)], UINT64)
    return _small(b, bits, min(limits) if name == "bitwise_and" else 2**64 - 1)


def _on_unsigned(t: Tracer, name: str, left: Value, right: Value) -> Value:
    b = t.b
    if name == "divide":  # only then is rounding the dividend all the rounding there is
        is_exact = isinstance(left, Unsigned) and _is_power_of_two(right)
        return (
            t.binary(name, _as_float(b, narrowed(left, Unsigned)), float(narrowed(right, int)))
            if is_exact
            else None
        )
    operands = [_low_bits(b, left), _low_bits(b, right)]
    if name in elementwise.COMPARISONS:
        return arithmetic.python_number(b, b.test(name, *operands))
    if name == "right_shift":
        return _small(
            b, b.apply(name, operands, UINT64), _largest(b, left) >> (right if type(right) is int else 0)
        )
    if name in ("remainder", "floor_divide"):
        b.exit_unless(b.test("not_equal", operands[1], literal(0, UINT64)))
        largest = (
            _largest(b, right)
            if name == "remainder"
            else _largest(b, left) // (right if type(right) is int else 1)
        )
        return _small(b, b.apply(name, operands, UINT64), largest)
    return None


def _as_float(b: Builder, value: Unsigned) -> Number:
    return Number(b.convert(value.bits, FLOAT64), python=True)


# Any modulus


def _remainder(t: Tracer, value: Wide, modulus: Poly) -> Value:
    """`value % modulus`, in one word if it fits, as is usual. Reducing by parts is several times slower."""
    b = t.b
    if (size := _size(b, value)) is None or b.facts.magnitude(modulus) > SAFE:
        return None

    def in_one_step() -> Value:
        word = b.poly(b.apply("positive", [b.convert(_low_bits(b, value), INT64)], INT64))
        return python_int(integers.remainder(b, word, modulus))

    fits = b.test("less", size, literal(SAFE, FLOAT64))
    return t.choose(fits, in_one_step, lambda: python_int(_reduced(b, value, modulus)))


def _size(b: Builder, value: Value) -> Scalar | None:
    """Roughly a bound on its magnitude. None if it has bitwise parts, or a very large constant."""
    if isinstance(value, Wide):
        left, right = _size(b, value.left), _size(b, value.right)
        if value.name in _BITWISE or left is None or right is None:
            return None
        return b.apply("multiply" if value.name == "multiply" else "add", [left, right], FLOAT64)
    if type(value) is int:
        return literal(abs(value), FLOAT64) if -(2**62) < value < 2**64 else None
    scalar = value.bits if isinstance(value, Unsigned) else narrowed(value, Number).scalar
    return b.apply("absolute", [b.convert(scalar, FLOAT64)], FLOAT64)


def _reduced(b: Builder, value: Value, modulus: Poly) -> Poly:
    if isinstance(value, Unsigned) or (type(value) is int and value > 0):
        rest = b.apply("remainder", [_low_bits(b, value), b.convert(modulus, UINT64)], UINT64)
        return _below(b, b.convert(rest, INT64), modulus)
    if not isinstance(value, Wide):
        return integers.remainder(b, views.as_index(b, value), modulus)
    x, y = _reduced(b, value.left, modulus), _reduced(b, value.right, modulus)
    if value.name != "multiply":
        return _wrapped(b, x + y if value.name == "add" else x - y, modulus)
    high, low = (
        b.poly(b.apply(*each, INT64))
        for each in (("right_shift", [y, Poly.of(_HALF)]), ("bitwise_and", [y, Poly.of(2**_HALF - 1)]))
    )
    upper = _short_product(b, _short_product(b, x, high, modulus), Poly.of(2**_HALF), modulus)
    return _wrapped(b, upper + _short_product(b, x, low, modulus), modulus)


def _short_product(b: Builder, value: Poly, factor: Poly, modulus: Poly) -> Poly:
    """`value * factor % modulus`, for a short factor. The words wrap, but their difference is small."""
    x, y, m = (b.convert(each, FLOAT64) for each in (value, factor, modulus))
    quotient = b.apply("divide", [b.apply("multiply", [x, y], FLOAT64), m], FLOAT64)
    products = [
        b.apply("multiply", pair, INT64) for pair in ((value, factor), (b.convert(quotient, INT64), modulus))
    ]
    return _wrapped(b, b.poly(b.apply("subtract", products, INT64)), modulus)


def _wrapped(b: Builder, value: Poly, modulus: Poly) -> Poly:
    """`value % modulus`, for a value in `range(-modulus, 2 * modulus)`."""
    raised = b.apply("where", [b.test("less", value, ZERO), value + modulus, value], INT64)
    return _below(
        b,
        b.apply("where", [b.test("less", raised, modulus), raised, b.poly(raised) - modulus], INT64),
        modulus,
    )


def _below(b: Builder, word: Scalar, modulus: Poly) -> Poly:
    bounds = Bounds(0, b.facts.magnitude(modulus), upper=[modulus - 1])
    return integers.bounded(b, b.apply("positive", [word], INT64), bounds)
