"""Lists of matrices. A list is never changed: see `Items`."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.daphne import printing, strings
from fusile.library.daphne.value_types import ValueType

Cells = NDArray[Any]


class Items:
    """The first `length` matrices of a store that longer lists may share, so `append` need not copy it."""

    def __init__(self, store: list[Cells]) -> None:
        self.store, self.length = store, len(store)

    def __iter__(self) -> Iterator[Cells]:
        return iter(self.store[: self.length])


def created(*matrices: Cells) -> Items:
    return Items(list(matrices))


def appended(items: Items, matrix: Cells) -> Items:
    store = items.store if len(items.store) == items.length else list(items)
    store.append(matrix)
    return Items(store)


def removed(items: Items, position: int) -> tuple[Items, Cells]:
    if not 0 <= position < items.length:
        raise ScriptError(f"position {position} is out of bounds for a list of length {items.length}")
    rest = list(items)
    matrix = rest.pop(position)
    return Items(rest), matrix if matrix.flags.c_contiguous else matrix.copy()


def show(items: Items, err: bool, *, kind: str, storage: str) -> None:
    printing.write(f"List({items.length}, {storage}, {ValueType.named(kind).printed})\n", err)
    for matrix in items:
        printing.show_matrix(matrix, err, kind=kind, storage=storage)


def exported(items: Items, *, of_strings: bool) -> list[Cells]:
    return list(map(strings.decode, items) if of_strings else items)
