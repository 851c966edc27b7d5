"""Which thread of a block takes which points of a `linalg` operation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType

from fusile.codegen.vector_choice import likely_size
from fusile.dialects import kernel, scalar
from fusile.dialects.kernel import Structured

WIDEST_ACCESS = 16  # bytes
_LEAST_USE = 0.85  # of the threads along an axis; below that, fewer threads are better


class Share(NamedTuple):
    """Thread t takes `width` positions from `(t // stride % threads) * width` on, of each run of `span`."""

    threads: int = 1
    stride: int = 1
    width: int = 1

    @property
    def span(self) -> int:
        return self.threads * self.width

    @property
    def bits(self) -> int:
        """Those of a thread's number that tell its place along the axis."""
        return (self.threads - 1) * self.stride


class Layout(NamedTuple):
    """Neighbouring threads lie along the last axis. Any that are left over repeat their neighbours' work."""

    threads: tuple[int, ...]
    widths: tuple[int, ...]
    unroll: int = 1
    resident: int = 0

    def shares(self, block: int) -> list[Share]:
        strides = [block // math.prod(self.threads[: axis + 1]) for axis in range(len(self.threads))]
        return [
            Share(threads, stride if threads > 1 else 1, width)
            for threads, stride, width in zip(self.threads, strides, self.widths)
        ]


def power_of_two_above(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()


def widest_item(nests: Sequence[Structured]) -> int:
    buffers = (each for nest in nests for each in nest.op.operands if isinstance(each.type, MemRefType))
    return max(scalar.dtype_of(each.type).itemsize for each in buffers)


def is_contiguous(nest: Structured, axis: int) -> bool:
    """Whether some operand is."""
    return any(
        axis in axes and kernel.known_strides(buffer)[axes.index(axis)] == 1
        for buffer, axes in zip(nest.op.operands, nest.maps)
    )


def vector_width(nest: Structured, axis: int, item: int) -> int:
    """As wide as one access can be, and as divides the likely extent."""
    widest = WIDEST_ACCESS // item if is_contiguous(nest, axis) else 1
    return math.gcd(widest, max(1, likely_size(nest.extent(axis))))


def spread(counts: Sequence[int], threads: int) -> list[int]:
    """Deal all the threads to axes with so many vectors each, from the last axis on."""
    dealt: list[int] = []
    for count in reversed(counts[1:]):
        taken = min(threads, power_of_two_above(count))
        while taken > 32 and count / (count + -count % taken) < _LEAST_USE:
            taken //= 2
        dealt.insert(0, taken)
        threads //= taken
    return [threads, *dealt][: len(counts)]


def coalesced(nest: Structured, threads: int) -> Layout:
    """Neighbouring threads take neighbouring vectors of the last axis."""
    if not nest.rank:
        return Layout((), ())
    extents = [max(1, likely_size(nest.extent(axis))) for axis in range(nest.rank)]
    width = vector_width(nest, nest.rank - 1, widest_item([nest]))
    while width > 1 and math.prod(extents) < threads * width:
        width //= 2
    extents[-1] //= width
    return Layout(tuple(spread(extents, threads)), (*[1] * (nest.rank - 1), width))
