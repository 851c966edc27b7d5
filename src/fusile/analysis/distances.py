"""How many trips apart two accesses to one element can be, in each loop of a nest."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from fusile.analysis.aliasing import Aliases, index_span
from fusile.analysis.effects import effects
from fusile.analysis.structure import is_inside, is_invariant
from fusile.dialects import array
from fusile.dialects.array import Access, View
from fusile.dialects.poly import Poly

_MOST_PAIRS = 2000


class Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf


Distance: TypeAlias = tuple[Interval, ...]  # outermost loop first


def distances(band: Sequence[array.LoopOp], aliases: Aliases) -> set[Distance]:
    """The dependence distances between each write in the innermost loop and any access there, both ways.

    `band` is a nest of loops, from the outside in. `a[i, j] = a[i - 1, j + 1]` gives (1, -1) and (-1, 1).
    """

    def is_shared(access: Access) -> bool:
        return not all(is_inside(origin, band[-1]) for origin in aliases.origins(access.buffer))

    writes, reads = (list(filter(is_shared, dict.fromkeys(each))) for each in effects(band[-1]))
    if len(writes) * len(writes + reads) > _MOST_PAIRS:
        return {(Interval(),) * len(band)}
    pairs = ((write, other) for write in writes for other in writes + reads)
    found = {each for pair in pairs if (each := _distance(band, *pair, aliases)) is not None}
    return found | {tuple(Interval(-high, -low) for low, high in each) for each in found}


def _distance(
    band: Sequence[array.LoopOp], first: Access, second: Access, aliases: Aliases
) -> Distance | None:
    """None if the two accesses never touch the same element."""

    def is_fixed(form: object) -> bool:
        return is_invariant(form, band[0])

    found = [Interval()] * len(band)
    if not aliases.may_alias(first.buffer, second.buffer):
        return None
    if not (isinstance(first, View) and isinstance(second, View)) or first.buffer is not second.buffer:
        return tuple(found)
    for mine, theirs in zip(first.indices, second.indices) if is_fixed(first.buffer) else ():
        used = [n for n, loop in enumerate(band) if loop.body.args[0] in (*mine.atoms(), *theirs.atoms())]
        counter = band[used[0] if used else 0].body.args[0]
        (step, rest), (other_step, other_rest) = mine.split(counter), theirs.split(counter)
        own, other = index_span(rest, first), index_span(other_rest, second)
        if not (own and other and is_fixed((own, other))) or step != other_step or step.constant is None:
            continue
        least, most = (own[0] - other[1]).constant, (own[1] - other[0]).constant
        if least is None or most is None:
            continue
        if not used:
            if least > 0 or most < 0:
                return None
            continue
        low, high = sorted(each / step.constant for each in (least, most))
        known = found[used[0]]
        found[used[0]] = Interval(max(known.low, math.ceil(low)), min(known.high, math.floor(high)))
    return None if any(low > high for low, high in found) else tuple(found)


def is_carried(found: set[Distance], depth: int = 0) -> bool:
    """Whether trips of this loop depend on each other, within one trip of those around it."""
    return any(each[depth].high > 0 and all(low <= 0 <= high for low, high in each[:depth]) for each in found)


def least_skew(found: set[Distance]) -> int | None:
    """By how many inner trips each outer trip must lag, so that none depends on a later inner trip.

    None if no number will do. With 0, the two loops may change places.
    """
    lags = [-inner.low / max(1, outer.low) for outer, inner in found if outer.high > 0]
    return None if math.inf in lags else max([0, *map(math.ceil, lags)])


def slope(access: Access, counter: SSAValue) -> Poly | None:
    """How many elements the access moves by on each trip, or None for a table."""
    return access.address().split(counter)[0] if isinstance(access, View) else None
