"""Asks NumPy for a result's dtype and memory order, by running the function on tiny stand-ins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.dialects.array import Shape
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array


def stand_in(b: Builder, source: Array, core: int = 0) -> NDArray[Any]:
    """An array laid out like `source`, with extents of two or one. Its last `core` axes hold an identity."""
    sizes, batch = views.stride_sizes(b, source.view), source.ndim - core
    shape = [1 if n < batch and b.facts.simplify(e) == 1 else 2 for n, e in enumerate(source.shape)]
    order = views.kept_order(b, source)
    stored = [shape[n] if sizes[n] or n >= batch else 1 for n in order]
    values = np.ones(stored, source.dtype).transpose(np.argsort(order))
    if core == 2:
        values[...] = np.eye(2)
    return np.broadcast_to(values, shape)


def order_of(example: Any) -> list[int]:
    return sorted(range(np.ndim(example)), key=lambda number: -abs(example.strides[number]))


def allocated_like(b: Builder, example: Any, shape: Shape) -> Array:
    return Array.of(b.allocate(shape, elementwise.supported(example.dtype), order_of(example)))
