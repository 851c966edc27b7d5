"""The Python host, over NumPy before and after fusion, and over the native kernels' C entry points."""

import ctypes
import struct

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_same, outcome, sharing
from ir_programs import PROGRAMS, heat, look_up, softmax
from samples import layouts, sample

import fusile
from fusile import pipeline
from fusile.dialects import array
from fusile.dialects.kernel import kernels_of
from fusile.dialects.text import parse_module
from fusile.driver import compiler
from fusile.interpreted import interpreted
from fusile.lowlevel.machines import host_machine
from fusile.options import Options
from fusile.runtime import loader
from fusile.targets.cpu import linking
from fusile.targets.reference.memory import Buffer, InvalidAccess

REFERENCE = {"target": "reference"}


@pytest.mark.parametrize("stage", ["parse", "fuse", "buffers"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_stage_computes_what_numpy_does(name, stage):
    function, *args = PROGRAMS[name]
    want, _, wanted_args, _ = outcome(function, args, {})
    got, error, got_args, _ = outcome(interpreted(function, Options(strict=True), stage), args, {})
    assert error is None
    assert_same((want, wanted_args), (got, got_args), summed=True)
    assert sharing(got, got_args) == sharing(want, wanted_args)


@pytest.fixture
def traces(monkeypatch):
    """Everything that is traced from now on."""
    found, trace = [], compiler.trace
    monkeypatch.setattr(
        compiler, "trace", lambda *args, **named: found.append(trace(*args, **named)) or found[-1]
    )
    return found


def test_programs_are_kept_for_each_kind_of_argument(traces):
    compiled = fusile.jit(softmax, strict=True, **REFERENCE)
    for shape in (130, 150), (140, 100):
        assert_agrees(compiled, sample(shape), summed=True)
    assert len(traces) == 1
    for x in (*layouts((30, 20)).values(), sample((0, 20)), sample((20, 0))):
        assert_agrees(compiled, x, summed=True)


def test_an_error_comes_from_the_users_line():
    with pytest.raises(IndexError) as raised:
        fusile.jit(look_up, strict=True, **REFERENCE)(sample((5, 30)), np.arange(100))
    assert (raised.traceback[-1].name, raised.traceback[-1].lineno) == (
        "look_up",
        look_up.__code__.co_firstlineno,
    )


def grow(x, steps):
    big = 1
    for _ in range(steps):
        x += 1
        big *= 1000
    return big


def test_python_goes_on_from_an_exit():
    assert (
        assert_agrees(grow, sample(100), 10, options=REFERENCE, native=Native.SOME)(sample(100), 10)
        == 1000**10
    )


def logged(x, log, scale=2):
    y = np.exp(x) * scale
    log.append(y.shape)
    return y - y.max()


def test_python_runs_what_lies_between_regions(traces):
    assert_agrees(logged, sample(100), [], strict=False, options=REFERENCE)
    operations = {
        op.form.kernel for each in traces for op in each.module.walk() if isinstance(op, array.LaunchOp)
    }
    assert len(operations) >= 2
    with pytest.raises(fusile.CompileError, match="only compile for the CPU"):
        fusile.jit(logged, strict=True, **REFERENCE)(sample(100), [])


def test_numpy_runs_while_errors_are_to_be_raised():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        fusile.jit(lambda x: 1 / x, **REFERENCE)(np.zeros(100))


def test_a_faulty_stage_shows_only_from_that_stage_on(monkeypatch):
    def release_early(module, settings):
        for op in [op for op in module.walk() if isinstance(op, array.AllocOp)]:
            op.parent.insert_op_after(array.ReleaseOp.of(op.results[0]), op)

    monkeypatch.setitem(pipeline.STAGES, "place", release_early)
    interpreted(heat, Options(), "fuse")(sample(200), 1)
    with pytest.raises(InvalidAccess, match="after its release"):
        interpreted(heat, Options(), "place")(sample(200), 1)


@pytest.mark.parametrize(("offset", "stride"), [(1, 1), (-1, 1), (0, -1), (0, 2)])
def test_a_view_cannot_leave_its_array(offset, stride):
    with pytest.raises(InvalidAccess):
        Buffer.of(np.zeros(30)[10:20]).view(offset, [10], [stride])


def scaled(x, gain):
    return x * gain


def test_a_kernel_is_a_c_function_of_words():
    x, gain, y = sample(1000, np.complex128), 2j, np.empty(1000, np.complex128)
    module = parse_module(fusile.jit(scaled).ir(x, gain, stage="schedule"))
    (kernel,) = kernels_of(module)
    pointers = iter([x.ctypes.data, y.ctypes.data])
    words = b"".join(
        {
            "index": lambda: struct.pack("q", len(x)),
            "memref<?xcomplex<f64>>": lambda: struct.pack("P", next(pointers)),
            "complex<f64>": lambda: struct.pack("dd", gain.real, gain.imag),
        }[str(argument.type)]()
        for argument in kernel.args
    )
    library = loader.load(linking.kernel_objects(module, host_machine()), [kernel.sym_name.data])
    entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_int64, ctypes.c_void_p)
    assert entry(library[kernel.sym_name.data])(words, 0, None) == 0
    np.testing.assert_array_equal(y, x * gain)


def test_a_stride_that_outgrows_64_bits_wraps():
    def thinned(x):
        for i in range(1, len(x)):
            x = x[:, :: i + 1]
        return x, x + 1

    assert_agrees(thinned, sample((40, 24)), options={"target": "reference"})
