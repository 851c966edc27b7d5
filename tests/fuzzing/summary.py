"""What a log adds up to."""

import collections
import re

from fuzzing.campaign import is_counted
from fuzzing.judging import REFUSED

_MOST_REASONS = 10


def summary(entries):
    counted = list(filter(is_counted, entries))
    faults = [each for each in counted if "fault" in each]
    lines = [
        f"--seed {each['seed']} --shrink {each['number']}{' --guard-every 1' * each['guards_scratch']}"
        f"{each.get('program', '')}\n{each['fault']}\n"
        for each in faults
    ]
    seconds = sum(each.get("seconds", 0) for each in entries)
    guarded = sum(each["guards_scratch"] for each in counted)
    lines.append(
        f"{len(counted)} distinct programs, {guarded} with guarded scratch, in {seconds:.0f} CPU-seconds; "
        f"{len(faults)} with faults"
    )
    verdicts = collections.defaultdict(list)
    for entry in counted:
        for target, verdict in entry.get("verdicts", {}).items():
            verdicts[target].append(verdict)
    for target, found in verdicts.items():
        kinds = collections.Counter(REFUSED if each.startswith(REFUSED) else each for each in found)
        lines.append(f"{target}: {len(found)} programs")
        lines += [f"{count:8} {count / len(found):6.1%} {kind}" for kind, count in kinds.most_common()]
    reasons = (re.sub(r"`\w\d*`", "a variable", each) for each in verdicts["cpu"] if each.startswith(REFUSED))
    lines.append("The commonest refusals on the CPU:")
    commonest = collections.Counter(reasons).most_common(_MOST_REASONS)
    return "\n".join(lines + [f"{count:8} {reason.partition(': ')[2]}" for reason, count in commonest])
