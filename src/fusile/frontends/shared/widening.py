"""Numbers as Numba has them: conversions wrap, and a variable has the one type that covers all its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import Builder, literal
from fusile.frontends.shared.patterns import Arrival, Bindings, Parameter, Pattern
from fusile.frontends.shared.values import Number, Raises, Union, Value, is_number
from fusile.library.numba import numbers
from fusile.operations import BOOL, COMPLEX128, FLOAT64, INT64, DType

AS_PYTHONS = BOOL, FLOAT64, COMPLEX128  # scalars of these dtypes are Python numbers, not NumPy's


def dtype_of(value: Value) -> DType:
    return numbers.dtype_of(value) or elementwise.dtype_of(value)


def common_dtype(values: Sequence[Value]) -> DType | None:
    """The dtype that covers all the values. None unless they are numbers, or unions of numbers."""
    found = [each for value in values for each in alternatives_of(value).values()]
    return np.result_type(*map(dtype_of, found)) if all(map(is_number, found)) else None


def alternatives_of(value: Value) -> dict[int, Value]:
    return value.alternatives if isinstance(value, Union) else {0: value}


def converted(b: Builder, value: Value, dtype: DType) -> Scalar:
    if isinstance(value, Union):
        (_, last), *others = value.alternatives.items()
        chosen = converted(b, last, dtype)
        for tag, each in others:
            if (scalar := converted(b, each, dtype)) != chosen:
                chosen = b.apply("where", [b.test("equal", value.tag, Poly.of(tag)), scalar, chosen], dtype)
        return chosen
    source = dtype_of(value)
    if source.kind == "c" and dtype.kind in "iuf":
        raise Raises
    if not isinstance(value, Number):
        return literal(numbers.cast(dtype.type, value), dtype)
    narrows_a_float = source.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 8
    return b.convert(b.convert(value.scalar, INT64) if narrows_a_float else value.scalar, dtype)


@dataclass
class Widened(Pattern[Builder, Value]):
    parameter: Parameter
    dtype: DType

    def bind(self, value: Value, bindings: Bindings[Builder]) -> bool:
        if (own := common_dtype([value])) is None or np.result_type(own, self.dtype) != self.dtype:
            return False
        bindings.operands[self.parameter] = converted(bindings.b, value, self.dtype)
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Value:
        return Number(arrival.values[self.parameter], python=self.dtype in AS_PYTHONS)
