"""Integer polynomials over SSA values: the language of extents, strides and indices.

Equal polynomials compare equal, so `len(a[1:n-1])` and `len(a[:n-2])` are plainly the same extent.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import SSAValue


@dataclass(frozen=True, eq=False)
class Axis:
    """The position along one axis of a view or a statement. Made by `axis_atom` alone."""

    number: int


@functools.cache
def axis_atom(number: int) -> Axis:
    return Axis(number)


Atom: TypeAlias = SSAValue | Axis
Monomial: TypeAlias = tuple[Atom, ...]


class Poly:
    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None

    @staticmethod
    def of(value: Poly | Atom | int) -> Poly:
        if type(value) is Poly:
            return value
        if isinstance(value, int):
            return Poly({(): int(value)} if value else {})
        return Poly({(value,): 1})  # type: ignore[dict-item]

    @property
    def constant(self) -> int | None:
        if len(self.terms) > 1:
            return None
        return self.terms.get(()) if self.terms else 0

    @property
    def atom(self) -> Atom | None:
        """The atom, if the polynomial is nothing more."""
        if len(self.terms) == 1:
            ((monomial, factor),) = self.terms.items()
            if factor == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def axes(self) -> set[int]:
        return {atom.number for monomial in self.terms for atom in monomial if type(atom) is Axis}

    def __add__(self, other: Poly | int) -> Poly:
        return self._plus(other, 1)

    def __sub__(self, other: Poly | int) -> Poly:
        return self._plus(other, -1)

    def _plus(self, other: Poly | int, sign: int) -> Poly:
        if type(other) is not Poly:
            other = Poly.of(other)
        if not other.terms:
            return self
        if not self.terms and sign == 1:
            return other
        terms = self.terms.copy()
        for monomial, factor in other.terms.items():
            if total := terms.get(monomial, 0) + sign * factor:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Poly(terms)

    def __mul__(self, other: Poly | int) -> Poly:
        if not self.terms:
            return self
        if type(other) is not Poly:
            other = Poly.of(other)
        if (scale := other.constant) is not None:
            if scale == 1:
                return self
            return Poly(
                {monomial: factor * scale for monomial, factor in self.terms.items()} if scale else {}
            )
        if self.constant is not None:
            return other * self
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right, key=id))
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly({monomial: factor for monomial, factor in terms.items() if factor})

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Poly:
        return self * -1

    def __rsub__(self, other: int) -> Poly:
        return -self + other

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Poly):
            return self.terms == other.terms
        return isinstance(other, int) and self.constant == other

    def __hash__(self) -> int:
        if self._hash is None:
            constant = self.constant
            self._hash = hash(frozenset(self.terms.items()) if constant is None else constant)
        return self._hash

    def __repr__(self) -> str:
        return self.text(lambda value: f"%{value.name_hint or id(value) % 9973}")

    def split(self, atom: Atom) -> tuple[Poly, Poly]:
        """`(slope, rest)` with `self == slope * atom + rest`."""
        slope, rest = {}, {}
        for monomial, factor in self.terms.items():
            for place, member in enumerate(monomial):
                if member is atom:
                    slope[monomial[:place] + monomial[place + 1 :]] = factor
                    break
            else:
                rest[monomial] = factor
        return Poly(slope), Poly(rest)

    def slope(self, number: int) -> Poly:
        return self.split(axis_atom(number))[0]

    def origin(self) -> Poly:
        """The value where every axis is at zero."""
        return Poly({m: factor for m, factor in self.terms.items() if not any(type(a) is Axis for a in m)})

    def divided(self, divisor: Poly) -> Poly | None:
        """The exact quotient, if there plainly is one."""
        if self == divisor:
            return ONE
        if len(divisor.terms) != 1:
            return None
        ((atoms, scale),) = divisor.terms.items()
        quotient = self
        for atom in atoms:
            quotient, rest = quotient.split(atom)
            if rest.terms:
                return None
        if any(factor % scale for factor in quotient.terms.values()):
            return None
        return Poly({monomial: factor // scale for monomial, factor in quotient.terms.items()})

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        if (atom := self.atom) is not None:
            return values.get(atom, self)
        if not any(atom in values for monomial in self.terms for atom in monomial):
            return self
        total = ZERO
        for monomial, factor in self.terms.items():
            total += product(values.get(atom) or Poly.of(atom) for atom in monomial) * factor
        return total

    def evaluate(self, value_of: Callable[[Atom], int]) -> int:
        total = 0
        for monomial, factor in self.terms.items():
            for atom in monomial:
                factor *= value_of(atom)
            total += factor
        return total

    def text(self, name_of: Callable[[SSAValue], str]) -> str:
        parts = []
        for monomial, factor in sorted(self.terms.items(), key=lambda term: not term[0]):
            names = sorted(
                f"d{atom.number}" if isinstance(atom, Axis) else name_of(atom) for atom in monomial
            )
            scale = [str(abs(factor))] if abs(factor) != 1 or not names else []
            parts.append(("- " if factor < 0 else "+ ") + " * ".join(scale + names))
        return " ".join(parts).removeprefix("+ ") or "0"


ZERO, ONE = Poly.of(0), Poly.of(1)


@functools.cache
def axis(number: int) -> Poly:
    return Poly.of(axis_atom(number))


def product(factors: Iterable[Poly]) -> Poly:
    return functools.reduce(Poly.__mul__, factors, ONE)


def at_axes(positions: Iterable[Poly]) -> dict[Atom, Poly]:
    """The substitution that puts each axis at the given position."""
    return {axis_atom(number): position for number, position in enumerate(positions)}


def at_unit_axes(shape: Iterable[Poly]) -> dict[Atom, Poly]:
    """The substitution that puts each axis of extent 1 at its only position, 0."""
    return {axis_atom(number): ZERO for number, extent in enumerate(shape) if extent == 1}
