"""Lists of matrices."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from xdsl.ir import SSAValue

from fusile.dialects.poly import Poly
from fusile.frontends.daphne import words
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.parameters import Integer, as_flag
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Compound, Handle, Matrix, Scalar, Value
from fusile.frontends.shared.builder import FALSE
from fusile.library.daphne import lists
from fusile.library.daphne.value_types import SIZE, STR, ValueType


@dataclass(frozen=True, eq=False)
class List(Compound):
    items: Handle
    length: Poly
    type: ValueType
    shape: tuple[int | None, ...]  # the extents that all its matrices are known to have
    storage: str

    def describe(self) -> str:
        return f"list of matrix<{self.type}>"

    def kind(self) -> Hashable:
        return self.shape, self.storage

    def parts(self) -> Sequence[Value]:
        return self.items, Scalar(self.length, SIZE)

    def with_parts(self, parts: Sequence[Value]) -> Self:
        items, length = parts
        assert isinstance(items, Handle) and isinstance(length, Scalar) and isinstance(length.value, Poly)
        return replace(self, items=items, length=length.value)

    def widened(self, b: ScriptBuilder, other: Compound) -> Compound:
        assert isinstance(other, List)
        return replace(self, shape=_common(self.shape, other.shape), storage=max(self.storage, other.storage))

    def exported(self, b: ScriptBuilder) -> SSAValue:
        found: Handle = b.host(lists.exported, [Handle], self.items, of_strings=self.type is STR)[0]
        return found.value

    def call(self, b: ScriptBuilder, name: str, arguments: Sequence[Value]) -> Any:
        if name != "print":
            return NotImplemented
        err = as_flag(b, arguments[2], "`err` of `print`") if len(arguments) > 2 else FALSE
        b.host(lists.show, [], self.items, err, kind=str(self.type), storage=self.storage)
        return None


def _common(*shapes: Sequence[int | None]) -> tuple[int | None, ...]:
    return tuple(extents[0] if len(set(extents)) == 1 else None for extents in zip(*shapes))


def _known_shape(matrix: Matrix) -> list[int | None]:
    return [extent.constant for extent in matrix.shape]


def _require_type(b: ScriptBuilder, kind: ValueType, matrix: Matrix) -> None:
    if matrix.type.printed != kind.printed:
        raise b.error(f"a list of matrix<{kind}> cannot hold {matrix.describe()}")


@builtin("createList")
def _create(b: ScriptBuilder, first: Matrix, /, *others: Matrix) -> List:
    for matrix in others:
        _require_type(b, first.type, matrix)
    (items,) = b.host(lists.created, [Handle], first, *others, pure=True)
    shape = _common(*map(_known_shape, (first, *others)))
    return List(items, Poly.of(1 + len(others)), first.type, shape, b.storage(first))


@builtin("length")
def _length(b: ScriptBuilder, list: List) -> Scalar:
    return Scalar(list.length, SIZE)


@builtin("append")
def _append(b: ScriptBuilder, list: List, elem: Matrix) -> List:
    _require_type(b, list.type, elem)
    (items,) = b.host(lists.appended, [Handle], list.items, elem, pure=True)
    length = words.combined(b, "+", list.length, Poly.of(1))
    return replace(list, items=items, length=length, shape=_common(list.shape, _known_shape(elem)))


@builtin("remove", results=2)
def _remove(b: ScriptBuilder, list: List, idx: Integer) -> tuple[List, Matrix]:
    shape = (None if extent is None else Poly.of(extent) for extent in list.shape)
    items, matrix = b.host(lists.removed, [Handle, MatrixResult(list.type, *shape)], list.items, idx)
    return replace(list, items=items, length=words.combined(b, "-", list.length, Poly.of(1))), matrix
