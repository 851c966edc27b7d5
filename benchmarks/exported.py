#!/usr/bin/env python3
"""Export workloads or a model, and time each beside `jit`. Then time an import and a first call."""

import argparse
import contextlib
import copy
import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from run import WORKLOAD_FILES, agrees, chosen, geomean, identity, timed

import fusile

START = """
import time, numpy
x = numpy.ones(100)
start = time.perf_counter()
import shipped
shipped.doubled(x)
print(time.perf_counter() - start)
"""


def doubled(x):
    return 2 * x


def workloads(only):
    """For each: its name, what to export, the example, the arguments, the jitted twin and the oracle."""
    for name, _, function, inputs in chosen(WORKLOAD_FILES[:1], only):
        arguments = tuple(inputs(np.random.default_rng(0)))
        yield name, function, arguments, arguments, fusile.jit(function, strict=True), function


def routines():
    """Those for which a library has its own code, and `jit` calls NumPy's."""

    def sort(x):
        return np.sort(x)

    def argsort(x):
        return np.argsort(x)

    def median(x):
        return np.median(x)

    def solve(a):
        return np.linalg.solve(a, a[0] + 1)

    def fft(x):
        return np.fft.fft(x)

    def fft_of_1000(x):
        return np.fft.fft(x)

    shapes = {
        sort: 10**5,
        argsort: 10**5,
        median: 10**5,
        solve: (300, 300),
        fft: (64, 1024),
        fft_of_1000: (64, 1000),
    }
    for function, shape in shapes.items():
        arguments = (np.random.default_rng(0).standard_normal(shape),)
        yield function.__name__, function, arguments, arguments, fusile.jit(function, strict=True), function


def encoder(path):
    from fusile.onnx import InferenceSession

    session, ids = InferenceSession(path, strict=True), np.random.default_rng(0).integers(1000, 2000, (8, 64))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def run(*arrays):
        return tuple(session.run(None, dict(zip(feed, arrays))))

    yield "model", session, feed, tuple(feed.values()), run, run


def typical_times(calls, arguments, rounds):
    """Medians. The calls take turns, and each turn's first call only wakes that side's threads."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for own, call in zip(times, calls):
            timed(call, identity, arguments)
            stop = time.perf_counter() + 0.02
            while time.perf_counter() < stop:
                own.append(timed(call, identity, arguments)[0])
    return [np.median(each) for each in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="fusion,matmul,loops", help="groups or names, comma-separated")
    parser.add_argument(
        "--encoder", metavar="FILE.onnx", help="time the model of examples/sentences.py instead"
    )
    parser.add_argument("--routines", action="store_true", help="time sorts, a solver and FFTs instead")
    parser.add_argument("--cpus", help="levels, comma-separated")
    parser.add_argument("--keep", metavar="FOLDER", help="export there, or time what is there already")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    others = encoder(options.encoder) if options.encoder else routines() if options.routines else None
    rows, ratios = list(others or workloads(options.only)), []
    with contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder:
        functions = {doubled: [(np.ones(100),)]} | {thing: [example] for _, thing, example, *_ in rows}
        if not Path(folder, "shipped").exists():
            fusile.export(functions, Path(folder, "shipped"), cpus=options.cpus and options.cpus.split(","))
        sys.path.insert(0, folder)
        for name, _, _, arguments, jitted, oracle in rows:
            exported = getattr(importlib.import_module("shipped"), name)
            wanted = oracle(*copy.deepcopy(arguments))
            assert all(agrees(each(*copy.deepcopy(arguments)), wanted) for each in (exported, jitted)), name
            ours, theirs = typical_times([exported, jitted], arguments, options.rounds)
            ratios.append(ours / theirs)
            print(
                f"{name:22}{1e3 * ours:9.3f} ms exported {1e3 * theirs:9.3f} ms under jit {ratios[-1]:6.2f}"
            )
        starts = [float(subprocess.check_output([sys.executable, "-c", START], cwd=folder)) for _ in range(5)]
    print(f"geometric mean {geomean(ratios):.2f}; import and first call {1e3 * np.median(starts):.1f} ms")


if __name__ == "__main__":
    main()
