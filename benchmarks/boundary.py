"""Measure what the boundary with Python costs: callouts, exits and calls.

    python benchmarks/boundary.py [--only log_lines ...] [--repeats N]

The two sides of a row take turns, and each time is the least of the repeats. The rows against Numba need it.
"""

import argparse
import array
import copy
import io
import sys
import time

import cliffs
import numpy as np

import fusile


def seconds(sides, arguments, repeats):
    """Of each side, after one call that compiles."""
    times = [[] for _ in sides]
    for _ in range(1 + repeats):
        for side, own in zip(sides, times):
            given = arguments()
            start = time.perf_counter()
            side(*given)
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]


def quiet(x, log):
    level = 0.0
    for i in range(len(x)):
        level = 0.9 * level + 0.1 * x[i] * x[i]
    return level


def logging(x, log):
    level = 0.0
    for i in range(len(x)):
        level = 0.9 * level + 0.1 * x[i] * x[i]
        if i % 100_000 == 0:
            print(f"step {i}: {level:.4f}", file=log)
    return level


def appending(x, log):
    level, levels = 0.0, array.array("d")
    for i in range(len(x)):
        level = 0.9 * level + 0.1 * x[i] * x[i]
        levels.append(level)
    return levels


def only_python(x, log):
    for i in range(len(x)):
        log.write(hex(i))


def hashed_updates(table, keys):
    for key in keys:
        table[int(key) * 2654435761 // 64 % len(table)] += 1


# Each measurement yields rows: what, the two times, and the most that their ratio should be.


def log_lines(repeats):
    x = np.random.default_rng(0).random(1_000_000)
    times = seconds([fusile.jit(logging), fusile.jit(quiet)], lambda: (x, io.StringIO()), repeats)
    yield "A million trips with ten log lines, against none", *times, 1.3


def every_trip(repeats):
    x = np.random.default_rng(0).random(100_000)
    for function in (appending, only_python):
        times = seconds([fusile.jit(function), function], lambda: (x, io.StringIO()), repeats)
        yield f"Python on every trip ({function.__name__}), against Python", *times, 1.03


def large_table(repeats):
    compiled, table = fusile.jit(hashed_updates), np.zeros(30_000_000)
    keys = np.random.default_rng(0).integers(0, 2**30, 100)
    compiled(np.zeros(100), keys)
    times = seconds([compiled, hashed_updates], lambda: (table, keys), repeats)
    yield "100 hashed updates of a large table, against Python", *times, 1


def against_numba(repeats):
    import numba

    split = cliffs.split
    for name in ("recursion", "masked_product"):
        _, function, inputs = cliffs.WORKLOADS[name]
        ours, theirs, given = (
            fusile.jit(function, strict=True),
            numba.njit(function),
            inputs(np.random.default_rng(0)),
        )
        cliffs.split = numba.njit(split)  # Numba needs each helper decorated, while it compiles
        theirs(*copy.deepcopy(given))
        cliffs.split = split
        yield (
            f"{name}, against Numba",
            *seconds([ours, theirs], lambda given=given: copy.deepcopy(given), repeats),
            1 / 0.9,
        )


MEASUREMENTS = {each.__name__: each for each in (log_lines, every_trip, large_table, against_numba)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=MEASUREMENTS)
    parser.add_argument("--repeats", type=int, default=25)
    options, missed = parser.parse_args(), False
    for name in options.only:
        for what, ours, theirs, most in MEASUREMENTS[name](options.repeats):
            verdict = "meets" if ours <= most * theirs else "MISSES"
            print(
                f"{what:56}{ours * 1e3:9.3f} ms{theirs * 1e3:9.3f} ms{ours / theirs:7.2f}",
                f" {verdict} {most:.3g}",
                flush=True,
            )
            missed |= verdict != "meets"
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
