"""Model how each workload would use many threads, on a machine that has few.

    python benchmarks/scaling.py [--threads 64] [--only softmax,heat] [--launches]

Each program is linked with a stand-in for the thread pool, which claims that many threads, runs a launch's
tiles one by one and times each. The model then deals the tiles, in order, to whichever thread is free. It
knows nothing of memory bandwidth or of the cost of a launch, so it tells whether there are enough tiles, and
is an upper limit on the speed-up.
"""

import argparse
import copy
import heapq
import statistics
import time
import warnings
from collections import defaultdict

import numpy as np
from run import MIXED, WORKLOAD_FILES, chosen

import fusile
from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import I32, I64, PTR, Code, new_module
from fusile.lowlevel.machines import host_machine
from fusile.runtime import loader
from fusile.runtime.native import host
from fusile.runtime.native.records import as_pointer, return_if

LOG = np.zeros(1 << 22, np.int64)  # for each launch: its task, its tile count, and each tile's nanoseconds
USED, BUSY, FIRST = range(3)


def stand_in(threads):
    module = new_module()
    code = Code(module, "fusile_thread_count", I64, [I64])
    code.ret((code.arguments[0] > 0).select(code.arguments[0], threads))

    code = Code(module, "fusile_parallel_for", I32, [PTR, PTR, I64, I64])
    (task, environment, tiles, _), log = code.arguments, as_pointer(code.word(LOG.ctypes.data))
    used, busy = log.at(USED, I64), log.at(BUSY, I64)
    return_if(tiles <= 0, 0)
    with code.when(busy.load(I64).ne(0) | (used.load(I64) + tiles + FIRST + 2 > LOG.size)):
        code.ret(code.call_pointer(task, I32, environment, code.word(0), tiles))
    entry, status = log.at(used.load(I64) + FIRST, I64), code.variable(code.const(I32, 0))
    used.store(used.load(I64) + tiles + 2)
    busy.store(code.word(1))
    entry.store(task)
    entry.at(1, I64).store(tiles)
    with code.range(0, tiles) as tile:
        start = host.nanoseconds(code)
        status.set(status.get() | code.call_pointer(task, I32, environment, tile, tile + 1))
        entry.at(tile + 2, I64).store(host.nanoseconds(code) - start)
    busy.store(code.word(0))
    code.ret(status.get())
    return object_code(str(module), host_machine(), Effort.GLUE)


def link_with(image):
    """A program's own symbols come before those of the run time."""
    load = loader.load
    loader.load = lambda objects, exports, *rest: load(
        [*objects, *[image] * ("main" in exports)], exports, *rest
    )


def record(function, args, rounds):
    """Nanoseconds outside launches, and each launch's task and tile times: the least of the rounds."""
    outside, logs = [], []
    for _ in range(rounds + 1):
        own, LOG[USED] = copy.deepcopy(args), 0
        start = time.perf_counter_ns()
        function(*own)
        whole = time.perf_counter_ns() - start
        logs.append(LOG[FIRST : FIRST + LOG[USED]].copy())
        outside.append(whole - sum(tiles.sum() for _, tiles in launches_in(logs[-1])))
    alike = [log for log in logs if len(log) == len(logs[-1])]
    return min(outside), list(launches_in(np.min(alike, axis=0)))


def launches_in(log):
    while len(log):
        yield log[0], log[2 : 2 + log[1]]
        log = log[2 + log[1] :]


def finish_time(tiles, threads):
    free_at = [0] * threads
    for tile in tiles.tolist():
        heapq.heapreplace(free_at, free_at[0] + tile)
    return max(free_at)


def print_launches(launches, threads):
    by_task = defaultdict(list)
    for task, tiles in launches:
        by_task[task].append(tiles)
    for group in by_task.values():
        every, span = np.concatenate(group), sum(finish_time(tiles, threads) for tiles in group)
        print(
            f"  {len(group):6} launches of {len(every) / len(group):6.0f} tiles"
            f" of {every.mean() / 1e3:8.1f} µs: {every.sum() / threads / span:4.0%}, {span / 1e3:8.1f} µs"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", default=WORKLOAD_FILES[:1])
    parser.add_argument("--only", default="", help="groups or names, comma-separated")
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--launches", action="store_true", help="also show each kernel's launches")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    link_with(stand_in(options.threads))

    print(f"{'':22}{'ms':>8}{'launches':>10}{'in them':>9}{'efficiency':>12}{'speed-up':>10}")
    efficiencies, speedups = [], []
    for name, group, function, inputs in chosen(options.workloads, options.only):
        compiled = fusile.jit(function, strict=group not in MIXED)
        outside, launches = record(compiled, inputs(np.random.default_rng(0)), options.rounds)
        inside = sum(tiles.sum() for _, tiles in launches)
        span = sum(finish_time(tiles, options.threads) for _, tiles in launches)
        row = f"{name:22}{(outside + inside) / 1e6:8.2f}{len(launches):10}"
        if launches:
            efficiencies.append(inside / options.threads / span)
            speedups.append((outside + inside) / (outside + span))
            row += f"{inside / (outside + inside):9.1%}{efficiencies[-1]:12.0%}{speedups[-1]:10.1f}"
        print(row, flush=True)
        if options.launches:
            print_launches(launches, options.threads)
    if speedups:
        efficiency, speedup = map(statistics.geometric_mean, (efficiencies, speedups))
        print(f"geomean of those that launch: efficiency {efficiency:.0%}, speed-up {speedup:.1f}")


if __name__ == "__main__":
    main()
