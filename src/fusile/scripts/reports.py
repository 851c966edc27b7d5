"""`--timing` and `--statistics`."""

from fusile.errors import Position
from fusile.library.scripts.sources import Sources
from fusile.library.scripts.timing import PHASES
from fusile.runtime.profile import Profile

_LONGEST_SOURCE = 60


def phase_times(startup: float) -> str:
    PHASES.switch(None)
    seconds = {"startup": startup + PHASES.seconds[None]}
    seconds |= {phase: PHASES.seconds[phase] for phase in ("parsing", "compilation", "execution")}
    seconds["total"] = sum(seconds.values())
    return "{" + ", ".join(f'"{phase}_seconds": {time:.6f}' for phase, time in seconds.items()) + "}"


def kernel_times(profile: Profile, sources: Sources) -> str:
    """The table of `--statistics`, slowest first. A fused kernel lists every line that it has a share in."""
    tallies = profile.tallies()
    total = max(PHASES.seconds["execution"], sum(tally.seconds for tally in tallies.values()), 1e-9)
    width = max([len("kernel"), *(len(step.title) for step in tallies)])
    rows = [f"{'seconds':>10} {'share':>6} {'calls':>9}  {'kernel':{width}}  source"]
    for step, tally in tallies.items():
        start = f"{tally.seconds:10.6f} {tally.seconds / total:6.1%} {tally.runs:9}  {step.title:{width}}"
        for filename, line in step.lines or [("", 0)]:
            text = (sources.line(Position(filename, line)) or "").strip()[:_LONGEST_SOURCE]
            rows.append(f"{start}  {filename}:{line}: {text}" if line else start.rstrip())
            start = " " * len(start)
    return "\n".join(rows)
