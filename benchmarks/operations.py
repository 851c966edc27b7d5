#!/usr/bin/env python3
"""Time lone operations beside NumPy. With nothing to fuse, each must be fast in its own right."""

import argparse
import linecache
import math
import sys
import warnings

import numpy as np
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.special
import scipy.stats
from sizes import best_times, cell, is_short

import fusile

SIZES = [16, 1_024, 65_536, 4_194_304]

# One expression or statement on each line. `arguments` says what the names hold.
OPERATIONS = """
x + y
x * 2
x32 / y32
x > y
b & c
~b
i + j
i // 7
i % j
u8 + u8
np.minimum(u8, 9)
z * z
np.abs(z)
h + h
x ** 2.5
np.exp(x)
np.exp(x32)
np.log(x32)
np.sin(x32)
np.tanh(x)
np.sqrt(x)
np.arctan2(x, y)
np.round(x, 2)
np.isnan(x)
np.clip(x, 0.2, 0.8)
np.where(b, x, y)
x.astype(np.float32)
x.astype(np.int64)
x.copy()
m.T.copy()
m + m.T
m * v
tall * tall[0]
x[::2] + 1
x += y
x[:] = y
x.fill(1.0)
np.zeros(len(x))
np.zeros_like(x)
np.ones(len(x))
np.empty(len(x))[:0]
np.arange(len(x))
np.linspace(0, 1, len(x))
np.eye(len(m))
x.sum()
x32.sum()
i.sum()
u8.sum()
b.sum()
x.max()
u8.max()
x.std()
m.sum(0)
m.sum(1)
m.max(0)
m.max(1)
tall.sum(0)
tall.sum(1)
x.argmax()
i.argmin()
m.argmax(0)
m.argmax(1)
m32.argmax(1)
tall.argmax(1)
b.argmax()
rare.argmax()
mb.argmax(1)
b.any()
rare.any()
b.all()
mb.any(1)
mb.all(0)
np.count_nonzero(b)
np.count_nonzero(i)
np.array_equal(x, y)
np.allclose(x, y)
np.nansum(x)
np.nanmax(x)
np.cumsum(x)
np.cumsum(m, axis=0)
np.diff(x)
x[i]
m[k]
m[:, k]
np.take(x, i)
x[b]
x[rare]
m[v > 0.5]
x[i] = y
x[b] = 0
x[rare] = 0
x[rare] += 1
np.add.at(x, i, y)
np.nonzero(b)
np.flatnonzero(rare)
np.nonzero(mb)
np.bincount(j)
np.histogram(x, 20)
np.searchsorted(ordered, x)
np.interp(x, ordered, y)
np.concatenate([x, y])
np.stack([x, y], axis=1)
np.hstack([m, m])
np.tile(v, 8)
np.repeat(x, 3)
np.roll(x, 5)
np.pad(m, 1)
np.triu(m)
np.diag(v)
m.trace()
m.T
x.reshape(-1, 4)
x[3]
x @ y
x32 @ y32
m @ v
v @ m
m32 @ m32[0]
tall @ tall[0]
np.outer(v, v)
np.linalg.norm(x)
np.cov(tall.T)
np.histogram2d(x, y, 20)
np.histogramdd(tall, 4)
np.add.reduceat(x, starts)
np.maximum.reduceat(x, starts[::50])
np.add.reduceat(m, k[:3])
np.logaddexp.reduce(x)
np.put(x, i, y)
np.putmask(x, b, y)
np.place(x, b, y)
np.put_along_axis(m, k[:, None], 0, 1)
np.choose(j % 3, [x, y, 0])
np.compress(b, x)
np.r_[0, x, y]
np.block([[m, m], [m, m]])
np.resize(v, len(x) + 1)
np.trim_zeros(x)
np.ediff1d(x, 0)
np.delete(m, k[:2], 1)
np.insert(x, k, v)
np.packbits(b)
np.unpackbits(u8)
np.vecdot(m, m)
np.vecdot(tall, tall)
np.matvec(m, v)
np.polymul(x, y[:5])
np.polynomial.polynomial.polyval(x, y[:5])
np.geomspace(1, 9, len(x))
np.gradient(x, ordered)
np.vectorize(abs)(v)
np.apply_along_axis(np.sum, 1, m)
np.piecewise(x, [b], [np.sqrt, 0])
np.fromfunction(np.hypot, m.shape)
scipy.ndimage.gaussian_filter(m, 2)
scipy.ndimage.correlate(m, m[:3, :3])
scipy.ndimage.uniform_filter(m32, 5)
scipy.ndimage.sobel(m32)
scipy.ndimage.maximum_filter(m, 3)
scipy.ndimage.grey_opening(m, 31)
scipy.ndimage.grey_erosion(m, footprint=mb[:3, :3])
scipy.ndimage.binary_erosion(mb)
scipy.ndimage.binary_dilation(mb, mb[:15, :15])
scipy.signal.convolve2d(m, m[:3, :3], "same")
scipy.signal.correlate(x, y[:9])
np.convolve(x, y[:5])
np.convolve(x, y[:64], "same")
np.sort(x)
np.sort(m, axis=1)
np.argsort(v)
np.median(x)
np.percentile(x, 90)
np.unique(j)
np.sort(x, kind="stable")
np.sort(u8)
np.sort(m, axis=0)
np.sort(tall)
np.argsort(x)
np.argsort(j)
np.argsort(x, kind="stable")
np.argsort(ordered, kind="stable")
np.argsort(m, axis=1)
np.partition(x, 5)
np.argpartition(m, 2)
np.median(m, axis=0)
np.nanmedian(m, axis=1)
np.quantile(x, [0.25, 0.75])
np.unique(x, True, True, True)
np.unique(mb, axis=0)
np.lexsort((x, j))
np.lexsort((u8, b))
scipy.stats.rankdata(x)
scipy.ndimage.median_filter(m32, 3)
scipy.ndimage.median_filter(x, len(v) // 4 + 1)
scipy.signal.medfilt(x, 5)
np.fft.fft(v)
np.fft.rfft(m)
np.linalg.solve(small, small[0])
np.linalg.inv(small)
np.linalg.det(small)
np.linalg.eigh(small)[0]
np.linalg.svd(small)[1]
np.linalg.cholesky(definite)
np.linalg.lstsq(tall, x[::4])[0]
np.linalg.eig(small)[0]
np.linalg.cond(small)
np.polyfit(x, y, 3)
np.roots(small[0])
scipy.linalg.solve(small, small[0])
scipy.linalg.solve_triangular(small, small[0])
scipy.linalg.cho_solve((small, True), small[0])
scipy.linalg.solve_banded((1, 1), tall.T[:3], x[::4])
scipy.linalg.inv(definite)
scipy.linalg.det(small)
scipy.linalg.lstsq(tall, x[::4])[0]
scipy.linalg.pinv(small)
scipy.linalg.norm(x)
scipy.linalg.lu(small)
scipy.linalg.cholesky(definite)
scipy.linalg.qr(small)
scipy.linalg.svd(small)
scipy.linalg.eigh(definite)
scipy.linalg.eig(small)
scipy.linalg.expm(small)
scipy.special.softmax(m, axis=1)
scipy.special.gammaln(x)
scipy.special.gammaln(j)
scipy.special.digamma(x)
scipy.special.ndtr(x)
scipy.special.ndtri(x)
scipy.special.logit(x)
scipy.special.xlogy(x, y)
""".strip().splitlines()


def arguments(size):
    rng, side = np.random.default_rng(0), math.isqrt(size)
    x, y = rng.random(size), rng.random(size)
    b, rare = rng.random(size) < 0.5, np.arange(size) % 1000 == min(size, 1000) - 1
    m, few = x.reshape(side, side), min(side, 200)
    return {
        **{
            "x": x,
            "y": y,
            "x32": x.astype("f4"),
            "y32": y.astype("f4"),
            "h": x.astype("f2"),
            "z": x + 1j * y,
        },
        **{
            "b": b,
            "c": ~b,
            "rare": rare,
            "ordered": np.sort(y),
            "u8": rng.integers(0, 256, size, dtype="u1"),
        },
        **{"i": rng.permutation(size), "j": rng.integers(1, 100, size), "k": rng.permutation(side)},
        "starts": np.flatnonzero(y < 0.2),
        **{"m": m, "m32": m.astype("f4"), "mb": b.reshape(side, side), "tall": x.reshape(-1, 4)},
        **{"v": y[:side], "small": m[:few, :few] + np.eye(few)},
        "definite": m[:few] @ m[:few].T + np.eye(few),
    }


def function_of(line, names):
    try:
        code, body = compile(line, "", "eval"), f"return {line}"
    except SyntaxError:
        code, body = compile(line, "", "exec"), line
    parameters = [name for name in names if name in code.co_names]
    source, filename = f"def operation({', '.join(parameters)}):\n    {body}\n", f"<{line}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace := {"np": np, "scipy": scipy})
    return namespace["operation"], parameters


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lines", nargs="*", default=OPERATIONS)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    inputs, short = [arguments(size) for size in SIZES], 0
    print(f"{'speed-up at':36}" + "".join(f"{size:>11,}" for size in SIZES))
    for line in options.lines:
        function, parameters = function_of(line, inputs[0])
        fast, cells = fusile.jit(function, strict=True, threads=options.threads), ""
        for each in inputs:
            args = [each[name].copy() for name in parameters]
            fast(*args)
            times = best_times([function, fast], args, options.rounds, fresh=False)
            cells, short = cells + cell(*times), short + is_short(*times)
        print(f"{line:36}{cells}", flush=True)
    print(f"{short} short of {len(options.lines) * len(SIZES)}")


if __name__ == "__main__":
    sys.exit(main())
