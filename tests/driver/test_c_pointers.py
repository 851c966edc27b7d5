import ctypes
import math
import sys

import numpy as np
import pytest
from agreement import python_runs
from scipy import LowLevelCallable, integrate, ndimage

import fusile
from fusile.driver.c_pointers import c_pointer


@pytest.fixture
def reported(monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: errors.append(report.exc_type))
    return errors


def test_quad_needs_no_interpreter():
    def damped(x, rate):
        return 0 if x < 0.1 else math.exp(-rate * x) * math.pi

    compiled = fusile.jit(damped)
    pointer, want = (
        compiled.c_function("double (int, double *)"),
        integrate.quad(damped, 0, 2, args=(3.0,))[0],
    )
    with python_runs(damped) as runs:
        assert integrate.quad(LowLevelCallable(pointer), 0, 2, args=(3.0,))[0] == pytest.approx(
            want, rel=1e-13
        )
    assert not runs and not compiled._families
    assert compiled.c_function("double (int, double *)") is pointer


def test_generic_filter():
    form, image = "int (double *, intptr_t, double *, void *)", np.random.default_rng(0).random((12, 13))
    for function in lambda v: (v.max() - v[4]) / (v + 1).sum(), lambda v: sorted(v)[2]:
        pointer = LowLevelCallable(fusile.jit(function).c_function(form))
        assert np.allclose(
            ndimage.generic_filter(image, pointer, 3), ndimage.generic_filter(image, function, 3)
        )
    with pytest.raises(IndexError):
        ndimage.generic_filter(image, LowLevelCallable(fusile.jit(lambda v: v[20]).c_function(form)), 3)


@pytest.mark.parametrize(
    "function", [lambda v: np.median(v), lambda v: v[np.argsort(v)[1]], lambda v: v[v > 0.5].sum()]
)
def test_sorts_and_masks_need_no_interpreter(function):
    compiled, image = fusile.jit(function), np.random.default_rng(0).random((12, 13))
    pointer = LowLevelCallable(compiled.c_function("int (double *, intptr_t, double *, void *)"))
    assert np.allclose(ndimage.generic_filter(image, pointer, 3), ndimage.generic_filter(image, function, 3))
    assert not compiled._families


def test_types():
    mixed = fusile.jit(lambda a, b, c: a * b + c)
    assert mixed.c_function("float (int8_t, uint16_t, float)")(-2, 65535, 0.5) == -131069.5
    assert mixed.c_function("int8_t (int, int, bool)")(16, 8, True) == -127
    assert mixed.c_function("double (uint64_t, int64_t, int)")(2**63, 2**40, 0) == 2.0**103
    assert fusile.jit(lambda x: x > 1).c_function("bool (double)")(2) is True
    with pytest.raises(ValueError, match="cannot make"):
        mixed.c_function("char * (int)")
    with pytest.raises(TypeError, match="missing"):
        mixed.c_function("double (double)")


def test_an_error_is_reported_and_gives_nan(reported):
    inverse = fusile.jit(lambda x: 1 / x)
    assert inverse.c_function()(4) == 0.25 and math.isnan(inverse.c_function()(0))
    assert inverse.c_function("int (double)")(4) == 0
    assert reported == [ZeroDivisionError, TypeError]


def test_side_effects_happen_once(reported):
    counts, seen = np.zeros(1), []

    def count(x):
        counts[0] += 1
        return 1 / x

    def note(x):
        seen.append(f"{x:g}")

    assert math.isnan(c_pointer(fusile.jit(count), ctypes.c_double, [ctypes.c_double], freezes=True)(0))
    fusile.jit(note).c_function("void (double)")(2)
    assert (counts[0], seen, reported) == (1, ["2"], [ZeroDivisionError])


def test_variables_are_read_in_every_call_unless_frozen():
    scale, table = 2.0, np.arange(20.0)[::2]
    scaled = fusile.jit(lambda i: scale * table[i])
    live, frozen = (
        scaled.c_function("double (int)"),
        c_pointer(scaled, ctypes.c_double, [ctypes.c_int], freezes=True),
    )
    scale = 3.0
    assert (live(2), frozen(2)) == (12, 8)


def test_a_new_helper_gives_a_new_pointer():
    helper = math.floor
    compiled = fusile.jit(lambda x: helper(x) + 1)
    assert compiled.c_function()(1.5) == 2
    helper = math.ceil
    assert compiled.c_function()(1.5) == 3


def test_strict_refuses_at_once():
    with pytest.raises(fusile.CompileError, match="print"):
        fusile.jit(lambda x: print(x), strict=True).c_function()
