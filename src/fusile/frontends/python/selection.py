"""`x[mask]`, kept as the pair of both for as long as its length does not matter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

from fusile.dialects.array import View
from fusile.dialects.poly import axis
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser
from fusile.frontends.shared.values import Array, Symbolic, Value


def mask_key(b: Builder, view: View, depth: int = 4) -> Any:
    """Masks with equal keys hold equal values, even if the program computes them twice."""
    version, recipe = b.recipes.get(view.buffer, (None, None))
    if recipe is None or version != b.version or not depth:
        return view, b.version
    operands = tuple(
        mask_key(b, each, depth - 1) if isinstance(each, View) else each for each in recipe.operands
    )
    return recipe.operation, recipe.target.shape, view.buffer.type, operands, view[1:], version


class Selection(Symbolic):
    """A lazy `values[mask]`. Both are private copies, which fusion removes with all else that is unused."""

    def __init__(
        self, b: Builder, values: Array, mask: Array, key: Any, compress: Callable[[], Array]
    ) -> None:
        self.b, self.values, self.mask, self.key = b, values, mask, key
        self.array: Array | None = None
        self._compress = compress
        self._anchor, self._place = b.anchor(), b.place

    @property
    def ndim(self) -> int:
        return self.values.ndim - self.mask.ndim + 1

    def spread_mask(self) -> Array:
        """The mask in the shape of `values`."""
        return Array(self.mask.view.through(self.values.shape, map(axis, range(self.mask.ndim))))

    def settle(self) -> Array:
        """The real array, built where the selection was made, so that every later use can see it."""
        if self.array is None:
            assert self._anchor is not None
            with self.b.after(self._anchor, self._place):
                self.array = self._compress()
        return self.array

    def settled(self) -> Array:
        return self.settle()

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.values, self.mask)


def is_lazy(value: Value) -> TypeGuard[Selection]:
    return isinstance(value, Selection) and value.array is None
