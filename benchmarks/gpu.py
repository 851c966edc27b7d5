#!/usr/bin/env python3
"""Time the workloads on a GPU that holds their data, beside its copy bandwidth, torch.compile and CuPy.

    PYTHONPATH=src python benchmarks/gpu.py

It needs CuPy or PyTorch to hold the arrays; a peer that is not installed is left out. Each time is the
mean of a run of calls with one wait at its end, so it includes any cost of launching.

With `--target opencl` the arguments are NumPy's, so the times include the transfers, and there are no peers.
"""

import argparse
import importlib
import math
import runpy
import sys
import time
import types
from pathlib import Path

import numpy as np

import fusile
from fusile.runtime.devices import discovery

HERE = Path(__file__).parent
WORKLOADS = runpy.run_path(str(HERE / "workloads.py"))["WORKLOADS"]
agrees = runpy.run_path(str(HERE / "run.py"))["agrees"]

# The memory-bound rows, with the passes over their inputs: a mean, a deviation and a result make three.
READS = {"standardize_columns": 3, "hessian_vector": 1}
READS |= dict.fromkeys(["polynomial", "gelu", "haversine", "softmax", "layer_norm", "log_loss"], 1)


def optional(name):
    try:
        module = importlib.import_module(name)
        return module if module.cuda.is_available() else None
    except ImportError:
        return None


class Host:
    """NumPy's arrays, for OpenCL."""

    put = get = staticmethod(np.asarray)

    def wait(self):
        pass

    def copy(self, target, source):
        np.copyto(target, source)


class CuPy(Host):
    def __init__(self, cupy):
        self.put, self.get, self.wait = cupy.asarray, cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize


class Torch(Host):
    def __init__(self, torch):
        self.torch, self.wait = torch, torch.cuda.synchronize

    def put(self, array):
        return self.torch.as_tensor(array, device="cuda")

    def get(self, result):
        return result.cpu().numpy() if isinstance(result, self.torch.Tensor) else result

    def copy(self, target, source):
        target.copy_(source)


def with_cupy(function, cupy):
    return types.FunctionType(function.__code__, {**function.__globals__, "np": cupy})


def with_torch(function, torch):
    """Given CUDA tensors, this decorator compiles NumPy code for the GPU, and returns tensors."""
    return torch.compile(torch.compiler.wrap_numpy(function), fullgraph=True, dynamic=False)


def seconds(call, arguments, wait, budget=0.1):
    """The best of three runs of calls, after a first run that says how many fit the budget."""
    best, count = math.inf, 2
    for _ in range(4):
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call(*arguments)
        wait()
        best = min(best, (time.perf_counter() - start) / count)
        count = max(1, min(500, int(budget / best)))
    return best


def enlarged(name, arguments, megabytes):
    """Repeat the rows of a memory-bound workload until its inputs have this size."""
    rows, size = len(arguments[0]), sum(each.nbytes for each in arguments)
    wanted = int(rows * megabytes * 2**20 / size) // 8 * 8 if name in READS else rows
    return [
        np.resize(each, (wanted, *each.shape[1:])) if len(each) == rows != wanted else each
        for each in arguments
    ]


def measure(name, engines, megabytes):
    """The seconds of each engine that gives NumPy's answer, and the bytes that the workload moves."""
    _, function, inputs = WORKLOADS[name]
    arguments, times = enlarged(name, inputs(np.random.default_rng(0)), megabytes), {}
    want = function(*arguments)
    for engine, (make, arrays) in engines.items():
        try:
            call, placed = make(function), list(map(arrays.put, arguments))
            if not agrees(arrays.get(call(*placed)), want):
                raise ValueError("the result differs from NumPy's")
            times[engine] = seconds(call, placed, arrays.wait)
        except Exception as error:
            print(f"  {name}, {engine}: {type(error).__name__}: {error}"[:300])
    return times, READS.get(name, 0) * sum(each.nbytes for each in arguments) + want.nbytes * (name in READS)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--only", default="fusion,matmul", help="groups or names, comma-separated")
    parser.add_argument(
        "--without", default="", help="peers to leave out: torch, which compiles slowly, or cupy"
    )
    parser.add_argument("--megabytes", type=float, default=512, help="of input, for the memory-bound rows")
    options = parser.parse_args()
    print(discovery.open_device(options.target).name)

    cupy, torch = map(optional, ("cupy", "torch")) if options.target.startswith("cuda") else (None, None)
    if options.target.startswith("cuda") and not (cupy or torch):
        return "install CuPy or PyTorch, to hold the arrays"
    ours = CuPy(cupy) if cupy else Torch(torch) if torch else Host()
    engines = {"fusile": (lambda function: fusile.jit(function, strict=True, target=options.target), ours)}
    if torch and "torch" not in options.without:
        engines["torch"] = lambda function: with_torch(function, torch), Torch(torch)
    if cupy and "cupy" not in options.without:
        engines["cupy"] = lambda function: with_cupy(function, cupy), ours

    pair = [ours.put(np.ones(int(options.megabytes * 2**18), np.float32)) for _ in range(2)]
    bandwidth = 2 * options.megabytes * 2**20 / seconds(ours.copy, pair, ours.wait)
    del pair
    print(f"copy bandwidth {bandwidth / 1e9:.0f} GB/s, read and written")
    print(f"{'µs':22}" + "".join(f"{engine:>11}" for engine in engines) + "    of copy")

    ratios, failed = {engine: [] for engine in engines if engine != "fusile"}, 0
    for name, (group, _, _) in WORKLOADS.items():
        if {name, group}.isdisjoint(options.only.split(",")):
            continue
        times, traffic = measure(name, engines, options.megabytes)
        row = "".join(
            f"{times[engine] * 1e6:11.0f}" if engine in times else f"{'-':>11}" for engine in engines
        )
        share = f"{traffic / times['fusile'] / bandwidth:11.0%}" if traffic and "fusile" in times else ""
        print(f"{name:22}{row}{share}", flush=True)
        failed += "fusile" not in times
        for engine in ratios.keys() & times.keys() if group == "fusion" and "fusile" in times else ():
            ratios[engine].append(times[engine] / times["fusile"])
    for engine, found in ratios.items():
        if found:
            mean = math.prod(found) ** (1 / len(found))
            print(f"group fusion: geomean {mean:.2f}x {engine}, over {len(found)} rows")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
