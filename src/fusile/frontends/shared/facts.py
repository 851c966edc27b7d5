"""Proves things about integers while a program is built.

A claim about loop counters is reduced to one about the inputs, by putting each counter at its worst
bound. A claim about the inputs alone that is true of the current call is *assumed*: the program tests
it once on entry, and a call that fails the test gets another program.

A *timestamp* is a number that grows as the program is built. Every SSA value has one, as do some of the
tracer's own objects, so comparing two tells what was made before a branch, a loop or a checkpoint.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import SSAValue

from fusile.dialects.poly import Atom, Poly

WORD = 2**63
# A Python int may drift from CARRIED by small steps with no check: it would take months to reach SAFE.
CHECKED, CARRIED, SAFE, SMALL_STEP = 2**60, 2**61, 2**62, 2**10
ORDINARY = 2**30  # integer inputs below this are assumed to stay so: a product of two cannot overflow
LARGEST_EXTENT = 2**48
SMALL_EXTENT = 96  # code that is scheduled for a small array is not reused for a large one
_SEARCH_BUDGET = 48
_MOST_MISSES = 3


@dataclass
class Bounds:
    """The range of an integer, inclusive: two constants, and any number of bounds that are polynomials."""

    low: int = -WORD
    high: int = WORD - 1
    lower: Sequence[Poly] = ()
    upper: Sequence[Poly] = ()


@dataclass
class Facts:
    hints: dict[Any, Any] = field(default_factory=dict)  # this call's value of all that the inputs decide
    bounds: dict[Atom, Bounds] = field(default_factory=dict)
    timestamps: dict[object, int] = field(default_factory=dict)
    path: list[Poly] = field(default_factory=list)  # non-negative in the current branch
    equalities: dict[Atom, Poly] = field(default_factory=dict)
    assumed_zero: list[Poly] = field(default_factory=list)
    assumed_floors: dict[Poly, int] = field(default_factory=dict)
    misses: int = 0  # variants for the same kind of call whose assumptions this call breaks

    @property
    def now(self) -> int:
        """The timestamp that the next value will get."""
        return len(self.timestamps)

    def stamp(self, value: SSAValue) -> None:
        self.timestamps.setdefault(value, self.now)

    def tick(self) -> int:
        """A fresh timestamp, for an event or an object that has no SSA value."""
        return self.timestamps.setdefault(object(), self.now)

    def simplify(self, value: Poly) -> Poly:
        return value.substitute(self.equalities) if self.equalities else value

    def hint(self, value: Poly) -> int | None:
        """The value in this call, if the inputs alone decide it."""
        if all(atom in self.hints for atom in value.atoms()):
            return value.evaluate(lambda atom: int(self.hints[atom]))
        return None

    def interval(self, value: Poly) -> tuple[int, int]:
        low = high = 0
        for monomial, factor in value.terms.items():
            least = greatest = factor
            for atom in monomial:
                bounds = self.bounds.get(atom) or Bounds()
                corners = [a * b for a in (least, greatest) for b in (bounds.low, bounds.high)]
                least, greatest = min(corners), max(corners)
            low, high = low + least, high + greatest
        return low, high

    def magnitude(self, value: Poly) -> int:
        return max(map(abs, self.interval(self.simplify(value))))

    def nonnegative(self, value: Poly, *, assume: bool = True) -> bool:
        self._budget = _SEARCH_BUDGET
        return self._prove(self.simplify(value), assume, len(self.path))

    def evidently(self, value: Poly) -> bool:
        """`nonnegative`, where the answer merely saves a little arithmetic on entry.

        A broken assumption costs another compilation. So after the first miss, nothing is assumed of small
        numbers: they often cross a slice's bounds, and their speed matters least.
        """
        value = self.simplify(value)
        small = all(atom in self.hints and abs(self.hints[atom]) < SMALL_EXTENT for atom in value.atoms())
        return self.nonnegative(value, assume=self.misses < (1 if small else _MOST_MISSES))

    def within(self, value: Poly, low: Poly | int, high: Poly | int) -> bool:
        return self.nonnegative(value - low) and self.nonnegative(high - value)

    def equal(self, left: Poly, right: Poly | int) -> bool:
        """Whether the two are provably equal, or can be assumed so, as they are in this call."""
        difference = self.simplify(left - right)
        if not difference.terms:
            return True
        if self.hint(difference) != 0 or not self._testable(difference):
            return False
        self.assumed_zero.append(difference)
        for atom in sorted(difference.atoms(), key=self.timestamps.__getitem__, reverse=True):
            slope, rest = difference.split(atom)
            if slope in (1, -1):
                solved = {atom: rest * -slope}
                self.equalities = {
                    known: poly.substitute(solved) for known, poly in self.equalities.items()
                } | solved
                break
        return True

    def specialise(self, value: Poly) -> int | None:
        """Make the value a constant of this program, if the inputs decide it."""
        hint = self.hint(self.simplify(value))
        return hint if hint is not None and self.equal(value, hint) else None

    def _testable(self, value: Poly) -> bool:
        """Whether the entry test is right in 64-bit arithmetic, with room for a few very large inputs."""
        sizes = (
            abs(factor) * math.prod(self.magnitude(Poly.of(atom)) for atom in monomial)
            for monomial, factor in value.terms.items()
        )
        return (
            value.atom is not None
            or sum(sizes) < WORD
            or (len(value.atoms()) == 1 and self._is_offset(value))
        )

    def _is_offset(self, value: Poly) -> bool:
        varying = value - value.terms.get((), 0)
        return (varying.atom or (-varying).atom) is not None and abs(value.terms.get((), 0)) < WORD

    def _prove(self, value: Poly, assume: bool, usable_facts: int) -> bool:
        self._budget -= 1
        low, high = self.interval(value)
        if low >= 0 or high < 0 or self._budget < 0:
            return low >= 0
        inner = [atom for atom in value.atoms() if atom not in self.hints]
        for place in reversed(range(usable_facts)):
            fact = self.simplify(self.path[place])
            if set(fact.atoms()) <= set(value.atoms()) and self._prove(
                value - fact, assume and bool(inner), place
            ):
                return True
        if not inner:
            return self._floor_holds(value, assume)
        atom = max(inner, key=self.timestamps.__getitem__)
        slope, rest = value.split(atom)
        bounds = self.bounds.get(atom) or Bounds()
        if atom in slope.atoms():
            return False
        if self._prove(slope, assume, 0):
            worst = [*bounds.lower, Poly.of(bounds.low)]
        elif self._prove(-slope, assume, 0):
            worst = [*bounds.upper, Poly.of(bounds.high)]
        else:
            return False
        return any(self._prove(self.simplify(slope * bound + rest), assume, usable_facts) for bound in worst)

    def _floor_holds(self, value: Poly, assume: bool) -> bool:
        offset = value.terms.get((), 0)
        varying = value - offset
        if self.assumed_floors.get(varying, -2 * WORD) >= -offset:
            return True
        hint = self.hint(value)
        if not assume or hint is None or hint < 0 or not self._testable(value):
            return False
        self.assumed_floors[varying] = -offset
        return True
