"""Loops that are long enough for threads, leaks and Ctrl-C to matter."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from agreement import assert_agrees

import fusile

N = 300_000


def next_element(a, b):
    for i in range(len(a) - 1):
        a[i] = a[i + 1] + b[i]


def same_cell(a, b):
    for i in range(len(a)):
        a[i // 2] += b[i]


def mirrored(a, b):
    for i in range(len(a)):
        a[i] = a[len(a) - 1 - i] + b[i]


def one_fixed_cell(a, b):
    for i in range(len(a)):
        a[i] = a[1000] + b[i]


def overlapping_windows(a, b):
    for i in range(0, len(a) - 8, 4):
        a[i : i + 5] += b[i : i + 5]


def shared_scratch(a, b):
    scratch = np.zeros(2)
    for i in range(len(a)):
        scratch[i % 2] += b[i]
        a[i] = scratch[0]


def through_a_view(a, b):
    rows = a.reshape(-1, 10)
    for i in range(1, len(rows)):
        rows[i] = a[10 * i - 5 : 10 * i + 5] + b[i]


def by_data(a, b):
    for i in range(len(a)):
        a[b[i] % len(a)] = a[b[i] % len(a)] * 3 + i


def independent(a, b):
    for i in range(len(a) // 10):
        window = b[10 * i : 10 * i + 10] * 2
        a[i] = window.max() if b[i] > 3 else window.sum()


@pytest.mark.parametrize(
    "function",
    [
        next_element,
        same_cell,
        mirrored,
        one_fixed_cell,
        overlapping_windows,
        shared_scratch,
        through_a_view,
        by_data,
        independent,
    ],
)
def test_trips_keep_their_order_where_it_matters(function):
    a, b = np.random.default_rng(0).integers(0, 9, (2, N))
    compiled = assert_agrees(function, a.copy(), b.copy(), options={"threads": 3})
    assert_agrees(compiled, a[: N // 10], a[1 : N // 10 + 1])


def test_the_same_bits_for_any_number_of_threads():
    def f(m, v):
        out = np.zeros(len(m), m.dtype)
        for i in range(len(m)):
            out[i] = np.sum(np.exp(m[i]) * v)
        for _ in range(3):
            v = m.T @ (m @ v)
            v = v / np.sqrt(np.sum(v * v)) + m.sum(axis=0) / m.var()
        return np.concatenate((out, v))

    m = np.random.default_rng(0).normal(size=(701, 903)).astype(np.float32)
    results = {fusile.jit(f, strict=True, threads=count)(m, m[0]).tobytes() for count in (1, 2, 3, 7)}
    assert len(results) == 1


def run_script(tmp_path, text):
    (script := tmp_path / "script.py").write_text(textwrap.dedent(text))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_memory_stays_flat(tmp_path):
    (growth,) = run_script(
        tmp_path,
        """
        import resource
        import numpy as np
        import fusile

        def first_positive(x):
            for i in range(3):
                y = x + i
                if y[0] > 0:
                    return y[1:]
            return x[1:]

        @fusile.jit(strict=True)
        def f(x, trips, index):
            kept, other = x, None
            for trip in range(trips):
                y = kept[::-1] * 0.5
                if trip % 5 == 0:
                    continue
                for j in range(3):
                    z = y + j
                    if z[0] > 1:
                        break
                other = z[2:] if trip % 2 else None
                kept, y = (y, kept) if trip % 3 else (z, z)
                kept[1:] += first_positive(y - 1)
                kept = np.minimum(kept, 2)
            return kept[index[0]], other

        def peak(repeats):
            x = np.ones(20_000)
            f(x, repeats, np.array([0]))
            for repeat in range(repeats):
                try:
                    f(x, 4, np.array([repeat % 2 * 10**6]))
                except IndexError:
                    pass
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        before = peak(10)
        print(peak(3000) - before)
        """,
    )
    assert int(growth) < 20_000  # KiB; leaking one array in every fifth trip would make it 94,000


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_ctrl_c_stops_loops_that_would_never_end(tmp_path):
    stopped = run_script(
        tmp_path,
        """
        import signal
        import numpy as np
        import fusile

        def scalars(x, n):
            while n > 0:
                x[2] += 1
                n -= 1

        def kernels(x, n):
            for _ in range(n):
                x[1:] = np.sqrt(x[:-1] + 1)

        def parallel(x, n):
            for i in range(len(x)):
                for j in range(n):
                    x[i] = np.sin(x[i] + j)

        def strided(x, n):
            y = np.broadcast_to(x[:1], (n,))
            for i in range(n):
                x[1] = np.sin(x[1] + y[i])
                x[2] += 1

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for function in (scalars, kernels, parallel, strided):
            compiled = fusile.jit(function, strict=True)
            compiled(x := np.ones(100), 2**14)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                compiled(x, 2**30 - 1)
            except KeyboardInterrupt:
                print(function.__name__ if x[2] < 2**29 else "finished")
        """,
    )
    assert stopped == ["scalars", "kernels", "parallel", "strided"]
