"""`--timing` and `--statistics`."""

from fusile.errors import Position
from fusile.runtime.scripts.sources import Sources
from fusile.runtime.scripts.timing import KERNELS, PHASES, Timed

_LONGEST_SOURCE = 60


def phase_times(startup: float) -> str:
    PHASES.switch(None)
    seconds = {"startup": startup + PHASES.seconds[None]}
    seconds |= {phase: PHASES.seconds[phase] for phase in ("parsing", "compilation", "execution")}
    seconds["total"] = sum(seconds.values())
    return "{" + ", ".join(f'"{phase}_seconds": {time:.6f}' for phase, time in seconds.items()) + "}"


def kernel_times(sources: Sources) -> str:
    """The slowest first. A fused kernel lists every line that it computes a piece of."""
    KERNELS.switch(None)
    times: dict[Timed, float] = {key: time for key, time in KERNELS.seconds.items() if isinstance(key, tuple)}
    total = max(PHASES.seconds["execution"], sum(times.values()), 1e-9)
    width = max([len("kernel"), *(len(name) for name, _ in times)])
    rows = [f"{'seconds':>10} {'share':>6} {'calls':>9}  {'kernel':{width}}  source"]
    for (name, lines), time in sorted(times.items(), key=lambda item: -item[1]):
        start = f"{time:10.6f} {time / total:6.1%} {KERNELS.counts[name, lines]:9}  {name:{width}}"
        for filename, line in lines or [("", 0)]:
            text = (sources.line(Position(filename, line)) or "").strip()[:_LONGEST_SOURCE]
            rows.append(f"{start}  {filename}:{line}: {text}" if line else start.rstrip())
            start = " " * len(start)
    return "\n".join(rows)
