"""What keeps the wait short: shared kernels, LLVM on several threads, and a limit to recompiling."""

import gc
import io
import re
import threading

import numpy as np
import pytest
from agreement import assert_agrees, programs

import fusile
from fusile.analysis import costs
from fusile.lowlevel.assemble import Effort, Unit, object_codes
from fusile.lowlevel.code import F64, Code, new_module
from fusile.lowlevel.machines import host_machine


def steps(a, b):
    a[1:] = b[:-1] * 0.3 + 1
    b[1:] = a[:-1] * -0.0 + 1
    a[1:] = b[:-1] * 0.7 + 1
    b[1:] = a[:-1] * 1e-3 + 1
    a[1:] = b[:-1] * 0.3 + 1
    b[1:] = a[:-1] * 5.5 + 1
    a[1:] = b[:-1] * 0.1 + 1
    b[1:] = a[:-1] / 4
    a[1:] = b[:-1] / 8
    b[1:] = a[:-1] * 0.9 + 1


def kernel_count(compiled, *args, stage):
    return len(re.findall(r"func\.func @kernel", compiled.ir(*args, stage=stage)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_that_differ_in_a_factor_are_one(dtype):
    a, b = np.random.default_rng(0).random((2, 300)).astype(dtype)
    compiled = assert_agrees(steps, a.copy(), b.copy())
    assert kernel_count(compiled, a.copy(), b.copy(), stage="fuse") >= 8
    assert kernel_count(compiled, a.copy(), b.copy(), stage="schedule") == 3  # divisors stay known


def test_a_users_schedule_keeps_every_kernel():
    a, b = np.ones(300), np.ones(300)
    compiled = fusile.jit(steps, strict=True, schedule=fusile.jit(steps).ir(a, b, stage="schedule"))
    assert_agrees(compiled, a, b)
    assert kernel_count(compiled, a, b, stage="schedule") == kernel_count(compiled, a, b, stage="fuse")


def polynomial(degree):
    code = Code(new_module(), f"degree{degree}", F64, [F64])
    total = x = code.arguments[0]
    for number in range(degree):
        total = total * x + number
    code.ret(total)
    return Unit(lambda: str(code.module), list(Effort)[degree % len(Effort)])


@pytest.fixture
def as_when_compiling():
    gc.disable()
    yield
    gc.enable()


def test_threads_make_the_same_objects_in_the_same_order(as_when_compiling):
    units = [polynomial(degree) for degree in range(40, 0, -3)]
    assert object_codes(units, host_machine(), threads=4) == object_codes(units, host_machine())


def test_no_thread_outlives_a_failed_compilation(as_when_compiling):
    before = threading.active_count()
    units = [polynomial(400), polynomial(401), Unit(lambda: "not IR", Effort.GLUE), polynomial(1)]
    with pytest.raises(RuntimeError, match="expected top-level entity"):
        object_codes(units, host_machine(), threads=4)
    assert threading.active_count() == before


def test_compiling_goes_on_where_no_thread_can_start(as_when_compiling, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    units = [polynomial(degree) for degree in range(7)]
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert object_codes(units, host_machine(), threads=4) == object_codes(units, host_machine())


def summed(start, n, log):
    total = start
    for i in range(n):
        total = total + i % 3
        if i == 5:
            log.write(".")
    return total


def test_short_loops_are_compiled_again_only_within_the_allowance(monkeypatch):
    monkeypatch.setattr(costs, "RECOMPILING_ALLOWANCE", 0)
    compiled = fusile.jit(summed)
    for start in (1, 1.0, np.float32(1), np.int32(1)):
        assert repr(compiled(start, 50, io.StringIO())) == repr(summed(start, 50, io.StringIO()))
    assert len(programs(compiled)) == 2
    assert compiled(np.int32(1), 10**6, io.StringIO()) == 10**6
    assert len(programs(compiled)) == 3


def test_the_time_of_each_stage_is_printed_on_request(monkeypatch, capsys):
    x = np.ones(100)
    fusile.jit(lambda x: x * 0.123, strict=True)(x)
    assert not capsys.readouterr().err
    monkeypatch.setenv("FUSILE_TIMES", "1")
    fusile.jit(lambda x: x * 0.321, strict=True)(x)
    title, *rows = capsys.readouterr().err.splitlines()
    times = {name: float(time) for time, _, name in map(str.split, rows)}
    assert "<lambda>" in title and {"parse", "fuse", "schedule", "llvm", "asm"} <= times.keys()
    assert sum(times.values()) == pytest.approx(float(title.split()[1]), abs=0.1 * len(times))
