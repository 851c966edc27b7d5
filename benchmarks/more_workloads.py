"""Ten programs from other fields, of other shapes and kinds than those of workloads.py."""

import numpy as np
from scipy.special import erf

WORKLOADS = {}  # name -> (group, function, inputs(rng) -> args)


def workload(group, inputs):
    def register(fn):
        WORKLOADS[fn.__name__] = (group, fn, inputs)
        return fn

    return register


@workload("fusion", lambda r: [r.uniform(low, 3 * low, 1_000_000) for low in (30, 25, 0.5)])
def option_prices(spot, strike, years, rate=0.02, volatility=0.3):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * 0.5 * (1 + erf(d1 / 2**0.5)) - discounted * 0.5 * (1 + erf((d1 - spread) / 2**0.5))
    return call, call - spot + discounted


@workload("fusion", lambda r: [r.integers(0, 256, (1080, 1920, 3), dtype=np.uint8)])
def edges(image):
    grey = (image * np.array([0.299, 0.587, 0.114], dtype=np.float32)).sum(axis=2)
    across = grey[:, 2:] - grey[:, :-2]
    down = grey[2:] - grey[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return np.clip(np.sqrt(gx * gx + gy * gy), 0, 255).astype(np.uint8)


@workload("fusion", lambda r: [r.standard_normal((32, 64, 56, 56), dtype=np.float32)])
def normalise_and_pool(x):
    n, c, h, w = x.shape
    y = (x - x.mean(axis=(0, 2, 3), keepdims=True)) / np.sqrt(x.var(axis=(0, 2, 3), keepdims=True) + 1e-5)
    return np.maximum(y, 0).reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))


@workload("fusion", lambda r: [r.normal(0, 0.01, (2500, 1000))])
def drawdown(returns):
    wealth = np.cumprod(1 + returns, axis=0)
    return (1 - wealth / np.maximum.accumulate(wealth, axis=0)).max(axis=0)


@workload("fusion", lambda r: [r.integers(0, 1000, 3_000_000), r.standard_normal(3_000_000)])
def group_scores(key, value):
    count = np.bincount(key, minlength=1000)
    centred = value - (np.bincount(key, weights=value, minlength=1000) / count)[key]
    return centred / np.sqrt(np.bincount(key, weights=centred**2, minlength=1000) / count)[key]


@workload("matmul", lambda r: [r.standard_normal(s, dtype=np.float32) for s in ((300, 96), (20_000, 96))])
def most_similar(queries, items):
    q = queries / np.linalg.norm(queries, axis=1, keepdims=True)
    t = items / np.linalg.norm(items, axis=1, keepdims=True)
    return (q @ t.T).argmax(axis=1)


@workload("matmul", lambda r: [r.standard_normal(s) for s in ((50_000, 12), (8, 12), (8, 12, 12))])
def responsibilities(x, means, whitening):
    z = np.einsum("knd,kde->kne", x[None] - means[:, None], whitening)
    log_p = -0.5 * (z * z).sum(axis=2).T
    p = np.exp(log_p - log_p.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True)


@workload(
    "loops",
    lambda r: [0.1 * r.standard_normal(s, dtype=np.float32) for s in ((200, 16, 64), (64, 384), (128, 384))],
)
def recurrent_network(inputs, w, u):
    n = len(u)
    h = np.zeros((inputs.shape[1], n), dtype=inputs.dtype)
    for x in inputs:
        from_input, from_state = x @ w, h @ u
        gates = 1 / (1 + np.exp(-(from_input[:, : 2 * n] + from_state[:, : 2 * n])))
        candidate = np.tanh(from_input[:, 2 * n :] + gates[:, :n] * from_state[:, 2 * n :])
        h = h + gates[:, n:] * (candidate - h)
    return h


@workload("loops", lambda r: [r.integers(0, 4, 1500), r.integers(0, 4, 1200)])
def edit_distance(a, b):
    row = np.arange(len(b) + 1)
    for i in range(len(a)):
        diagonal, row[0] = row[0], i + 1
        for j in range(len(b)):
            best = min(row[j] + 1, row[j + 1] + 1, diagonal + (a[i] != b[j]))
            diagonal, row[j + 1] = row[j + 1], best
    return row[-1]


@workload("loops", lambda r: [(r.random((512, 512)) < 0.3).astype(np.uint8), 30])
def life(board, steps):
    for _ in range(steps):
        rows = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
        neighbours = rows + np.roll(rows, 1, axis=1) + np.roll(rows, -1, axis=1) - board
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board
