"""Programs whose time goes to nests of loops, for `run.py --workloads`. Numba compiles each as it is."""

import numpy as np

WORKLOADS = {}  # name -> (group, function, inputs(rng) -> args)


def workload(inputs):
    def register(fn):
        WORKLOADS[fn.__name__] = ("nests", fn, inputs)
        return fn

    return register


@workload(lambda r: [r.normal(size=1500), r.normal(size=1500)])
def time_warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[-1, -1]


@workload(lambda r: [r.random((400, 400)), 20])
def groundwater(head, sweeps):
    for _ in range(sweeps):
        for i in range(1, head.shape[0] - 1):
            for j in range(1, head.shape[1] - 1):
                around = head[i - 1, j] + head[i + 1, j] + head[i, j - 1] + head[i, j + 1]
                head[i, j] += 1.5 * (around / 4 - head[i, j])
    return head


@workload(lambda r: [r.integers(1, 100, 300), r.random(300), 10_000])
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[-1]


@workload(lambda r: [r.normal(size=(256, 8000))])
def envelope(channels):
    out = np.zeros_like(channels)
    for t in range(1, channels.shape[1]):
        out[:, t] = 0.99 * out[:, t - 1] + 0.01 * np.abs(channels[:, t])
    return out


@workload(lambda r: [r.random((400, 400))])
def shortest_routes(distance):
    n = len(distance)
    for k in range(n):
        distance[:] = np.minimum(distance, distance[:, k : k + 1] + distance[k : k + 1, :])
    return distance


@workload(lambda r: [r.normal(size=(1500, 1500)), 40])
def acoustics(now, steps):
    before = now.copy()
    for _ in range(steps):
        middle = now[1:-1, 1:-1]
        around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
        before[1:-1, 1:-1] = 2 * middle - before[1:-1, 1:-1] + 0.2 * (around - 4 * middle)
        now, before = before, now
    return now


@workload(lambda r: [r.random((1200, 1200))])
def rainfall_totals(rain):
    totals = rain.copy()
    for j in range(rain.shape[1]):
        for i in range(1, rain.shape[0]):
            totals[i, j] += totals[i - 1, j]
    return totals


@workload(lambda r: [r.random((2000, 500)) + 3, r.random((2000, 500))])
def heat_columns(diagonal, right):
    x, factors = np.empty_like(right), np.empty_like(right)
    for system in range(len(right)):
        factor, value = 0.0, 0.0
        for k in range(right.shape[1]):
            pivot = diagonal[system, k] - factor
            factor, value = 1 / pivot, (right[system, k] - value) / pivot
            factors[system, k], x[system, k] = factor, value
    return x, factors


@workload(lambda r: [r.random(1_000_000), r.normal(size=1_000_000), 48])
def light_curve(phase, flux, bins):
    means = np.empty(bins)
    for k in range(bins):
        means[k] = flux[(k / bins <= phase) & (phase < (k + 1) / bins)].mean()
    return means


@workload(lambda r: [r.normal(size=(300, 200)), r.normal(size=(300, 200))])
def kinship(a, b):
    out = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            total = 0.0
            for k in range(a.shape[1]):
                total += abs(a[i, k] - b[j, k])
            out[i, j] = total
    return out


# Loops that nothing can reorder


@workload(lambda r: [r.random(3000)])
def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


@workload(lambda r: [r.random(2_000_000), 100])
def histogram(x, bins):
    counts = np.zeros(bins, np.int64)
    for value in x:
        counts[int(value * bins)] += 1
    return counts


@workload(lambda r: [30_000])
def collatz(n):
    longest = 0
    for start in range(1, n):
        k, steps = start, 0
        while k != 1:
            k = k // 2 if k % 2 == 0 else 3 * k + 1
            steps += 1
        longest = max(longest, steps)
    return longest
