"""Measure pipelines on a local Dask cluster of worker processes.

    python benchmarks/cluster.py [--only workloads,trips,memory,filters] [--workers N] [--rows N]
        [--repeats N]

`workloads` times four functions beside plain `dask.array`, on the same persisted partitions. `trips` counts
what an iterative regression moves. `memory` runs a regression on a file four times the workers' memory.
`filters` splits files of growing size for training and testing, and watches the client's memory.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from distributed import wait

import fusile
from fusile.cluster.connection import local_cluster

MIB = 2**20
COLUMNS, PARTITIONS, CENTRES = 64, 32, 16


def standardise(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def hessian_vector(X, w, v):
    return X.T @ (w * (X @ v))


def kmeans_step(X, C):
    distances = (X * X).sum(axis=1)[:, None] - 2 * X @ C.T + (C * C).sum(axis=1)
    members = (distances.argmin(axis=1)[:, None] == np.arange(len(C))).astype(X.dtype)
    return members.T @ X / np.maximum(members.sum(axis=0), 1)[:, None]


def logistic_gradient(X, y, w):
    return X.T @ (1 / (1 + np.exp(-(X @ w))) - y) / len(y)


def conjugate_gradients(X, y, trips):
    r = X.T @ y
    p, w, norm = r, np.zeros(X.shape[1]), r @ r
    for _ in range(trips):
        q = X.T @ (X @ p)
        step = norm / (p @ q)
        w, r = w + step * p, r - step * q
        previous, norm = norm, r @ r
        if norm == 0:
            break
        p = r + norm / previous * p
    return w


def partitions(rows):
    random = da.random.default_rng(0)
    X = random.standard_normal((rows, COLUMNS), chunks=(rows // PARTITIONS, -1)).persist()
    y = (X[:, 0] > 0).astype(float).persist()
    wait([X, y])
    return X, y


def finish(result):
    """A large result stays on the workers."""
    return wait(result.persist()) if result.nbytes > MIB else result.compute()


def counters(client):
    """The tasks that the workers have run, and the bytes that they have fetched from one another."""
    found = client.run(
        lambda dask_worker: (dask_worker.state.executed_count, dask_worker.transfer_outgoing_bytes_total)
    )
    return np.sum(list(found.values()), axis=0)


def measured(client, function, arguments, repeats):
    held = set(client.who_has())
    finish(function(*arguments))
    before, best = counters(client), math.inf
    for _ in range(repeats):
        # Until the scheduler forgets the last result, Dask would hand that back and compute nothing.
        while set(client.who_has()) - held:
            time.sleep(0.01)
        start = time.perf_counter()
        finish(function(*arguments))
        best = min(best, time.perf_counter() - start)
    return best, *(counters(client) - before) / repeats


def workloads(client, options):
    X, y = partitions(options.rows)
    random = np.random.default_rng(1)
    v, C = random.normal(size=COLUMNS) / 8, random.normal(size=(CENTRES, COLUMNS))
    print(f"{options.rows} x {COLUMNS} float64 in {PARTITIONS} partitions, on {options.workers} workers")
    print(f"{'':20}{'dask.array':>12}{'fusile':>10}{'speed-up':>10}{'tasks':>8}{'fusile':>8}{'share':>8}")
    speed_ups, shares = [], []
    for function, *arguments in (
        (standardise, X),
        (hessian_vector, X, y, v),
        (kmeans_step, X, C),
        (logistic_gradient, X, y, v),
    ):
        jitted = fusile.jit(function)
        np.testing.assert_allclose(jitted(*arguments)[:9], function(*arguments)[:9], rtol=1e-7)
        (plain, tasks, _), (ours, our_tasks, _) = (
            measured(client, each, arguments, options.repeats) for each in (function, jitted)
        )
        speed_ups.append(plain / ours)
        shares.append(our_tasks / tasks)
        times = f"{plain * 1e3:9.0f} ms{ours * 1e3:7.0f} ms{speed_ups[-1]:9.2f}x"
        print(f"{function.__name__:20}{times}{tasks:8.0f}{our_tasks:8.0f}{shares[-1]:8.2f}")
    speed_up, share = (math.prod(each) ** (1 / len(each)) for each in (speed_ups, shares))
    print(f"{'geometric mean':42}{speed_up:9.2f}x{share:24.2f}   (goals: 2x, 0.33)")


def trips(client, options):
    jitted, (few, many) = fusile.jit(conjugate_gradients), (2, 10)
    for rows in (options.rows, PARTITIONS * 64):
        X, y = partitions(rows)
        first, second = (np.array(measured(client, jitted, (X, y, count), 2)) for count in (few, many))
        seconds, tasks, moved = (second - first) / (many - few)
        cost = f"{seconds * 1e3:.0f} ms, {tasks:.0f} tasks, {moved / 1024:.1f} KiB between workers"
        print(f"a trip of CG on {X.nbytes / MIB:.0f} MiB: {cost}")
    print(next(line for line in jitted.explain(X, y, many).splitlines() if "per trip" in line).strip(" ="))


REGRESSION = """
X = readMatrix($X);
y = readMatrix($y);
beta = solve(t(X) @ X, t(X) @ y);
print(aggMax(abs(beta - 1.0)));
"""


def watched(folder, source, workers, limit, *arguments):
    """What a script prints, its seconds, and the peak memory of the command, which holds the scheduler."""
    (folder / "script.daph").write_text(source)
    command = [sys.executable, "-m", "fusile", "run", "--distributed", f"--workers={workers}"]
    command += [f"--worker-memory={limit}", "script.daph", *arguments]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return process.stdout.read(), time.perf_counter() - start, peak


def client_memory(folder, size, workers, limit):
    random, height = np.random.default_rng(0), 1 << 15
    blocks = math.ceil(size / (height * COLUMNS * 8))
    with open(folder / "X.npy", "wb") as X, open(folder / "y.npy", "wb") as y:
        for file, width in (X, COLUMNS), (y, 1):
            header = {"descr": "<f8", "fortran_order": False, "shape": (blocks * height, width)}
            np.lib.format.write_array_header_1_0(file, header)
        for _ in range(blocks):
            (block := random.random((height, COLUMNS)) - 0.5).tofile(X)
            block.sum(axis=1).tofile(y)
    printed, seconds, peak = watched(folder, REGRESSION, workers, limit, 'X="X.npy"', 'y="y.npy"')
    assert float(printed) < 1e-9
    return seconds, peak


def memory(options):
    total = options.workers * options.worker_memory * MIB
    for share in (0.25, 4):
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = client_memory(
                Path(folder), share * total, options.workers, options.worker_memory * MIB
            )
        data = f"{share * total / MIB:.0f} MiB, {share} times the workers' memory"
        print(
            f"regression on {data}: {seconds:.1f} s with start-up; the client peaks at {peak / MIB:.0f} MiB"
        )


MATRIX_FILTER = """
Z = readMatrix($name);
isTrain = Z[, 0] < 0.8;
train = Z[[isTrain, ]];
test = Z[[isTrain == 0, ]];
print(nrow(train));
print(mean(t(train) @ train) + mean(test));
"""
FRAME_FILTER = """
F = readFrame($name);
train = as.matrix(F[[as.matrix(F[, "c0"]) < 0.8, ]]);
registerView("f", F);
test = as.matrix(sql("SELECT c1, c2 * c3 AS p FROM f WHERE c0 >= 0.8"));
print(nrow(train));
print(mean(t(train) @ train) + mean(test));
"""


def save_cells(path, cells):
    if path.suffix == ".npy":
        return np.save(path, cells)
    table = pa.table({f"c{number}": column for number, column in enumerate(cells.T)})
    if path.suffix == ".csv":
        return pyarrow.csv.write_csv(table, path)
    return pq.write_table(table, path, row_group_size=1 << 16, use_dictionary=False)


def filters(options):
    for name, source in ("Z.npy", MATRIX_FILTER), ("F.parquet", FRAME_FILTER), ("F.csv", FRAME_FILTER):
        for size in (64, 256, 1024):
            with tempfile.TemporaryDirectory() as folder:
                cells = np.random.default_rng(0).integers(0, 10**6, (size * MIB // 128, 16)) / 10**6
                save_cells(Path(folder, name), cells)
                printed, seconds, peak = watched(
                    Path(folder), source, options.workers, "2GB", f'name="{name}"'
                )
            assert int(printed.split()[0]) == (cells[:, 0] < 0.8).sum()
            print(f"{name}, {size} MiB of cells: {seconds:.1f} s; the client peaks at {peak / MIB:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", default="workloads,trips,memory,filters")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rows", type=int, default=1 << 20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--worker-memory", type=int, default=400, metavar="MIB", help="for `memory`")
    options = parser.parse_args()
    chosen = options.only.split(",")
    if on_cluster := [each for each in (workloads, trips) if each.__name__ in chosen]:
        with local_cluster(options.workers) as client:
            for measure in on_cluster:
                measure(client, options)
    for measure in memory, filters:
        if measure.__name__ in chosen:
            measure(options)


if __name__ == "__main__":
    main()
