"""Measure how compile time grows with the length of a program.

    python benchmarks/compile_time.py [--only chain,loops,...] [--statements 100,1000]

The figures are seconds for a first call, with the compiler imported and an empty cache: the wait, and
in brackets the CPU time of all threads.
"""

import argparse
import os
import random
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scripts import long_script

import fusile
from fusile.runtime import cache

SIDE = 128
MOST_GROWTH = 1.5  # of the time per statement, from the shortest program to the longest

# Each statement is drawn from its kind's list, with arrays for a, b and c, and numbers for the rest.
KINDS = {
    "chain": [
        "A = A * {x} + {b}",
        "A = np.abs(A) - {x}",
        "A = np.maximum(A, {b}) * {x}",
        "A = np.tanh(A + {x})",
    ],
    "independent": ["r{n} = {a} * {x} + {b}", "r{n} = np.sqrt({a}) - {b}", "r{n} = np.minimum({a}, {x})"],
    "reductions": [
        "s += ({a} * {b}).sum()",
        "{a} = {b} - {c}.mean(axis=0)",
        "{a} = {b} / (np.abs({b}).max(axis=1, keepdims=True) + 1)",
    ],
    "in_place": ["{a} *= {x}", "{a}[1:] = {b}[:-1] * {x}", "{a}[{k}] += {b}[0]", "{a}[:, {k}] = {x}"],
    "scalars": [
        "s = s * {x} + {a}[{k}, 1]",
        "t = math.sqrt(abs(s)) - t * {x}",
        "{a}[{k}, 2] = min(s, t)",
        "s, t = t, s / (1 + t * t)",
    ],
    "branches": [
        "if {a}[{k}, 0] > s: s = s * {x} + t",
        "t = t * {x} if s > {a}[0, {k}] else s - t",
        "if {a}[{k}, 0] > {x}: {b} = {b} * {x} + {c}",
    ],
    "loops": [
        "for i in range(len({a})): s += {a}[i, {k}] * {x}",
        "for i in range(1, len({a})): {a}[{k}, i] = {a}[{k}, i - 1] * {x} + {b}[0, i]",
        "for _ in range(3): {a} = {a} * {x} + {b}",
        "while s > 2: s *= {x} / 2",
    ],
    "products": [
        "{a} = np.tanh({b} @ {c})",
        "{a} = {b}.T @ {c} * {x} / 128",
        "{a} = {b} - ({c} @ {b}[0]) / 128",
    ],
    "split": ["{a} = {b} * {x} + np.abs({c}) / 4", "s += ({a} * {b}).sum()", "log.append(s)"],
    "split_late": ["{a} = {b} * {x} + np.abs({c}) / 4", "s += ({a} * {b}).sum()"],
}
IN_REGIONS = {"split": "", "split_late": "log.append(s)"}  # with the last statement of each


def function_text(kind, count):
    rng = random.Random(0)
    lines = [
        rng.choice(KINDS[kind]).format(
            **dict(zip("abc", rng.sample("ABCDE", 3))), x=round(rng.random(), 3), k=rng.randrange(SIDE), n=n
        )
        for n in range(count)
    ]
    results = [line.partition(" ")[0] for line in lines if line.startswith("r")]
    body = [
        "s = t = A[0, 0]",
        *lines,
        IN_REGIONS.get(kind, ""),
        f"return A, B, C, D, E, s, t, {', '.join(results)}",
    ]
    return "import math\nimport numpy as np\ndef program(A, B, C, D, E, log):\n    " + "\n    ".join(body)


def first_call(kind, count, folder):
    """What compiles a new program of this kind, and runs it once."""
    if kind == "script":
        source = long_script(500, count).replace("print(", "text = (")
        return lambda: fusile.run(source=source, outputs=["s"])
    path = Path(folder, f"{kind}{count}.py")
    path.write_text(function_text(kind, count))
    function = fusile.jit(runpy.run_path(path)["program"], strict=kind not in IN_REGIONS)
    arrays = list(np.random.default_rng(0).random((5, SIDE, SIDE)))
    return lambda: function(*map(np.copy, arrays), [])


def seconds(kind, count, folder):
    call = first_call(kind, count, folder)
    cache.clear()
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu


def main():
    kinds = [*KINDS, "script"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default=",".join(kinds), help="default: %(default)s")
    parser.add_argument("--statements", default="100,1000", help="default: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - set(kinds):
        parser.error(f"there is no kind of program {', '.join(sorted(unknown))}")
    counts = [int(each) for each in options.statements.split(",")]

    missed = False
    print(f"{'Statements':14}{''.join(f'{count:16,}' for count in counts)}   Growth per statement")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FUSILE_CACHE_DIR"] = folder
        for kind in options.only.split(","):
            first_call(kind, 12, folder)()  # which imports what this kind needs
            times = [seconds(kind, count, folder) for count in counts]
            growth = (times[-1][1] / counts[-1]) / (times[0][1] / counts[0])
            missed |= growth > MOST_GROWTH
            figures = "".join(f"{wall:8.2f} ({cpu:5.2f})" for wall, cpu in times)
            print(f"{kind:14}{figures}{growth:7.2f}{'  MISSED' * (growth > MOST_GROWTH)}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
