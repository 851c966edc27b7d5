"""What the front end knows of a DaphneDSL value. Values are immutable, and compare by identity."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from xdsl.ir import SSAValue

from fusile.dialects.array import Scalar as Item
from fusile.dialects.array import Shape, View
from fusile.dialects.poly import Poly
from fusile.frontends.shared.builder import constant_of
from fusile.frontends.shared.values import Array
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import SI64, SIZE, STR, UI64, ValueType

if TYPE_CHECKING:
    from fusile.frontends.daphne.building import ScriptBuilder

WORDS = (SIZE, SI64, UI64)


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number. One of `WORDS` is a polynomial with the same bits: see `ScriptBuilder.item`."""

    value: Item
    type: ValueType

    @property
    def constant(self) -> Any:
        """The value as a NumPy scalar if it is a constant, or None."""
        known = constant_of(self.value)
        return None if known is None else known.astype(self.type.dtype)

    def describe(self) -> str:
        return str(self.type)


@dataclass(frozen=True, eq=False)
class Handle:
    """A Python object at run time. Scripts see none directly."""

    value: SSAValue

    def describe(self) -> str:
        return "object"


@dataclass(frozen=True, eq=False)
class Text:
    """A str scalar: its pieces joined, numbers as by `as.str`. So a message needs no Python object."""

    pieces: tuple[str | Scalar | Handle, ...]
    type = STR

    @staticmethod
    def of(piece: str | Handle) -> Text:
        return Text((piece,))

    @property
    def constant(self) -> str | None:
        first, *others = self.pieces
        return first if isinstance(first, str) and not others else None

    @property
    def template(self) -> tuple[str | None, ...]:
        """The constant pieces, with None for each of the `fields`."""
        return tuple(piece if isinstance(piece, str) else None for piece in self.pieces)

    @property
    def query_template(self) -> tuple[str | None, ...]:
        """The `template`, with its pieces as a query would take them: see `strings.Spliced`."""
        return tuple(piece and strings.as_query(piece) for piece in self.template)

    @property
    def fields(self) -> list[Scalar | Handle]:
        return [piece for piece in self.pieces if not isinstance(piece, str)]

    def describe(self) -> str:
        return "str"


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix. Its array has two axes and `type.dtype`, and may be any view whose cells share no memory."""

    array: Array
    type: ValueType
    sparsity: float | None = None  # the estimated fraction of non-zeros
    symmetric: bool = False  # known to be
    nonnegative: bool = False  # known to have no cell below zero
    cell: Item | None = None  # the value of a 1x1 matrix, where no load is needed for it

    @property
    def view(self) -> View:
        return self.array.view

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def rows(self) -> Poly:
        return self.shape[0]

    @property
    def columns(self) -> Poly:
        return self.shape[1]

    def describe(self) -> str:
        return f"matrix<{self.type}>"


class Range(NamedTuple):
    """The selector `low:high`, as written."""

    low: Value | None
    high: Value | None


Selector: TypeAlias = "Value | Range | None"


class Compound(abc.ABC):
    """A value made of other values: a list or a frame.

    Branches, loops and calls merge and pass the parts. A hook that gives `NotImplemented` is a type error.
    """

    @abc.abstractmethod
    def describe(self) -> str:
        """The type, for messages."""

    @abc.abstractmethod
    def kind(self) -> Hashable:
        """All that is static. Values of one kind have parts of the same types."""

    @abc.abstractmethod
    def parts(self) -> Sequence[Value]:
        """All that is dynamic. Every matrix that the value refers to must be here."""

    @abc.abstractmethod
    def with_parts(self, parts: Sequence[Value]) -> Self: ...

    def widened(self, b: ScriptBuilder, other: Compound) -> Compound | None:
        """This value in a kind that `other.widened(b, self)` has too, for a merge of different kinds."""
        return None

    @abc.abstractmethod
    def exported(self, b: ScriptBuilder) -> SSAValue:
        """The object that Python gets back."""

    def call(self, b: ScriptBuilder, name: str, arguments: Sequence[Value]) -> Any:
        """Calls a built-in whose first argument this is. Keywords are already in their places."""
        return NotImplemented

    def index(self, b: ScriptBuilder, rows: Selector, columns: Selector) -> Any:
        return NotImplemented

    def filter(self, b: ScriptBuilder, rows: Value | None, columns: Value | None) -> Any:
        return NotImplemented

    def cast(self, b: ScriptBuilder, data_type: str | None, value_type: ValueType | None) -> Any:
        """Casts this value. `data_type` is "scalar", "matrix" or "frame"."""
        return NotImplemented

    def binary(self, b: ScriptBuilder, operator: str, other: Value, reflected: bool = False) -> Any:
        """Applies a binary operator. If `reflected`, this value is the right operand."""
        return NotImplemented


Value: TypeAlias = Scalar | Text | Matrix | Compound | Handle


def leaves(value: Value) -> list[Scalar | Text | Matrix | Handle]:
    return (
        [leaf for part in value.parts() for leaf in leaves(part)] if isinstance(value, Compound) else [value]
    )


def matrices_in(values: Iterable[Value]) -> list[Matrix]:
    return [leaf for value in values for leaf in leaves(value) if isinstance(leaf, Matrix)]
