"""Measure what Fusile costs besides the work itself: compiling, starting, calling and memory.

    python benchmarks/overheads.py [--only first_call,warm_start,...] [--repeats N]

Every figure comes from new processes, with a code cache of their own. Times are the least of the repeats.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from probes import fusion_workloads

MIB = 2**20
SCRATCH_ALLOWANCE = 2 * MIB  # tile scratch, partial results and the stacks of threads


class Processes:
    def __init__(self, folder, repeats):
        self.folder, self.repeats = folder, repeats
        # An installed package has its bytecode on disk, even where a checkout is not allowed to.
        self.environment = os.environ | {"PYTHONPYCACHEPREFIX": os.path.join(folder, "bytecode")}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.run("first_call", "softmax")

    def run(self, probe, *args, empty_cache=False):
        cache = tempfile.mkdtemp(dir=self.folder) if empty_cache else os.path.join(self.folder, "code")
        command = [sys.executable, Path(__file__).with_name("probes.py"), probe, json.dumps(args)]
        environment = self.environment | {"FUSILE_CACHE_DIR": cache}
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    def least(self, probe, *args, empty_cache=False):
        return min(self.run(probe, *args, empty_cache=empty_cache) for _ in range(self.repeats))


# Each measurement yields rows: what, the figure, the most that it should be, and the unit.


def first_call(processes):
    yield (
        "First call of softmax, empty cache",
        processes.least("first_call", "softmax", empty_cache=True),
        0.5,
        "s",
    )


def cold_start(processes):
    yield (
        "Import and first call of softmax, empty cache",
        processes.least("start", True, empty_cache=True)[0],
        None,
        "s",
    )


def warm_start(processes):
    processes.run("start", True)
    (ours, xdsl_modules), (theirs, _) = processes.least("start", True), processes.least("start", False)
    yield "Import and first call, warm cache, over NumPy's", ours - theirs, 0.15, "s"
    yield "  xDSL modules imported", xdsl_modules, 0, ""


def cached_call(processes):
    yield "Cached call on 8-element arrays", processes.least("cached_call") * 1e6, 1, "µs"


def memory(processes):
    if sys.platform != "linux":
        return
    for name in fusion_workloads():
        processes.run("first_call", name)
        extra = processes.run("extra_memory", name)
        yield f"Peak memory beyond results: {name}", extra / MIB, SCRATCH_ALLOWANCE / MIB, "MiB"
    half, whole = (processes.run("attention_memory", length) / MIB for length in (4096, 8192))
    yield "Peak memory beyond results: attention of 4096", half, None, "MiB"
    yield "  of 8192", whole, 2.5 * half, "MiB"


def sizes(processes):
    yield "Compilations of softmax for 50 sizes", processes.run("compilations", empty_cache=True), 3, ""


def trips(processes):
    few, many = (processes.least("compile_loop", count, empty_cache=True) for count in (100, 10**7))
    yield "Compiling a loop of 100 trips", few, None, "s"
    yield "  of 10,000,000 trips", many, 1.25 * few, "s"


MEASUREMENTS = {
    each.__name__: each for each in (first_call, cold_start, warm_start, cached_call, memory, sizes, trips)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default=",".join(MEASUREMENTS), help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - set(MEASUREMENTS):
        parser.error(f"there is no measurement {', '.join(sorted(unknown))}")

    missed = False
    with tempfile.TemporaryDirectory() as folder:
        processes = Processes(folder, options.repeats)
        for name in options.only.split(","):
            for what, figure, most, unit in MEASUREMENTS[name](processes):
                over = most is not None and figure > most
                verdict = "" if most is None else f"{'MISSES' if over else 'meets':7}{most:.3g} {unit}"
                print(f"{what:50}{figure:8.3g} {unit:5}{verdict}".rstrip(), flush=True)
                missed |= over
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
