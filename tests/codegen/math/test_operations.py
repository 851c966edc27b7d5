"""Every loop against NumPy and SciPy. How close the inexact ones come is test_accuracy's job."""

import sys

import numpy as np
import pytest
from codegen.math import oracle
from codegen.math.harness import HOST, Loop, Target, compile_loops, on_each_target
from codegen.math.oracle import LOOPS, REFERENCES, TRANSCENDENTAL, identical

from fusile.codegen.math import cost, supports

# NumPy's own choice between 0.0 and -0.0 varies with the CPU and the position in the array.
FREE_ZERO = {"maximum", "minimum", "fmax", "fmin", "reduce_maximum", "reduce_minimum", "clip"}
INEXACT_COMPLEX = {"multiply", "square", "divide", "reciprocal", "absolute", "sign", "sqrt"}


def _close(got, want, slack):
    if got.dtype.kind == "c":
        return _close(got.real, want.real, slack) & _close(got.imag, want.imag, slack)
    return (got == want) | (np.isnan(got) & np.isnan(want)) | (np.abs(got - want) <= slack)


def _agrees(loop, arguments, got, want):
    kind = np.dtype(loop.inputs[0]).kind
    if kind not in "fc" or got.dtype.kind not in "fc":
        return got == want
    if loop.name in FREE_ZERO:
        return _close(got, want, 0)
    if loop.name not in {*TRANSCENDENTAL, "fma"} and not (kind == "c" and loop.name in INEXACT_COMPLEX):
        return identical(got, want)
    info = np.finfo(got.dtype)
    size = np.fmax(*(np.where(np.isfinite(part), np.abs(part), 0) for part in (want.real, want.imag)))
    ulps = 1 if loop.output == "e" else 16
    if loop.name == "fma":
        size = size + np.abs(arguments[0] * arguments[1])
        overflows = ~np.isfinite(size)  # only where the product is rounded on its own
        return overflows | _close(got, want, 4 * info.eps * size + info.tiny)
    if loop.name.startswith("logaddexp") or (kind == "c" and loop.name in ("log1p", "expm1")):
        size = size + 1  # NumPy's error is absolute
    if loop.name in ("gammaln", "psi"):  # the reference's error is absolute, and grows near a pole
        is_negative = arguments[0] < 0
        size = (
            size + np.where(is_negative, 8, 1) + is_negative * (loop.name == "psi") * size * size.clip(0, 1e6)
        )
    if loop.name in ("erfc", "ndtr") or (kind == "c" and loop.name in ("power", "float_power", "exp2")):
        ulps = 2000  # the reference is that far out
    is_close = _close(got, want, ulps * (info.eps * size) + info.tiny)
    if kind == "c" and sys.platform == "win32":  # where NumPy strays from C99 at infinities and NaN
        return is_close | ~np.isfinite(arguments).all(axis=0) | (np.isinf(want) & np.isinf(got))
    if loop.name == "erfcinv":
        return is_close | (arguments[0] == info.smallest_subnormal)  # SciPy halves it to zero
    if kind == "c" or loop.name == "erfinv":  # SciPy's erfinv drops the sign of zero
        return is_close
    return is_close & ((got != 0) | (want != 0) | identical(got, want))


def _check(target, loops):
    functions, failures = compile_loops(target, loops), []
    for loop in loops:
        arguments = oracle.operands(loop.inputs)
        if loop.has_constant:
            arguments[-1][:] = loop.last_constant
        got = functions[loop](*arguments)
        if loop.name == "power" and loop.output in oracle.INTEGERS:
            is_allowed = arguments[1] >= 0  # the rest only have to finish
            got, arguments = got[is_allowed], [argument[is_allowed] for argument in arguments]
        last = np.dtype(loop.inputs[-1]).type(loop.last_constant) if loop.has_constant else arguments[-1]
        if loop.name == "power":  # for a scalar 0.5 NumPy takes a root, and so does the front end
            last = arguments[-1]
        want = REFERENCES[loop.name](*arguments[:-1], last)
        assert got.dtype == want.dtype
        failures += oracle.describe_failures(loop, _agrees(loop, arguments, got, want), arguments, got, want)
    assert not failures, "\n".join(failures)


@on_each_target
@pytest.mark.parametrize("chars", ["?bBhH", "iIqQ", *"efdFD"])
def test_every_loop_matches_numpy(target, chars):
    _check(target, tuple(loop for loop in LOOPS if loop.inputs[0] in chars))


@on_each_target
def test_constant_operands_match_numpy(target):
    divisions = [
        Loop(name, char * 2, char, divisor)
        for name in ("floor_divide", "remainder", "fmod")
        for char, divisors in (("b", (-128, -1, 7)), ("i", (-7, 0, 1, 8, 10)), ("I", (7,)), ("q", (1000,)))
        for divisor in divisors
    ]
    powers = [Loop("power", "dd", "d", exponent) for exponent in (-1, 0, 0.5, 1, 1.5, 2, 3, 4)]
    powers += [Loop("power", "ii", "i", exponent) for exponent in (0, 1, 6, 13)]
    bounds = [Loop(name, "ff", "f", bound) for name in ("maximum", "minimum") for bound in (0.0, np.nan)]
    _check(target, (*divisions, *powers, *bounds))


@pytest.mark.parametrize("lanes", [2, 128])
def test_any_number_of_lanes(lanes):
    loops = [("sin", "f", "f"), ("log", "d", "d"), ("exp", "e", "e"), ("gcd", "bb", "b"), ("abs", "F", "f")]
    _check(Target(HOST.machine, lanes), tuple(Loop(getattr(np, n).__name__, *types) for n, *types in loops))


@pytest.mark.parametrize("char", "fdD")
def test_a_lane_does_not_depend_on_its_neighbours(char):
    """Otherwise results would change with the tiling, and so with the number of threads."""
    for loop, function in compile_loops(HOST, tuple(x for x in LOOPS if x.inputs[0] == char)).items():
        arguments = oracle.operands(loop.inputs, 500)
        alone = function(*(np.repeat(argument, HOST.lanes) for argument in arguments))[:: HOST.lanes]
        assert identical(function(*arguments), alone).all(), loop


def test_supports_the_loops_of_numpy():
    claimed = {
        (name, char)
        for name in oracle.UFUNCS
        for char in oracle.DTYPES
        if name != "ldexp" and supports(name, (np.dtype(char),) * oracle.UFUNCS[name].nin)
    }
    extra = claimed - {(loop.name, loop.inputs[0]) for loop in LOOPS}
    # NumPy resolves float_power to doubles before it asks, and has `+` of booleans from 2.6 on.
    assert {name for name, _ in extra} <= {"float_power", "positive"}
    assert all(supports(loop.name, tuple(map(np.dtype, loop.inputs))) for loop in LOOPS)


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [("add", ["g", "g"]), ("add", ["O", "O"]), ("add", ["f", "d"]), ("exp", [">f8"]), ("erf", ["D"])],
)
def test_refuses_other_loops(name, dtypes):
    assert not supports(name, tuple(map(np.dtype, dtypes)))


def test_transcendental_functions_cost_more_than_arithmetic():
    single = np.dtype(np.float32)
    assert cost("add", single) == 1
    assert all(cost(name, single) > cost("divide", single) for name in TRANSCENDENTAL)
