"""Merges and splits axes for rules that only read the result, and so do not care whether it is a view."""

import itertools
from collections.abc import Sequence

from fusile.dialects.array import Shape, View, dense_strides
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.frontends.shared import elementwise, reshaping, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array


def is_evenly_spaced(b: Builder, view: View, axes: Sequence[int]) -> bool:
    """Whether the axes can plainly be merged without a copy."""
    strides, moving = view.strides(), [n for n in axes if b.facts.simplify(view.shape[n]) != 1]
    return all(
        b.facts.simplify(strides[outer] - strides[inner] * view.shape[inner]) == 0
        for outer, inner in itertools.pairwise(moving)
    )


def merged(b: Builder, source: Array, groups: Sequence[Sequence[int]]) -> Array:
    """One axis for each group of axes. It is a view unless the strides do not plainly allow that."""
    shape = tuple(product(source.shape[number] for number in group) for group in groups)
    moving = [[n for n in group if b.facts.simplify(source.shape[n]) != 1] for group in groups]
    if all(len(group) <= 1 for group in moving):
        places = {group[0]: axis(place) for place, group in enumerate(moving) if group}
        return source.viewed(source.view.through(shape, (places.get(n, ZERO) for n in range(source.ndim))))
    strides = source.view.strides()
    if not all(is_evenly_spaced(b, source.view, group) for group in moving):
        source = elementwise.copy(b, source, order=[number for group in groups for number in group])
        strides = source.view.strides()
    steps = tuple(strides[group[-1]] if group else ONE for group in moving)
    return source.viewed(
        View.whole(b.strided(source.view.buffer, source.view.address().origin(), shape, steps))
    )


def flattened(b: Builder, source: Array) -> Array:
    return merged(b, source, [range(source.ndim)])


def split(source: Array, groups: Sequence[Shape]) -> Array:
    """A view in which each axis has become several, with the given extents."""
    shape: list[Poly] = []
    positions = []
    for group in groups:
        weights = dense_strides(group, range(len(group)))
        positions.append(sum((axis(n) * weight for n, weight in enumerate(weights, len(shape))), ZERO))
        shape += group
    return source.viewed(source.view.through(shape, positions))


def reshaped(b: Builder, source: Array, shape: Shape) -> Array | None:
    """In another shape of the same size. If that takes a copy, it keeps what it can of the memory order.

    None if the sizes do not show which axes become which.
    """
    old, new = (
        [n for n, each in enumerate(own) if b.facts.simplify(each) != 1] for own in (source.shape, shape)
    )
    runs = reshaping.matching_runs(b, tuple(source.shape[n] for n in old), tuple(shape[n] for n in new))
    if not runs or runs[-1][1].stop != len(new):
        return None
    groups = [[old[place] for place in run] for run, _ in runs]
    if not all(is_evenly_spaced(b, source.view, group) for group in groups):
        sizes = views.stride_sizes(b, source.view)
        outermost_first = sorted(groups, key=lambda group: -min(sizes[n] for n in group))
        order = [*(n for n in range(source.ndim) if n not in old), *itertools.chain(*outermost_first)]
        source = elementwise.copy(b, source, order=order)
    parts = split(merged(b, source, groups), [tuple(shape[new[place]] for place in run) for _, run in runs])
    return parts.viewed(parts.view.through(shape, map(axis, new)))


def laid_out(b: Builder, fresh: Array, order: Sequence[int]) -> Array:
    """A temporary as a result with this memory order, copied only if it has another."""
    return fresh if views.is_dense(b, fresh, order) else elementwise.copy(b, fresh, order=order)
