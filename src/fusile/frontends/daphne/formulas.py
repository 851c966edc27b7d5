"""Arrays with NumPy's operators, so that a built-in reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from fusile.dialects.array import Scalar as Item
from fusile.dialects.poly import Poly
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Scalar
from fusile.frontends.shared import elementwise, gathering, reductions, views
from fusile.frontends.shared.values import Array, Number, python_int
from fusile.operations import DType

Other: TypeAlias = "Term | Array | Poly | float"


def _operator(name: str) -> Callable[[Term, Other], Term]:
    return lambda term, other: term.apply(name, other)


@dataclass(frozen=True, eq=False)
class Term:
    """An array or a scalar. Types and broadcasting are NumPy's, and a polynomial is a Python int."""

    b: ScriptBuilder
    value: Array | Number

    @staticmethod
    def of(b: ScriptBuilder, number: Scalar) -> Term:
        return Term(b, Number(b.item(number)))

    @property
    def array(self) -> Array:
        return elementwise.as_array(self.b, self.value)

    @property
    def scalar(self) -> Item:
        return elementwise.scalar_of(self.b, self.value, self.value.dtype)

    def apply(self, ufunc: str, *others: Other) -> Term:
        return Term(self.b, elementwise.ufunc(self.b, ufunc, self.value, *map(_operand, others)))

    def astype(self, dtype: DType) -> Term:
        return Term(self.b, elementwise.cast(self.b, self.value, dtype))

    def choose(self, if_true: Other, if_false: Other) -> Term:
        return Term(self.b, elementwise.where(self.b, self.value, _operand(if_true), _operand(if_false)))

    def reduce(self, operation: str, axes: Iterable[int]) -> Term:
        """A reduction whose axes stay, with one element each."""
        return Term(self.b, reductions.reduce(self.b, operation, self.array, axes, keepdims=True))

    def total(self, operation: str) -> Term:
        """The reduction of all elements, as a scalar."""
        reduced = reductions.reduce(self.b, operation, self.array, range(self.array.ndim))
        return Term(self.b, views.load(self.b, reduced))

    def take(self, *key: Term | slice | int) -> Term:
        """Indexing by int64 arrays that are known to be in range."""
        parts = [part.array if isinstance(part, Term) else part for part in key]
        offsets = gathering.offsets_of(self.b, self.array, parts, trusted=True)
        return Term(self.b, gathering.gather(self.b, self.array, offsets))

    __add__ = _operator("add")
    __sub__ = _operator("subtract")
    __mul__ = _operator("multiply")
    __truediv__ = _operator("divide")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __and__ = _operator("logical_and")
    __or__ = _operator("logical_or")


def _operand(other: Other) -> Any:
    return other.value if isinstance(other, Term) else python_int(other) if isinstance(other, Poly) else other
