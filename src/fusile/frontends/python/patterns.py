"""What values from several control-flow edges have in common, with a parameter wherever they differ."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from xdsl.ir import Attribute

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly
from fusile.frontends.python import objects
from fusile.frontends.python.objects import ListValue
from fusile.frontends.python.sparse.values import Dressed, Sparse
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Array, Value, is_number, is_sentinel
from fusile.operations import DType


@dataclass(eq=False)
class Parameter:
    type: Attribute
    bounds: Bounds | None = None
    hint: int | None = None


Size: TypeAlias = Poly | Parameter
Bindings: TypeAlias = dict[Parameter, Scalar]


@dataclass
class Fixed:
    value: Value


@dataclass
class NumberPattern:
    parameter: Parameter
    dtype: DType
    python: bool


@dataclass
class ArrayPattern:
    memory: Parameter
    shape: list[Size]
    order: tuple[int, ...]
    strides: list[Size] | None  # None if dense
    writeable: bool


@dataclass
class SequencePattern:
    items: list[Pattern]
    is_list: bool


@dataclass
class UnionPattern:
    tag: Parameter
    alternatives: dict[Any, Pattern]  # by kind
    repeated: set[int] = field(default_factory=set)  # the tags that edges other than the first bring


@dataclass
class DressedPattern:
    array: Pattern
    class_name: str


@dataclass
class SparsePattern:
    sample: Sparse
    data: Pattern
    # Unless every edge brings the sample's structure: its index arrays, its shape, and how it is ordered.
    indices: list[Pattern] | None = None
    shape: list[Size] = field(default_factory=list)
    canonical: frozenset[bool] = frozenset()
    likely_canonical: frozenset[bool] = frozenset()
    # In a union its arrays may be absent, so nothing can be made of them: edges bring the object's own too.
    held: Pattern | None = None


Pattern: TypeAlias = (
    Fixed | NumberPattern | ArrayPattern | SequencePattern | UnionPattern | DressedPattern | SparsePattern
)


def kind_of(b: Builder, value: Value) -> Any:
    """Values of one kind can share a pattern."""
    if is_sentinel(value):
        return "sentinel", value
    if is_number(value):
        return "number", elementwise.dtype_of(value), elementwise.is_python(value)
    if isinstance(value, Array):
        sizes = views.stride_sizes(b, value.view)
        moving = iter(sorted((n for n in range(value.ndim) if sizes[n]), key=lambda n: -sizes[n]))
        return (
            "array",
            value.dtype,
            tuple(next(moving) if size else n for n, size in enumerate(sizes)),
            value.writeable,
        )
    if isinstance(value, Dressed):
        return "dressed", value.class_name, kind_of(b, value.array)
    if isinstance(value, Sparse):
        storage = (
            value.settle().transposed,
            value.structure.compressed,
            *(each.dtype for each in index_arrays(value)),
        )
        return "sparse", value.class_name, value.dtype, storage
    if isinstance(value, tuple) or (isinstance(value, ListValue) and value.slot is None):
        return type(value), len(objects.items_of(value) or ())
    return ("text", value) if type(value) is str else ("object", id(value))


def index_arrays(matrix: Sparse) -> list[Array]:
    return [Array(matrix.structure.pattern.rows), Array(matrix.structure.columns.view)]
