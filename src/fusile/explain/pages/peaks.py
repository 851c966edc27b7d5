"""Measures the most that this CPU can move and compute, for the roofs of the plot."""

import ctypes
import functools
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import F32, F64, I64, PTR, VOID, Code, new_module, vector
from fusile.lowlevel.machines import Machine
from fusile.runtime import loader

_CHAINS = 12  # enough independent sums to hide the latency of two multiply-add units
_ROUNDS, _TRIPS, _ROUND_BYTES = 200, 1 << 17, 4 << 20  # a round is much shorter than a time slice
_MEMORY_BYTES, _BYTES_FOR_A_THREAD = 256 << 20, 16 << 20  # more than the caches hold
_STREAMS = 4


class Peaks(NamedTuple):
    """In bytes and in operations for each second."""

    memory: float
    cache: float
    float32: float
    float64: float


def _multiply_adds(module: Any, machine: Machine) -> None:
    """multiply_adds(numbers, trips): the numbers are loaded and stored so that LLVM can fold nothing."""
    code, kind = Code(module, "multiply_adds", VOID, [PTR, I64]), vector(F32, machine.vector_bytes // 4)
    numbers, trips = code.arguments
    factor, *sums = (code.variable(numbers.at(n, kind).load(kind, 1)) for n in range(_CHAINS + 1))
    with code.range(0, trips):
        for each in sums:
            a, b = each.get(), factor.get()
            each.set(a.intrinsic("fma", b, b) if machine.has_fma else a * b + b)
    for place, each in enumerate(sums):
        numbers.at(place + 1, kind).store(each.get(), 1)
    code.ret()


def _update(module: Any, machine: Machine) -> None:
    """update(numbers, bytes, times): in place, so that no line is read only to be overwritten."""
    code, kind = Code(module, "update", VOID, [PTR, I64, I64]), vector(F64, machine.vector_bytes // 8)
    numbers, size, times = code.arguments
    with code.range(0, times), code.range(0, size, _STREAMS * machine.vector_bytes) as offset:
        for place in range(_STREAMS):
            address = numbers.at(offset).at(place, kind)
            address.store(address.load(kind, 1) + 1.0, 1)
    code.ret()


def _rate(work: float, runs: Sequence[Callable[[], object]]) -> float:
    """Of one thread for each run, all at once. Medians leave out the rounds that were interrupted."""

    def rate(run: Callable[[], object]) -> float:
        times = [time.perf_counter()]
        for _ in range(_ROUNDS):
            run()
            times.append(time.perf_counter())
        return work / statistics.median(end - start for start, end in itertools.pairwise(times))

    with ThreadPoolExecutor(len(runs)) as pool:
        return sum(pool.map(rate, runs))


@functools.cache
def peaks_of(machine: Machine, threads: int) -> Peaks:
    module, width = new_module(), machine.vector_bytes
    _multiply_adds(module, machine)
    _update(module, machine)
    library = loader.load([object_code(str(module), machine, Effort.TUNED)], ["multiply_adds", "update"])

    def run_of(name: str, size: int, *counts: int, pieces: int = 1) -> Callable[[], object]:
        """Each round takes the next of the pieces."""
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * len(counts))(library[name])
        memory = np.full(size * pieces + width, 0, np.uint8)
        starts = itertools.cycle(range(-memory.ctypes.data % width, size * pieces, size))
        return lambda: function(memory.ctypes.data + next(starts), *counts)

    def bandwidth(size: int, times: int, pieces: int) -> float:
        return _rate(
            2 * size * times, [run_of("update", size, size, times, pieces=pieces) for _ in range(threads)]
        )

    memory = bandwidth(_ROUND_BYTES, 1, max(_MEMORY_BYTES // threads, _BYTES_FOR_A_THREAD) // _ROUND_BYTES)
    runs = [run_of("multiply_adds", (_CHAINS + 1) * width, _TRIPS) for _ in range(threads)]
    float32 = _rate(2 * _CHAINS * _TRIPS * (width // 4), runs)
    # The instruction for float64 is as fast, with half the lanes.
    return Peaks(memory, bandwidth(machine.l2_bytes // 2, 64, 1), float32, float32 / 2)
