"""Limits the time spent on compiling the same loop again and again, for each mix of types that it meets.

Times are a model's, never the clock's, so a function takes the same path on a busy machine.
"""

import math
from collections.abc import Sequence
from typing import Any

from fusile.analysis import costs
from fusile.frontends.python.sites import Site
from fusile.runtime.program import Program

_Place = tuple[str, int, int]

NOT_REPAID = "its loop has been compiled too often for the trips that it makes"


def trips_left(recipe: tuple[Any, ...] | None, start: int) -> float:
    """How many trips a loop has left, or infinity if that is unknown. See `Trips` for recipes."""
    if recipe is None:
        return math.inf
    kind, *parts = recipe
    if kind != "iter":
        return min(trips_left(part, start) for part in parts if type(part) is tuple)
    items: Sequence[Any] = parts[0]
    try:
        return len(items) - start
    except OverflowError:
        return math.inf


def _places(site: Site) -> list[_Place]:
    """The positions of a site and of the loops around it.

    Nodes would not do as keys, since each kind of call has a syntax tree of its own.
    """
    statements = site.statement, *site.source.outline.loops_around(site.statement)
    return [(site.source.filename, each.lineno, each.col_offset) for each in statements]


class Allowance:
    """One decorated function's budget for recompiling. Compiling a statement for the first time is free.

    Compiling it again draws on the allowance, unless the trips that its loops have been asked for would repay
    that. Once the allowance is spent, Python runs what would not repay.
    """

    def __init__(self) -> None:
        self._spent = 0
        self._trips: dict[_Place, float] = {}  # the most that were left when a loop needed new code
        self._latest: dict[_Place, Program] = {}  # by where it starts

    def note_trips(self, site: Site, count: float) -> None:
        self._trips[_places(site)[0]] = max(self._trips.get(_places(site)[0], 1), count)

    def permits(self, site: Site) -> bool:
        """Whether the site may be compiled now.

        The first recompilation may overdraw: a sum that starts as 0 and goes on as a float needs it.
        """
        waste = self._waste(site)
        return not (waste and self._spent) or self._spent + waste <= costs.RECOMPILING_ALLOWANCE

    def charge(self, site: Site, program: Program) -> None:
        if self._waste(site):
            self._spent += program.compile_time
        self._latest[_places(site)[0]] = program

    def _waste(self, site: Site) -> int:
        """The time that compiling this site again would take, or 0 if its trips would repay that.

        It is estimated from the nearest program that holds these statements, since tracing them would cost
        half as much as compiling.
        """
        loops = _places(site)
        earlier = next((self._latest[each] for each in loops if each in self._latest), None)
        trips = [self._trips[each] for each in loops if each in self._trips]
        if earlier is None or not trips:
            return 0
        gain = max(earlier.saving, 1) * math.prod(trips) * costs.REPAID_OVER_RUNS
        return earlier.compile_time if gain < earlier.compile_time else 0
