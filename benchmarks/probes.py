"""What overheads.py runs in each new process. Imports are inside the probes, because some time them."""

import json
import sys
import time

import numpy as np


def softmax(x):  # apart from the workloads, which import SciPy
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def fusion_workloads():
    from workloads import WORKLOADS

    return [name for name, (group, _, _) in WORKLOADS.items() if group == "fusion"]


def _workload(name):
    from workloads import WORKLOADS

    import fusile

    _, function, inputs = WORKLOADS[name]
    return fusile.jit(function, strict=True), inputs(np.random.default_rng(0))


def _import_compiler():
    import fusile.driver.compiler
    import fusile.runtime.native.parts
    from fusile.frontends.python.registry import all_rules

    all_rules()
    return fusile


def _seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def first_call(name):
    """With an empty cache, this includes building the native run time."""
    _import_compiler()
    function, args = _workload(name)
    return _seconds(function, *args)


def start(with_fusile):
    """The array is small, so that faster work cannot hide a slow start."""

    def run():
        if not with_fusile:
            return softmax(x)
        import fusile

        return fusile.jit(softmax, strict=True)(x)

    x = np.ones((64, 100), np.float32)
    return _seconds(run), sum(name.partition(".")[0] == "xdsl" for name in sys.modules)


def cached_call():
    import timeit

    function, args = _workload("polynomial")
    names = {"function": function, **{name: array[:8].copy() for name, array in zip("abc", args)}}
    timer, calls = timeit.Timer("function(a, b, c)", globals=names), 20_000
    return min(timer.repeat(20, calls)) / calls


def extra_memory(name):
    function, args = _workload(name)
    return peak_growth(
        function, [array[:64] if len(array) == len(args[0]) else array for array in args], args
    )


def attention_memory(length):
    function, _ = _workload("attention")
    short, long = ([np.ones((1, each, 64), np.float32) for _ in range(3)] for each in (512, length))
    return peak_growth(function, short, long)


def peak_growth(function, small_args, args):
    """The growth of the resident set's peak, which sees native scratch memory as well as arrays."""
    import ctypes
    import re

    def resident(field):
        with open("/proc/self/status") as status:
            return 1024 * int(re.search(rf"{field}:\s*(\d+)", status.read())[1])

    function(*small_args)  # loads the code
    ctypes.CDLL(None).malloc_trim(0)  # or freed pages would be used again unseen
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = resident("VmRSS")
    result = function(*args)
    return max(0, resident("VmHWM") - before - result.nbytes)


def compilations():
    from unittest import mock

    from fusile.driver import compiler

    fusile = _import_compiler()
    function, rng = fusile.jit(softmax, strict=True), np.random.default_rng(0)
    with mock.patch.object(compiler, "compile_call", wraps=compiler.compile_call) as counter:
        for shape in np.geomspace(2, 3000, 100).astype(int)[rng.permutation(100)].reshape(50, 2):
            function(rng.random(shape))
    return counter.call_count


def relax(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])


def compile_loop(trips):
    """The first call less the second, which only runs."""
    function = _import_compiler().jit(relax, strict=True)
    return _seconds(function, np.ones(20), trips) - _seconds(function, np.ones(20), trips)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
