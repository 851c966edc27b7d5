#!/usr/bin/env python3
"""Time every workload beside NumPy at sizes from about ten elements up.

Each size halves the long axes of the workload's own arguments as often as it takes. A size at which
NumPy refuses them is left out. A mark follows a ratio under 0.9 that costs more than a microsecond.
"""

import argparse
import copy
import math
import sys
import time
import warnings

import numpy as np
import scipy.sparse as sp
from run import WORKLOAD_FILES, agrees, chosen

import fusile

SIZES = [10, 100, 1_000, 10_000, 100_000, 1_000_000]
SHORT = 4  # an axis of colours or coordinates keeps its extent


def halved_shape(shape, times):
    return tuple(extent if extent <= SHORT else max(SHORT, extent >> times) for extent in shape)


def halved(value, times):
    if isinstance(value, dict):
        return {key: halved(each, times) for key, each in value.items()}
    if sp.issparse(value):
        shape, per_row = halved_shape(value.shape, times), value.nnz / value.shape[0]
        return 0.1 * sp.random_array(shape, density=min(0.5, per_row / shape[1]), format="csr", rng=0)
    if isinstance(value, np.ndarray):
        return value[tuple(map(slice, halved_shape(value.shape, times)))].copy()
    return value


def elements(value, times):
    shape = halved_shape(getattr(value, "shape", ()), times)
    return shape[0] * value.nnz / value.shape[0] if sp.issparse(value) else math.prod(shape)


def shrunk(args, size):
    """The arguments, with the largest as near to `size` elements as halving gets."""
    times = min(range(24), key=lambda n: abs(math.log(max(elements(each, n) for each in args) / size)))
    return [halved(each, times) for each in args]


def let_threads_rest():
    """After a large product, BLAS's threads spin for a while on the CPUs that the next side needs."""
    for _ in range(20):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def best_times(calls, args, rounds, fresh=True):
    """Seconds per call. Short calls are timed in batches. If `fresh`, each has arguments of its own."""
    best, batch = [math.inf] * len(calls), 1
    for _ in range(rounds):
        for number, call in enumerate(calls):
            let_threads_rest()
            stop = time.perf_counter() + 0.01
            while time.perf_counter() < stop:
                copies = [copy.deepcopy(args) if fresh else args for _ in range(batch)]
                start = time.perf_counter()
                for each in copies:
                    call(*each)
                best[number] = min(best[number], (time.perf_counter() - start) / batch)
                batch = 10 if best[number] < 5e-6 else 1
    return best


def is_short(theirs, ours):
    return ours > max(theirs / 0.9, theirs + 1e-6)


def cell(theirs, ours):
    return f"{theirs / ours:10.2f}{'!' if is_short(theirs, ours) else 'x'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=WORKLOAD_FILES)
    parser.add_argument("--only", default="", help="groups or names, comma-separated")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--largest-first", action="store_true", help="smaller sizes reuse its code")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    print(f"{'speed-up at':22}" + "".join(f"{size:>11,}" for size in SIZES))
    short = 0
    for name, group, fn, inputs in chosen(options.workloads, options.only):
        full, cells = inputs(np.random.default_rng(0)), {}
        fast = fusile.jit(fn, strict=group != "everyday")
        for size in sorted(SIZES, reverse=options.largest_first):
            args = shrunk(full, size)
            try:
                want = fn(*copy.deepcopy(args))
            except (ValueError, IndexError):
                continue
            if not agrees(fast(*copy.deepcopy(args)), want):
                sys.exit(f"{name} differs from NumPy at {size} elements")
            times = best_times([fn, fast], args, options.rounds)
            cells[size], short = cell(*times), short + is_short(*times)
        print(f"{name:22}" + "".join(cells.get(size, f"{'-':>11}") for size in SIZES), flush=True)
    print(f"{short} short")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
