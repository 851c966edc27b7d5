"""Values that are held as integers, with the dtype that gives those their meaning.

These classes do not derive from `Array` or `Number`, so that no rule mistakes the bits for the value.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fusile.dialects.array import Shape
from fusile.dialects.poly import ZERO, axis
from fusile.frontends.python import registry
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser
from fusile.frontends.shared.patterns import Arrival, Bindings, Pattern
from fusile.frontends.shared.values import Array, Number, Symbolic, Value
from fusile.operations import DType

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


@dataclass(frozen=True, eq=False)
class Encoded(Symbolic):
    bits: Array | Number
    dtype: DType

    varies_in_loops = True

    @property
    def python_type(self) -> type:
        return np.ndarray if isinstance(self.bits, Array) else self.dtype.type

    @property
    def is_scalar(self) -> bool:
        return not issubclass(self.python_type, np.ndarray)

    @property
    def description(self) -> str:
        if self.dtype.names is not None:
            return "a record" if self.is_scalar else "an array of records"
        return f"a {self.dtype}" if self.is_scalar else f"an array of dtype {self.dtype}"

    def apply(self, t: Tracer, use: str, *operands: Value) -> Value:
        """Run the rule "encoded <use>". It is found by name, since importing it here would be circular."""
        rule = registry.prelude_function(f"encoded {use}")
        assert isinstance(rule, registry.Rule)
        return rule.build(t, *operands)

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.bits)

    def kind(self, b: Builder) -> Hashable:
        kind: tuple[Any, ...] = type(self), self.python_type, self.dtype, self.dtype.type, self.bits.kind(b)
        return kind

    def cover(self, join: Generaliser, samples: Sequence[Self]) -> Pattern[Builder, Self]:
        bits: Any = [sample.bits for sample in samples]
        return _EncodedPattern(self, self.bits.cover(join, bits))


@dataclass
class _EncodedPattern(Pattern[Builder, Any]):
    model: Encoded
    bits: Pattern[Builder, Any]

    def bind(self, value: Encoded, bindings: Bindings[Builder]) -> bool:
        return self.bits.bind(value.bits, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Encoded:
        return replace(self.model, bits=self.bits.instantiate(arrival))


@dataclass(frozen=True, eq=False)
class Times(Encoded):
    """A `datetime64` or a `timedelta64`, or an array of them. The bits count the dtype's unit, in int64."""


@dataclass(frozen=True, eq=False)
class Packed(Encoded):
    """An array of records, one of its rows, or an array whose elements are not aligned, as a field may be.

    The bits have one more axis, the innermost, which runs through an element's bytes in *units*: integers as
    wide as the addresses allow.
    """

    bits: Array
    holder: type = np.ndarray  # or `np.recarray`; for a row, which is a view too, `np.void` or `np.record`

    @property
    def python_type(self) -> type:
        return self.holder

    @property
    def description(self) -> str:
        return super().description + ("" if self.dtype.names else " that is unaligned")

    @property
    def shape(self) -> Shape:
        return self.bits.shape[:-1]

    @property
    def ndim(self) -> int:
        return self.bits.ndim - 1

    @property
    def outline(self) -> Array:
        """The first unit of each element. It has the shape and the memory order."""
        return self.bits.viewed(self.bits.view.through(self.shape, [*map(axis, range(self.ndim)), ZERO]))


def first_encoded(*values: Value) -> Encoded | None:
    return next((each for each in values if isinstance(each, Encoded)), None)
