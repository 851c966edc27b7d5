"""Finds the object that a float is, where that is a NaN: `np.nan in items` asks for that very one.

Such a float has an *origin* beside its value: the object's address, or 0 if it is any other float.
The object lasts as long as the call, so an origin is a plain word. Arithmetic drops it.
"""

import math
from typing import Any

import numpy as np

from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.objects import EQUIVALENTS
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import Number, Value, is_nan
from fusile.operations import FLOAT64, INT64
from fusile.runtime import signature as sig


class Nans:
    def __init__(self, inputs: Inputs, *, are_followed: bool) -> None:
        self._inputs, self._b, self.are_followed = inputs, inputs.b, are_followed
        self._made_once: dict[int, Value] = {}
        self._slots: dict[int, int] = {}
        self._addresses: dict[int, Scalar] = {}

    def note_made_once(self, constant: Value) -> None:
        """Such as `float("nan")` outside any loop. If it needs an object, the call makes one on entry."""
        if self.are_followed and self._inputs.slot_with(constant) is None:
            self._made_once[id(constant)] = constant

    def slot_of(self, value: Value) -> int | None:
        """The slot of a float that is an object from the start."""
        inputs = self._inputs
        if self.are_followed and value is np.nan and inputs.slot_with(value) is None:
            return inputs.unguarded(sig.Named("numpy", "nan"))  # the prelude has given it
        if id(value) in self._made_once and id(value) not in self._slots:
            source = sig.Called(inputs.unguarded(sig.Named(EQUIVALENTS, "new_nan")))
            self._slots[id(value)] = inputs.guard(source, sig.Anything())
        is_float = is_nan(value) or (isinstance(value, Number) and value.dtype == FLOAT64)
        return self._slots.get(id(value), inputs.slot_with(value)) if is_float else None

    def may_have_origin(self, value: Value) -> bool:
        if isinstance(value, Number) and value.origin is not None:
            return True
        if not self.are_followed or self.slot_of(value) is None:
            return False
        hint: Any = self._b.hint(elementwise.number(self._b, value).scalar)
        return hint is None or math.isnan(hint)

    def origin_of(self, value: Value) -> Scalar | None:
        """None if it is no NaN of Python's. An input that is not one in this call is assumed never to be."""
        b = self._b
        if isinstance(value, Number) and value.origin is not None:
            return value.origin
        if not self.are_followed or (slot := self.slot_of(value)) is None:
            return None
        if not isinstance(value, Number):
            return self._address(slot)
        is_ordinary = b.test("equal", value.scalar, value.scalar)
        return (
            None
            if b.assume(is_ordinary)
            else b.apply("where", [is_ordinary, ZERO, self._address(slot)], INT64)
        )

    def is_known_nan(self, value: Value) -> bool:
        """Whether it is a NaN that is an object from the start. Of an input, that is assumed from now on."""
        if not self.are_followed or self.slot_of(value) is None:
            return False
        return not isinstance(value, Number) or self._b.assume(
            self._b.test("not_equal", value.scalar, value.scalar)
        )

    def has_origin(self, value: Value) -> Scalar:
        origin = self.origin_of(value)
        return FALSE if origin is None else self._b.test("not_equal", origin, ZERO)

    def is_one_nan(self, first: Value, second: Value) -> Scalar:
        origins = [self.origin_of(first), self.origin_of(second)]
        if origins[0] is None or origins[1] is None:
            return FALSE
        return self._b.both(self.has_origin(first), self._b.test("equal", origins[0], origins[1]))

    def _address(self, slot: int) -> Scalar:
        if slot not in self._addresses:
            self._addresses[slot] = self._inputs.address(slot)
        return self._addresses[slot]
