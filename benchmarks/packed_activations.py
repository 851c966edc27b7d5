#!/usr/bin/env python3
"""Time two layers with the activation between them in rows and packed, whatever the cost model says."""

import os
import statistics
import tempfile
import time
import types
from unittest import mock

import numpy as np

import fusile
from fusile.passes.tiles import activations

CASES = [  # rows, inputs, hidden, outputs
    ("float32", 128, 384, 1536, 384),
    ("float32", 2048, 384, 1536, 384),
    ("float32", 3136, 64, 256, 64),
    ("float32", 200, 32, 1088, 24),
    ("float32", 200, 32, 1024, 24),
    ("float32", 200, 128, 2048, 32),
    ("uint8", 128, 384, 1536, 384),
    ("uint8", 3136, 64, 256, 64),
]


def floats(x, w, v):
    return np.maximum(x @ w, 0) @ v


def integers(x, w, v):
    hidden = np.clip(x.astype(np.int32) @ w.astype(np.int32) >> 8, 0, 255).astype(np.uint8)
    return hidden.astype(np.int32) @ v.astype(np.int32)


def compiled(function, args, gain):
    """A copy, with a cache of its own."""
    jitted = fusile.jit(types.FunctionType(function.__code__, globals()), strict=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, FUSILE_CACHE_DIR=folder),
        mock.patch.object(activations, "_gain", lambda *_: gain),
    ):
        jitted(*args)
    return jitted


def main():
    rng = np.random.default_rng(0)
    print(f"{'':32}{'rows, ms':>10}{'packed':>10}{'ratio':>8}  chosen")
    for dtype, rows, inputs, hidden, outputs in CASES:
        function, stored = (floats, dtype) if dtype == "float32" else (integers, "int8")
        w, v = (rng.integers(-9, 9, shape).astype(stored) for shape in ((inputs, hidden), (hidden, outputs)))
        args = rng.integers(0, 9, (rows, inputs)).astype(dtype), fusile.constant(w), fusile.constant(v)
        sides, times = [compiled(function, args, gain) for gain in (0, 1)], ([], [])
        stop = time.perf_counter() + 0.5
        while time.perf_counter() < stop:
            for side, own in 2 * [*zip(sides, times)]:
                start = time.perf_counter()
                side(*args)
                own.append(time.perf_counter() - start)
        plain, packed = map(statistics.median, times)
        is_chosen = "ukernel.pack" in fusile.jit(function).ir(*args, stage="tile")
        title = f"{dtype} {rows} x {inputs}, {hidden}, {outputs}"
        print(f"{title:32}{plain * 1e3:10.3f}{packed * 1e3:10.3f}{plain / packed:7.2f}x  {is_chosen}")


if __name__ == "__main__":
    main()
