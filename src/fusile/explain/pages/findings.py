"""What there is to show of a function or a script."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fusile.runtime.profile import Line, Profile, Step, Tally

if TYPE_CHECKING:
    from fusile.explain.pages.study import Study


class Listing(NamedTuple):
    heading: str
    filename: str
    lines: Mapping[int, str]  # by their numbers, which may have gaps


class Measured(NamedTuple):
    tallies: Mapping[Step, Tally]
    calls: int | None  # None for a script
    threads: int | None

    @staticmethod
    def of(profile: Profile, threads: int | None) -> Measured:
        return Measured(profile.tallies(), profile.calls, threads)


class Findings(NamedTuple):
    name: str
    verdict: str
    notes: Mapping[Line, Sequence[str]] = {}
    listings: Sequence[Listing] = ()
    studies: Callable[[], Sequence[Study]] = list  # this compiles, so it waits until a page is wanted
    measured: Measured | str = ""  # or else why nothing is
    remarks: Sequence[str] = ()  # sentences that follow the verdict
