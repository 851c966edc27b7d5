"""Print the table of docs/math.md: the worst error found, and the time per element on one core.

Run `python tools/measure_math.py [name ...]`; it needs the test dependencies.
"""

import ctypes
import sys
import timeit
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from codegen.math.harness import HOST, Target, compile_loops, link
from codegen.math.oracle import LOOPS, REFERENCES
from codegen.math.test_accuracy import REAL, worst_error

ELEMENTS = 8192
REGISTERS = 4  # per trip of the loop


def nanoseconds(function):
    return min(timeit.repeat(function, number=1, repeat=300)) / ELEMENTS * 1e9


def measure(loop):
    target = Target(HOST.machine, REGISTERS * HOST.machine.vector_bytes // np.dtype(loop.output).itemsize)
    error, _ = worst_error(loop, compile_loops(target, (loop,))[loop], count=1_000_000, judged=100)
    rng, shift = np.random.default_rng(0), loop.name == "arccosh"
    result, *inputs = (rng.uniform(0.01, 0.99, (1 + len(loop.inputs), ELEMENTS)) + shift).astype(loop.output)
    library, addresses = link(target, (loop,)), [array.ctypes.data for array in (result, *inputs)]
    native = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (1 + len(addresses)))(library["loop0"])
    ours = nanoseconds(lambda: native(ELEMENTS, *addresses)) - nanoseconds(lambda: native(0, *addresses))
    theirs = nanoseconds(lambda: REFERENCES[loop.name](*inputs, out=result))
    return f"{error:.1f} | {ours:.2f} | {theirs / ours:.0f}x"


if __name__ == "__main__":
    np.seterr(all="ignore")
    for name in sys.argv[1:] or sorted(REAL):
        loops = [next(x for x in LOOPS if x.name == name and x.output == char) for char in "fd"]
        print(f"| `{name}` | {' | '.join(map(measure, loops))} |", flush=True)
