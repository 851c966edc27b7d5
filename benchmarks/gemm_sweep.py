"""Time Fusile's matrix product against NumPy's BLAS over square, odd, skinny and transposed shapes.

    python benchmarks/gemm_sweep.py [--threads N] [--plot sweep.png]

Both sides get the same number of threads and allocate their result; packing is included.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

SQUARE = 8, 16, 32, 64, 128, 256, 512, 1024, 2048
ODD = 9, 31, 67, 101, 255, 515, 1001
SKINNY = 8, 32, 128
LONG = 2048
TINY_LAG = 1e-6  # seconds; a product that is no further behind than this is not counted as slow
BLAS_SPIN = 0.15  # seconds for which BLAS's idle threads keep their cores busy


@dataclass(frozen=True)
class Case:
    family: str
    m: int
    n: int
    k: int
    orders: str = "CC"  # of A and B: row-major (C) or transposed (F)

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} {self.orders}"


CASES = [
    *(Case("square", size, size, size) for size in SQUARE),
    *(Case("odd", size, size + 2, size - 2) for size in ODD),
    *(
        Case("skinny", *shape)
        for s in SKINNY
        for shape in ((s, LONG, LONG), (LONG, s, LONG), (LONG, LONG, s), (s, s, LONG))
    ),
    *(Case("transposed", *[size] * 3, orders) for size in (24, 200, 1000) for orders in ("CF", "FC", "FF")),
    Case("transposed", 8, LONG, LONG, "CF"),
    Case("transposed", LONG, 8, LONG, "FC"),
]


def best_time(product: Callable, a, b, seconds: float) -> float:
    """The least time of a call, over at least two samples that are long enough for the clock."""
    calls = max(1, 200_000 // (a.size * b.shape[1] + 2000))
    samples, deadline = [], time.perf_counter() + seconds
    while len(samples) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(calls):
            product(a, b)
        samples.append((time.perf_counter() - start) / calls)
    return min(samples)


def measure(product: Callable, case: Case, dtype: str, options: argparse.Namespace) -> tuple[float, float]:
    """Seconds for Fusile and for NumPy. They take turns, so that both meet the same disturbances."""
    import numpy as np

    rng = np.random.default_rng(0)
    a = np.asarray(rng.random((case.m, case.k), dtype), order=case.orders[0])
    b = np.asarray(rng.random((case.k, case.n), dtype), order=case.orders[1])
    np.testing.assert_allclose(product(a, b), a @ b, rtol=100 * np.finfo(dtype).eps)
    ours, theirs = [], []
    for _ in range(options.rounds):
        if options.threads > 1:
            time.sleep(BLAS_SPIN)
        ours.append(best_time(product, a, b, options.seconds))
        theirs.append(best_time(np.matmul, a, b, options.seconds))
    return min(ours), min(theirs)


def save_plot(speedups: dict[str, list[float]], options: argparse.Namespace) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(11, 5), layout="constrained")
    for dtype, ratios in speedups.items():
        axes.plot(ratios, "o", label=f"{dtype}, geomean {statistics.geometric_mean(ratios):.2f}")
    for index, case in enumerate(CASES):
        if index == 0 or case.family != CASES[index - 1].family:
            axes.axvline(index - 0.5, color="lightgrey")
            axes.text(index, 1.01, case.family, transform=axes.get_xaxis_transform())
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(CASES)), map(str, CASES), rotation=90, fontsize=8)
    axes.set(
        xlabel="M x N x K, and the orders of A and B",
        ylabel=f"speed-up over NumPy, threads: {options.threads}",
    )
    axes.set_ylim(bottom=0)
    axes.legend()
    figure.savefig(options.plot, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--rounds", type=int, default=4, help="turns that each side gets on each shape")
    parser.add_argument("--seconds", type=float, default=0.03, help="the least length of a turn")
    parser.add_argument("--plot", help="save a plot here (needs matplotlib)")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)  # read when NumPy is first imported

    import fusile

    product, speedups = fusile.jit(lambda a, b: a @ b, strict=True, threads=options.threads), {}
    for dtype in options.dtypes:
        print(f"{dtype:31}{'Fusile µs':>12}{'GFLOP/s':>9}{'NumPy µs':>12}{'GFLOP/s':>9}{'speed-up':>10}")
        ratios, slow = speedups.setdefault(dtype, []), []
        for case in CASES:
            times = ours, theirs = measure(product, case, dtype, options)
            ratios.append(theirs / ours)
            if ratios[-1] < 0.9 and ours - theirs > TINY_LAG:
                slow.append(str(case))
            columns = "".join(f"{t * 1e6:12.1f}{2e-9 * case.m * case.n * case.k / t:9.1f}" for t in times)
            print(f"{case.family:11}{case!s:20}{columns}{ratios[-1]:10.2f}", flush=True)
        print(f"geomean {statistics.geometric_mean(ratios):.2f}; under 0.9: {', '.join(slow) or 'none'}\n")
    if options.plot:
        save_plot(speedups, options)


if __name__ == "__main__":
    main()
