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
    X = Y / (sum(Y, 0) + 1.0);
    if ($strings) name = upper("y" + i);
}
print(sum(X) + name);
"""
WITH_PEAK = """
import fusile.cli
fusile.cli.main()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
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
    def script(self, source, *arguments, empty_cache=False, start=("-m", "fusile")):
        """The seconds of the whole process, its last line of output, and what `--timing` says."""
        script = Path(self.folder, "script.daph")
        script.write_text(source)
        cache = tempfile.mkdtemp(dir=self.folder) if empty_cache else os.path.join(self.folder, "code")
        command = [sys.executable, *start, "run", "--timing", script, *arguments]
        environment, began = self.environment | {"FUSILE_CACHE_DIR": cache}, time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        whole = {"seconds": time.perf_counter() - began, "last": done.stdout.splitlines()[-1]}
        return whole | json.loads(done.stderr)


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
    def peak(*arguments):
        runs = [processes.script(MEMORY, *arguments, start=("-c", WITH_PEAK)) for _ in range(2)]
        return int(runs[-1]["last"]) / 1024  # the first has compiled

    loops = {"false": "a native loop", "true": "a loop that Python runs"} if sys.platform == "linux" else {}
    for strings, kind in loops.items():
        few, many = (peak(f"trips={trips}", f"strings={strings}") for trips in (100, 10_000))
        yield f"Peak memory of 10,000 trips beyond {few:.0f} MiB for 100: {kind}", many - few, 4, "MiB"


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
