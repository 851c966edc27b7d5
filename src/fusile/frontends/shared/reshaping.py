"""Whether NumPy reshapes an array as a view, and with which strides."""

import itertools
import math
from collections.abc import Sequence

from fusile.dialects.array import Scalar, Shape, View, dense_strides
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.frontends.shared import integers
from fusile.frontends.shared.builder import FALSE, TRUE, Builder
from fusile.frontends.shared.values import Array, Raises
from fusile.frontends.shared.views import same_extent


def matching_runs(b: Builder, old: Shape, new: Shape) -> list[tuple[range, range]] | None:
    """Cut both shapes into the shortest runs of axes that hold the same number of elements."""
    runs, i, j = [], 0, 0
    while i < len(old) and j < len(new):
        ends = ((p, q) for p in range(i + 1, len(old) + 1) for q in range(j + 1, len(new) + 1))
        for p, q in sorted(ends, key=sum):
            if (p, q) == (len(old), len(new)) or (
                p < len(old) and q < len(new) and _plainly_equal(b, product(old[i:p]), product(new[j:q]))
            ):
                runs.append((range(i, p), range(j, q)))
                i, j = p, q
                break
    return runs if i == len(old) or not new else None


def _plainly_equal(b: Builder, left: Poly, right: Poly) -> bool:
    # Both count elements of one array, so the test is right even where no bound shows that they fit a word.
    return b.facts.hint(left) != 0 and (b.facts.equal(left, right) or b.assume(b.test("equal", left, right)))


def reshaped_view(b: Builder, source: Array, shape: Shape) -> tuple[Scalar, Array]:
    """Whether NumPy gives a view in this shape of the same size, and the view if it does."""
    old = [number for number, extent in enumerate(source.shape) if b.facts.simplify(extent) != 1]
    new = [number for number, extent in enumerate(shape) if b.facts.simplify(extent) != 1]
    runs = matching_runs(b, tuple(source.shape[n] for n in old), tuple(shape[n] for n in new)) or []
    old_strides, strides = source.view.strides(), [ZERO] * len(shape)
    positions = [ZERO] * source.ndim
    is_view: Scalar = TRUE
    for old_run, new_run in runs:
        merged, split = [old[place] for place in old_run], [new[place] for place in new_run]
        extents, steps = ([each[n] for n in merged] for each in (source.shape, old_strides))
        gaps = [outer - inner * extent for outer, inner, extent in zip(steps, steps[1:], extents[1:])]
        step = steps[-1]
        if not all(b.facts.equal(gap, 0) for gap in gaps):
            if any(b.facts.hint(extent) == 1 and b.facts.equal(extent, 1) for extent in extents):
                return reshaped_view(b, source, shape)
            if any(b.facts.hint(extent) == 0 and b.facts.equal(extent, 0) for extent in source.shape):
                dense = dense_strides(shape, range(len(shape)))  # an empty array has no gaps
                return TRUE, source.viewed(View.whole(b.strided(source.view.buffer, ZERO, shape, dense)))
            is_even, step = _even_step(b, extents, steps, gaps)
            _exclude_split_at_gap(b, is_even, extents, [shape[n] for n in split])
            if not all(b.facts.nonnegative(extent - 1) for extent in source.shape):
                b.exit_unless(b.test("not_equal", source.size, ZERO))
            if is_even == FALSE:
                return FALSE, source
            is_view = b.both(is_view, is_even)
        weight = ONE
        for number in reversed(split):
            positions[merged[-1]] += axis(number) * weight
            strides[number] = step * weight
            weight *= shape[number]
    if all(len(old_run) == 1 for old_run, _ in runs):
        return is_view, source.viewed(source.view.through(shape, positions))
    buffer = b.strided(source.view.buffer, source.view.address().origin(), shape, tuple(strides))
    return is_view, source.viewed(View.whole(buffer))


def _even_step(b: Builder, extents: list[Poly], strides: list[Poly], gaps: list[Poly]) -> tuple[Scalar, Poly]:
    """Whether the elements lie evenly spaced, and how far apart. Axes of one element are ignored."""
    for gap, pair in zip(gaps, itertools.pairwise(extents)):
        is_long = all(b.facts.nonnegative(extent - 2) for extent in pair)
        if is_long and (b.facts.nonnegative(gap - 1) or b.facts.nonnegative(-gap - 1)):
            return FALSE, ZERO
    is_even: Scalar = TRUE
    step, count = strides[-1], extents[-1]
    for extent, stride in zip(extents[-2::-1], strides[-2::-1]):
        is_first = b.test("equal", count, ONE)
        has_no_say = b.test("logical_or", is_first, b.test("equal", extent, ONE))
        is_even = b.both(is_even, b.test("logical_or", has_no_say, b.test("equal", stride, step * count)))
        step, count = integers.select(b, is_first, stride, step), count * extent
    return is_even, step


def _exclude_split_at_gap(b: Builder, is_even: Scalar, old: list[Poly], new: list[Poly]) -> None:
    """Exit if uneven axes split into shorter runs at run time, since NumPy may then still give a view."""
    for cut, end in itertools.product(range(1, len(old)), range(1, len(new))):
        b.exit_unless(
            b.test("logical_or", is_even, b.test("not_equal", product(old[:cut]), product(new[:end])))
        )


def resolve_shape(b: Builder, source: Array, wanted: Sequence[Poly]) -> Shape:
    """A reshape's target with its -1 filled in, checked against the size."""
    unknown = [number for number, extent in enumerate(wanted) if not b.facts.nonnegative(extent)]
    for number in list(unknown):
        if not b.facts.nonnegative(-wanted[number] - 1):
            b.exit_unless(b.at_least(wanted[number], 0))
            unknown.remove(number)
    shape = list(wanted)
    if len(unknown) > 1:
        raise Raises
    if unknown:
        known = product(extent for number, extent in enumerate(shape) if number != unknown[0])
        if not b.facts.nonnegative(known - 1):
            b.require(
                b.test("not_equal", known, ZERO),
                ValueError,
                "cannot reshape array: the other extents are zero",
            )
        shape[unknown[0]] = integers.floor_divide(b, source.size, known)
    if (
        math.prod(b.facts.magnitude(extent) for extent in shape) >= 2**63
        and (b.facts.hint(product(shape)) or 0) >= 2**62
    ):
        raise Raises
    same_extent(
        b, source.size, product(shape), ValueError, "cannot reshape array of size {} into a shape of size {}"
    )
    return tuple(shape)
