"""Small functions that between them use every operation of the `array` dialect and of kernels."""

import numpy as np
from samples import sample


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def standardise(x):
    return (x - x.mean(0)) / x.std(0)


def heat(a, steps):
    for _ in range(steps):
        a[1:-1] = 0.5 * (a[2:] + a[:-2])
    return a


def look_up(table, rows):
    return table[rows] * 2, table[::-1, 0][rows]


def tally(bins, weights):
    totals, last = np.zeros(10), np.zeros(10)
    np.add.at(totals, bins, weights)
    last[bins] = weights
    return totals, last


def unsigned(a):
    return np.where(a > 3, a // 2, -a).max(1), a.argmax(1), (a > 0).any()


def halves(x):
    return np.clip(x, -np.inf, 1) + np.float16(1e-3)


def spectrum(z, scale):
    return (z * scale).sum(), abs(z), z.imag


def layer(x, w):
    return np.tanh(x @ w)


def first_large(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] > 2.5:
                return i, total
            if x[i, j] < -2:
                break
            if x[i, j] < 0:
                continue
            total += x[i, j]
    return None


def shrink(x):
    while x.sum() > 1:
        x = x * 0.5
    return x


def ranked(x):
    return np.sort(x)[::-1] + np.arange(len(x)), x[x > 0], x[::-2]


def highest_row(x):
    best = x[0]
    for row in x:
        if row[0] > best[0]:
            best = row
    return best, x - best


PROGRAMS = {
    function.__name__: (function, *args)
    for function, *args in [
        (softmax, sample((130, 150), np.float32)),
        (standardise, np.asfortranarray(sample((130, 150)))),
        (heat, sample(200), 3),
        (look_up, sample((20, 30)), sample(100, np.int64)),
        (tally, sample(100, np.uint8), sample(100)),
        (unsigned, sample((30, 40), np.uint8)),
        (halves, sample(100, np.float16)),
        (spectrum, sample(100, np.complex128), 1 + 2j),
        (layer, sample((300, 40)), sample((40, 50))),
        (first_large, sample((30, 40))),
        (shrink, abs(sample(100))),
        (ranked, sample(100)),
        (highest_row, sample((130, 150))),
    ]
}
