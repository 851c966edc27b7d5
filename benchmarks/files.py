"""Reading, writing and the library built-ins in scripts, beside what a Python user would call.

    python benchmarks/files.py [--only TEXT] [--repeats N] [--rows N]

Figures are the least of the repeats, with Fusile's code cache warm. Fusile's writes include an `fsync`.
"""

import argparse
import contextlib
import tempfile
import time

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import fusile

CHANCE = np.random.default_rng(0)


def file_cases(rows):
    x = CHANCE.normal(size=(rows, 20))
    frame = pd.DataFrame(x).rename(columns=str)
    yield (
        "write CSV",
        'write(X, "x.csv");',
        {"X": x},
        lambda: frame.to_csv("y.csv", header=False, index=False),
    )
    yield "read CSV", 'R = readMatrix("x.csv");', {}, lambda: pd.read_csv("x.csv", header=None).to_numpy()
    yield (
        "read CSV, PyArrow",
        'R = readMatrix("x.csv");',
        {},
        lambda: pd.read_csv("x.csv", header=None, engine="pyarrow").to_numpy(),
    )
    yield (
        "write Parquet",
        'write(X, "x.parquet");',
        {"X": x},
        lambda: pd.DataFrame(x, columns=frame.columns).to_parquet("y.parquet"),
    )
    yield "read Parquet", 'R = readMatrix("x.parquet");', {}, lambda: pd.read_parquet("x.parquet").to_numpy()
    yield (
        "read Parquet, checked",
        'R = readMatrix("x.parquet");',
        {},
        lambda: np.ascontiguousarray(pd.read_parquet("x.parquet", page_checksum_verification=True)),
    )
    frame.to_parquet("p.parquet")
    yield (
        "read pandas' Parquet",
        'R = readMatrix("p.parquet");',
        {},
        lambda: pd.read_parquet("p.parquet").to_numpy(),
    )
    np.save("x.npy", x)
    yield "read .npy", 'R = readMatrix("x.npy");', {}, lambda: np.load("x.npy")
    scipy.io.mmwrite("x.mtx", scipy.sparse.random_array((rows, rows), density=10 / rows, rng=0))
    yield (
        "read Matrix Market",
        'R = sum(readMatrix("x.mtx"));',
        {},
        lambda: scipy.io.mmread("x.mtx").tocsr().sum(),
    )
    scipy.io.mmwrite("d.mtx", x)
    yield "read dense .mtx", 'R = readMatrix("d.mtx");', {}, lambda: scipy.io.mmread("d.mtx")


def library_cases():
    legacy = np.random.RandomState(0)  # also MT19937
    yield "rand", "R = rand(2000, 2000, 0.0, 1.0, 1, 7);", {}, lambda: legacy.uniform(0, 1, (2000, 2000))
    x = CHANCE.normal(size=(500_000, 4))
    yield "order", "R = order(X, 0, true, false);", {"X": x}, lambda: x[np.argsort(x[:, 0], kind="stable")]
    codes = CHANCE.integers(0, 10, (200_000, 4)).astype(float)

    def one_hot():
        return (codes[:, :, None] == np.arange(10)).reshape(len(codes), -1).astype(float)

    yield "oneHot", "R = oneHot(X, fill(10, 1, 4));", {"X": codes}, one_hot
    i, j = CHANCE.integers(0, 100, (2, 2_000_000, 1))
    yield "ctable", "R = ctable(I, J);", {"I": i, "J": j}, lambda: np.bincount((i * (j.max() + 1) + j)[:, 0])


def network_cases():
    x, k = CHANCE.normal(size=(32, 32, 32, 32)).astype("f4"), CHANCE.normal(size=(32, 32, 3, 3)).astype("f4")
    given = {"X": x.reshape(32, -1), "K": k.reshape(32, -1)}

    def windows():
        return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))

    def product(subscripts, other):
        return lambda: np.ascontiguousarray(np.einsum(subscripts, windows(), other, optimize=True))

    sizes = "1, 1, 1, 1, 32, 32, 32, 32, 32, 32, 3, 3"
    yield (
        "conv2d",
        "R, h, w = conv2d(X, K, 32, 32, 32, 32, 3, 3, 1, 1, 1, 1);",
        given,
        product("ncyxrs,fcrs->nfyx", k),
    )
    yield (
        "conv2d_backward_filter",
        f"R = conv2d_backward_filter(X, X, {sizes});",
        given,
        product("ncyxrs,nfyx->fcrs", x),
    )
    flipped = k[:, :, ::-1, ::-1]
    yield (
        "conv2d_backward_data",
        f"R = conv2d_backward_data(K, X, {sizes});",
        given,
        product("nfyxrs,fcrs->ncyx", flipped),
    )

    def pooled():
        rows = np.maximum(x[:, :, ::2], x[:, :, 1::2])
        return np.maximum(rows[..., ::2], rows[..., 1::2])

    yield "max_pool2d", "R, h, w = max_pool2d(X, 32, 32, 32, 32, 2, 2, 2, 2, 0, 0);", given, pooled
    scores = x.reshape(1024, -1)
    yield "softmax", "R = softmax(X);", {"X": scores}, lambda: scipy.special.softmax(scores, axis=1)


def least(actions, repeats):
    """For each, seconds of the clock and of the CPU. They take turns, so a busy spell slows them alike."""
    times = {action: [] for action in actions}
    for _ in range(repeats + 1):
        for action in actions:
            start = time.perf_counter(), time.process_time()
            action()
            times[action].append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return [tuple(map(min, zip(*each[1:]))) for each in times.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, default=100_000, help="of the files")
    arguments = parser.parse_args()
    print(f"{'milliseconds':24}{'Fusile':>9}{'(CPU)':>9}{'peer':>9}{'(CPU)':>9}{'speed-up':>10}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, source, inputs, peer in (*file_cases(arguments.rows), *library_cases(), *network_cases()):

            def script(source=source, inputs=inputs):
                fusile.run(source=source, inputs=inputs)

            if name.startswith("write"):
                script()  # later cases read the file
            if arguments.only in name:
                ours, theirs = least([script, peer], arguments.repeats)
                figures = "".join(f"{1000 * each:9.1f}" for each in (*ours, *theirs))
                print(f"{name:24}{figures}{theirs[0] / ours[0]:9.2f}x", flush=True)


if __name__ == "__main__":
    main()
