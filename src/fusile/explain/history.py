"""What real calls have shown: helpers, callbacks, how often Python ran, and why code compiled again."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fusile.analysis.line_notes import Line
from fusile.driver.backends.interface import Code
from fusile.driver.family import Family
from fusile.driver.variants import Variants
from fusile.explain.notes import place_name
from fusile.frontends.python import limits
from fusile.runtime.program import Declined, Program

_MOST_REASONS = 5
_IN_DEBT = "its callouts and exits cost more than compiling saved"
_RARE_EVENT = "after an event such as an error, an integer that outgrows 64 bits, or a value of a new type"


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _title(code: Code) -> str:
    return f"{code.function.__code__.co_name} ({place_name(code.place)})"


class History:
    def __init__(self, families: Sequence[Family]) -> None:
        self.variants = [each for family in families for each in family.variants]
        self.exits = sum((family.exits for family in families), Counter[Line]())
        self.given_up = {line for family in families for line in family.given_up}
        self._roots = {family.root for family in families}

    @property
    def is_empty(self) -> bool:
        return not any(each.records for each in self.variants)

    def is_of_helper(self, variants: Variants) -> bool:
        return variants.code.function not in self._roots

    def callouts(self) -> Counter[Line]:
        found = Counter[Line]()
        for program, counts in (pair for each in self.variants for pair in each.counts()):
            for way_out, line in program.callouts.items():
                found[line] += counts.callouts[way_out]
        return +found

    def notes(self) -> dict[Line, list[str]]:
        found = {line: [f"called out {times(count)}"] for line, count in self.callouts().items()}
        for line, count in self.exits.items():
            found.setdefault(line, []).append(f"exit: Python took over from here {times(count)}")
        for line in self.given_up:
            found.setdefault(line, []).append(f"Python: runs it now, because {_IN_DEBT}")
        return found

    def restarts(self) -> Iterator[tuple[Line, int]]:
        """Where, and how often, a program gave up before any effect, and Python ran it from the start."""
        for each in self.variants:
            if count := sum(counts.restarts for _, counts in each.counts()):
                yield each.code.place, count

    def remarks(self) -> Iterator[str]:
        for line in sorted(self.given_up):
            yield f"Python now runs the loop at {place_name(line)}, because {_IN_DEBT}."
        yield from self._helpers()
        for place, count in (self.exits + Counter(dict(self.restarts()))).most_common(_MOST_REASONS):
            yield f"Python took over {times(count)} from {place_name(place)}, {_RARE_EVENT}."
        for each in self.variants:
            yield from self._recompiles(each)

    def _helpers(self) -> Iterator[str]:
        slight = []
        for whole in (each for each in self.variants if each.code.is_helper and each.records):
            code, refusal = whole.code, next((r for r in whole.records if isinstance(r, Declined)), None)
            title = f"The {'callback' if code.is_callback else 'helper'} {_title(code)}"
            if counts := [counts for _, counts in whole.counts()]:
                yield f"{title} is compiled, and ran {times(sum(each.runs for each in counts))}."
            elif refusal is not None and refusal.reason == limits.TOO_SLIGHT:
                slight += [_title(code)] * code.is_callback
            elif refusal is not None:
                parts = (each for each in self.variants if each.code.function is code.function)
                has_regions = any(isinstance(record, Program) for each in parts for record in each.records)
                verdict = "is compiled in part" if has_regions else "runs in Python"
                yield f"{title} {verdict} ({place_name(refusal.place)}: {refusal.reason})."
        if slight:
            yield f"These callbacks are faster in Python than a call of machine code: {', '.join(slight)}."

    def _recompiles(self, variants: Variants) -> Iterator[str]:
        again = [
            why for record, why in zip(variants.records, variants.reasons) if isinstance(record, Program)
        ]
        again = [why for why in again[1:] if why]
        site = variants.code.site
        what = _title(variants.code) if site is None else f"The code from {place_name(variants.code.place)}"
        for why in again[:_MOST_REASONS]:
            yield f"{what} was compiled again, because {why}."
        if len(again) > _MOST_REASONS:
            yield f"{what} was compiled again {times(len(again) - _MOST_REASONS)} more."
