"""Measure DaphneDSL scripts: speed beside `fusile.jit`, start-up, compile time and memory.

    python benchmarks/scripts.py [--only speed,hello,long,memory] [--repeats N]

Times are the least of the repeats. Every process has a code cache of its own.
"""

import argparse
import functools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from overheads import Processes
from script_workloads import PAIRS

import fusile

MEMORY = """
X = rand(500, 500, 0.0, 1.0, 1.0, 1);
name = "x";
for (i in 1:$trips) {
    Y = X * 0.5 + 0.25;
    X = t(Y) + 0.0;
    if ($strings) name = upper("y" + i);
}
print(sum(X) + name);
"""
LINES = [
    "{a} = {b} * 0.5 + {c} * {x};",
    "{a} = tanh({b} @ t({c}) @ {a});",
    "{a} = ({b} - mean({b}, 1)) / (stddev({b}, 1) + 1.0);",
    "s = s * 0.5 + mean({a} * {b});",
    "{a}[{k}, ] = {b}[0, ] + s;",
    "if (s > {x}) {a} = {b} - {c}; else {a} = abs({c});",
    "for (i in 1:3) {a} = sin({a}) + {b} * {x};",
    "while (s > 2.0) s = s / 2.0;",
    'print("step {k}: " + sum({a}));',
]


class Scripts(Processes):
    def script(self, source, *arguments, empty_cache=False):
        """The seconds and the peak MiB of the whole process, and what `--timing` says."""
        script = Path(self.folder, "script.daph")
        script.write_text(source)
        cache = tempfile.mkdtemp(dir=self.folder) if empty_cache else os.path.join(self.folder, "code")
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "fusile", "run", "--timing", script, *arguments],
            env=self.environment | {"FUSILE_CACHE_DIR": cache},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        report = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0, report.decode()
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return {"seconds": time.perf_counter() - start, "peak": peak, **json.loads(report)}


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


# Each measurement yields rows: what, the figure, the most that it should be, and the unit.


def speed(processes):
    for name, (source, function, make_inputs) in PAIRS.items():
        inputs = make_inputs(np.random.default_rng(0))
        script = functools.partial(fusile.run, source=source, inputs=inputs, outputs=["result"])
        jitted = functools.partial(fusile.jit(function, strict=True), **inputs)
        np.testing.assert_allclose(script()["result"], jitted(), rtol=1e-5, atol=1e-8)
        ours, theirs = np.min(
            [(seconds(script), seconds(jitted)) for _ in range(3 * processes.repeats)], axis=0
        )
        yield f"{name}: the script's time over jit's {theirs * 1e3:.0f} ms", ours / theirs, 1.1, ""


def hello(processes):
    run = functools.partial(processes.script, 'print("Hello world!");')
    run()
    yield (
        "Hello world, empty cache",
        min(run(empty_cache=True)["seconds"] for _ in range(processes.repeats)),
        1,
        "s",
    )
    yield "Hello world, warm", min(run()["seconds"] for _ in range(processes.repeats)), 0.4, "s"


def long_script(rows, lines=1000):
    rng = random.Random(0)
    text = [f"{name} = rand({rows}, 20, 0.0, 1.0, 1.0, {seed});" for seed, name in enumerate("ABCDE")] + [
        "s = 1.0;"
    ]
    while len(text) < lines:
        names = dict(zip("abc", rng.sample("ABCDE", 3)))
        text.append(rng.choice(LINES).format(**names, x=round(rng.random(), 2), k=rng.randrange(rows)))
    return "\n".join(text)


def long(processes):
    for rows in (10, 20_000):
        report = processes.script(long_script(rows, 1000), empty_cache=True)
        compiling = report["parsing_seconds"] + report["compilation_seconds"]
        yield f"Compiling 1,000 lines on matrices of {rows} x 20, empty cache", compiling, 10, "s"


def memory(processes):
    for strings, kind in (("false", "a native loop"), ("true", "a loop that Python runs")):
        peaks = []
        for trips in (100, 10_000):
            processes.script(MEMORY, "trips=" + str(trips), "strings=" + strings)
            peaks.append(processes.script(MEMORY, f"trips={trips}", f"strings={strings}")["peak"])
        yield f"Peak memory of 10,000 trips over that of 100, {kind}", peaks[1] - peaks[0], 4, "MiB"


MEASUREMENTS = {each.__name__: each for each in (speed, hello, long, memory)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default=",".join(MEASUREMENTS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        processes = Scripts(folder, options.repeats)
        processes.script(long_script(50_000, lines=20))  # which writes the bytecode of the whole compiler
        for name in options.only.split(","):
            for what, figure, most, unit in MEASUREMENTS[name](processes):
                verdict = "" if figure <= most else "  MISSED"
                print(f"{what:72}{figure:8.2f} {unit:4}(at most {most}){verdict}", flush=True)


if __name__ == "__main__":
    main()
