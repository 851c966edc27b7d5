"""What a log adds up to."""

import collections
import re

from fuzzing.campaign import is_counted
from fuzzing.judging import REFUSED
from fuzzing.kinds import GUARDED, KINDS, SWEPT

_MOST_REASONS = 10
_FLAGS = {None: "", GUARDED: " --guard-every 1", SWEPT: " --sweep-every 1"}


def summary(entries):
    faults = [
        f"--kind {each['kind']} --seed {each['seed']} --shrink {each['number']}{_FLAGS[each['mode']]}"
        f"{each.get('program', '')}\n{each['fault']}\n"
        for each in entries
        if "fault" in each
    ]
    groups = {kind: [each for each in entries if each["kind"] == kind] for kind in KINDS}
    return "\n".join(
        faults + [line for kind, group in groups.items() if group for line in _totals(kind, group)]
    )


def _totals(kind, entries):
    counted = list(filter(is_counted, entries))
    seconds = sum(each.get("seconds", 0) for each in entries)
    modes = collections.Counter(each["mode"] for each in counted)
    yield (
        f"{len(counted)} distinct {kind} programs, {modes[GUARDED]} with guarded scratch "
        f"and {modes[SWEPT]} swept, in {seconds:.0f} CPU-seconds; "
        f"{sum('fault' in each for each in counted)} with faults"
    )
    verdicts = collections.defaultdict(list)
    for entry in counted:
        for subject, verdict in entry.get("verdicts", {}).items():
            verdicts[subject].append(verdict)
    for subject, found in verdicts.items():
        if isinstance(found[0], int):
            yield f"{subject}: {sum(found)} in {len(found)} programs"
            continue
        kinds = collections.Counter(REFUSED if each.startswith(REFUSED) else each for each in found)
        yield f"{subject}: {len(found)} programs"
        yield from (f"{count:8} {count / len(found):6.1%} {each}" for each, count in kinds.most_common())
    reasons = (re.sub(r"`\w\d*`", "a variable", each) for each in verdicts["cpu"] if each.startswith(REFUSED))
    yield "The commonest refusals on the CPU:"
    for reason, count in collections.Counter(reasons).most_common(_MOST_REASONS):
        yield f"{count:8} {reason.partition(': ')[2]}"
