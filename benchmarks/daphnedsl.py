"""Times DaphneDSL scripts beside the same algorithms under `fusile.jit`, and times whole processes.

python benchmarks/daphnedsl.py [name ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fusile

EXAMPLES = Path(__file__).parents[1] / "examples"


def regression(X, y):
    w = np.zeros(X.shape[1])
    residual = X.T @ y
    direction = residual
    error = np.sum(residual**2)
    for _ in range(10):
        if error <= 0:
            break
        image = X.T @ (X @ direction) + 0.001 * direction
        rate = error / np.sum(direction * image)
        w = w + rate * direction
        residual = residual - rate * image
        previous, error = error, np.sum(residual**2)
        direction = residual + error / previous * direction
    return w


def kmeans(X, centres):
    clusters = np.arange(len(centres))
    for _ in range(10):
        distances = X @ centres.T * -2.0 + np.sum(centres**2, axis=1)
        members = (np.argmin(distances, axis=1)[:, None] == clusters).astype(np.float64)
        counts = members.sum(axis=0)[:, None]
        moved = (members.T @ X + centres * (counts == 0)) / np.maximum(counts, 1)
        change = np.sum(np.abs(moved - centres))
        centres = moved
        if change == 0:
            break
    return centres


def pagerank(links):
    n = len(links)
    degrees = links.sum(axis=0)
    ranks = np.full(n, 1.0 / n)
    for _ in range(10):
        stranded = np.sum(ranks * (degrees == 0))
        following = 0.85 * (links @ (ranks / np.maximum(degrees, 1))) + (0.15 + 0.85 * stranded) / n
        change = np.sum(np.abs(following - ranks))
        ranks = following
        if change < 0:
            break
    return ranks


def components(edges):
    labels = np.arange(1.0, len(edges) + 1)
    changes = 1
    while changes > 0:
        following = np.maximum((edges * labels).max(axis=1), labels)
        changes = np.sum(following != labels)
        labels = following
    return labels


def nmf(V, W, H):
    for _ in range(10):
        H = H * (W.T @ V) / (W.T @ W @ H + 1e-9)
        W = W * (V @ H.T) / (W @ (H @ H.T) + 1e-9)
    return W


def entropy(P):
    return np.sum(P * np.log(P), axis=1) + np.sqrt(P).sum(axis=1)


def softmax(X):
    E = np.exp(X - X.max(axis=1, keepdims=True))
    return E / E.sum(axis=1, keepdims=True)


def recurrence(X):
    A = X.copy()
    for i in range(1, A.shape[0]):
        for j in range(1, A.shape[1]):
            A[i, j] = 0.25 * (A[i - 1, j] + A[i, j - 1]) + A[i, j]
    return A


def collatz(n):
    steps = 0
    for start in range(1, n + 1):
        x = start
        while x != 1:
            x = x // 2 if x % 2 == 0 else 3 * x + 1
            steps += 1
    return steps


def example(name, call):
    """The example's function, without the lines that try it."""
    return (EXAMPLES / f"{name}.daph").read_text().partition("# Try it")[0] + call


def workloads():
    random = np.random.default_rng(0).random

    def graph(n, degree):
        half = np.triu(random((n, n)) < degree / n, 1)
        return (half | half.T).astype(np.float64)

    yield (
        regression,
        example("regression", "R = regression(X, y, 0.001, 0.0, 10);"),
        lambda: {"X": random((100_000, 100)), "y": random(100_000)},
    )
    yield (
        kmeans,
        example("kmeans", "R = kmeans(X, centres, 10);"),
        lambda: {"X": random((100_000, 30)), "centres": random((16, 30))},
    )
    yield (
        pagerank,
        example("pagerank", "R = pagerank(links, 0.85, 0.0, 10);"),
        lambda: {"links": graph(3000, 10)},
    )
    yield components, example("components", "R = components(edges);"), lambda: {"edges": graph(2500, 5)}
    yield (
        nmf,
        example("nmf", "R, H = nmf(V, W, H, 10);"),
        lambda: {"V": random((3000, 1000)), "W": random((3000, 20)), "H": random((20, 1000))},
    )
    yield entropy, "R = sum(P * ln(P), 0) + sum(sqrt(P), 0);", lambda: {"P": random((20_000, 500))}
    yield softmax, "E = exp(X - aggMax(X, 0)); R = E / sum(E, 0);", lambda: {"X": random((20_000, 500))}
    yield (
        recurrence,
        """R = X;
        for (i in 1:nrow(R) - 1) for (j in 1:ncol(R) - 1)
            R[i, j] = 0.25 * (R[i - 1, j] + R[i, j - 1]) + R[i, j];""",
        lambda: {"X": random((3000, 3000))},
    )
    yield (
        collatz,
        """R = 0;
        for (start in 1:n) {
            x = start;
            while (x != 1) { x = x % 2 == 0 ? x / 2 : 3 * x + 1; R = R + 1; }
        }""",
        lambda: {"n": 300_000},
    )


def compare(function, source, inputs, clock, repeats):
    jitted = fusile.jit(function, strict=True)
    calls = (lambda: jitted(**inputs), lambda: fusile.run(source=source, inputs=inputs, outputs=["R"])["R"])
    wanted, found = (np.ravel(call()) for call in calls)
    np.testing.assert_allclose(found, wanted, rtol=1e-6)
    best = [np.inf, np.inf]
    for _ in range(repeats):
        for place, call in enumerate(calls):
            start = clock()
            call()
            best[place] = min(best[place], clock() - start)
    print(f"{function.__name__:<12}{best[0] * 1e3:>10.1f}{best[1] * 1e3:>12.1f}{best[1] / best[0]:>8.2f}")


def long_script(lines):
    """Arithmetic, branches, loops, updates, calls and printing, on small matrices."""
    parts = [
        "def scaled(M, k) { return M / (1 + aggMax(abs(M))) * k; }",
        "A = rand(20, 20, 0.0, 1.0, 1, 1); s = 0.0;",
    ]
    for n in range(lines // 10):
        parts += [
            f"B = scaled(A @ t(A) + {n}, 2.0);",
            f"v = sqrt(sum(B ^ 2, 0)) - mean(B) * {n};",
            f"if (sum(v) > {n})",
            "    A = B - t(v) / 1000;",
            "else",
            "    A = exp(-abs(B));",
            "for (i in 0:3)",
            "    A[i, ] = A[i + 1, ] * 0.5 + as.scalar(v[i, 0]);",
            "s = s + sum(A);",
            f'print("step {n}: " + s);',
        ]
    return "\n".join(parts)


def whole_process(name, source):
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "script.daph")).write_text(source)
        command, times = [sys.executable, "-m", "fusile", "run", str(script)], []
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run(
                command,
                env=os.environ | {"FUSILE_CACHE_DIR": f"{folder}/cache"},
                check=True,
                capture_output=True,
            )
            times.append(time.perf_counter() - start)
    print(f"{name:<12}cold {times[0]:.2f} s, warm {times[1]:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    print(f"{'':<12}{'jit, ms':>10}{'script, ms':>12}{'ratio':>8}")
    for function, source, inputs in workloads():
        if function.__name__ in (options.names or [function.__name__]):
            compare(
                function,
                source,
                inputs(),
                time.process_time if options.cpu_time else time.perf_counter,
                options.repeats,
            )
    for name, source in {"hello": 'print("hello");', "1000-lines": long_script(1000)}.items():
        if name in (options.names or [name]):
            whole_process(name, source)


if __name__ == "__main__":
    main()
