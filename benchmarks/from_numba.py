"""Times functions that are written for Numba, under Numba and under `fusile.numba`.

python benchmarks/from_numba.py [NAME ...]
"""

import math
import sys
import time

import numba
import numpy as np

import fusile.numba


def programs(nb):
    """Each function with its arguments."""
    njit, prange, rng = nb.njit, nb.prange, np.random.default_rng(0)

    @njit
    def fnv(data):
        h = np.uint64(0xCBF29CE484222325)
        for byte in data:
            h = (h ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        return h

    @njit
    def collatz(n):
        longest = 0
        for start in range(1, n):
            k, steps = start, 0
            while k != 1:
                k = k // 2 if k % 2 == 0 else 3 * k + 1
                steps += 1
            longest = max(longest, steps)
        return longest

    @njit
    def insertion_sort(given):
        a = given.copy()
        for i in range(1, len(a)):
            key, j = a[i], i - 1
            while j >= 0 and a[j] > key:
                a[j + 1] = a[j]
                j -= 1
            a[j + 1] = key
        return a

    @njit
    def histogram(image):
        counts, total = np.zeros(256, np.int32), 0
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                counts[image[i, j]] += 1
                total += image[i, j]
        return counts, total

    @njit(fastmath=True)
    def dot(a, b):
        s = 0.0
        for i in range(len(a)):
            s += a[i] * b[i]
        return s

    @njit(parallel=True)
    def mandelbrot(n):
        out = np.zeros((n, n), np.int32)
        for i in prange(n):
            for j in range(n):
                c, z, k = complex(3 * i / n - 2, 3 * j / n - 1.5), 0j, 0
                while k < 100 and z.real * z.real + z.imag * z.imag < 4:
                    z = z * z + c
                    k += 1
                out[i, j] = k
        return out

    @njit(parallel=True)
    def sparse_product(values, columns, starts, x):
        y = np.zeros(len(starts) - 1)
        for row in prange(len(y)):
            for k in range(starts[row], starts[row + 1]):
                y[row] += values[k] * x[columns[k]]
        return y

    @njit(parallel=True)
    def energy(points):
        total = 0
        for i in prange(len(points)):
            for j in range(len(points)):
                if i != j:
                    squares = 0.0
                    for k in range(3):
                        squares += (points[i, k] - points[j, k]) ** 2
                    total += 1 / math.sqrt(squares)
        return total

    @njit
    def walk(n):
        np.random.seed(1)
        x = 0.0
        for _ in range(n):
            x += np.random.normal() if np.random.random() < 0.5 else -0.1
        return x

    @njit
    def edit_distance(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                change = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
                table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)
        return table[-1, -1]

    @nb.vectorize(["float64(float64, float64)"])
    def logistic(x, scale):
        return 1 / (1 + math.exp(-x / scale))

    @nb.guvectorize(["(float64[:], float64, float64[:])"], "(n),()->(n)")
    def smooth(x, weight, out):
        state = x[0]
        for i in range(len(x)):
            state += weight * (x[i] - state)
            out[i] = state

    @nb.experimental.jitclass([("x", nb.float64), ("v", nb.float64)])
    class Spring:
        def __init__(self):
            self.x, self.v = 1.0, 0.0

        def step(self, dt):
            self.v -= self.x * dt
            self.x += self.v * dt

    @njit
    def spring(n):
        one = Spring()
        for _ in range(n):
            one.step(1e-3)
        return one.x

    @njit
    def add(a, b):
        return a + b

    def calls():
        return sum(add(k, 0.5) for k in range(10_000))

    floats, small = rng.random(1_000_000), rng.integers(0, 256, (1000, 1000), np.uint8)
    columns = rng.integers(0, 50_000, len(floats), np.int32)
    return {
        "fnv": (fnv, small.ravel()),
        "collatz": (collatz, 20_000),
        "insertion_sort": (insertion_sort, floats[:3000]),
        "histogram": (histogram, small),
        "dot": (dot, floats[:100_000], floats[-100_000:]),
        "mandelbrot": (mandelbrot, 300),
        "sparse_product": (sparse_product, floats, columns, np.arange(0, 1_000_001, 20), floats),
        "energy": (energy, floats[:3000].reshape(-1, 3)),
        "walk": (walk, 200_000),
        "edit_distance": (edit_distance, small[0] % 4, small[1] % 4),
        "logistic": (logistic, floats, 2.0),
        "smooth": (smooth, floats.reshape(1000, -1), 0.1),
        "spring": (spring, 1_000_000),
        "calls": (calls,),
    }


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def main():
    theirs, ours, ratios = programs(numba), programs(fusile.numba), []
    print(f"{'':16}{'Numba, ms':>10}{'Fusile':>10}{'speed-up':>10}{'first calls, s':>18}")
    for name in sys.argv[1:] or theirs:
        calls = theirs[name], ours[name]
        first = [seconds(*each) for each in calls]
        results = [result if isinstance(result := f(*args), tuple) else (result,) for f, *args in calls]
        for want, got in zip(*results, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-10)
        slow, fast = (min(seconds(*each) for _ in range(20)) for each in calls)
        ratios.append(slow / fast)
        print(
            f"{name:16}{slow * 1e3:10.2f}{fast * 1e3:10.2f}{slow / fast:10.2f}{first[0]:12.2f}{first[1]:6.2f}"
        )
    print(f"geometric mean {math.exp(np.mean(np.log(ratios))):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
