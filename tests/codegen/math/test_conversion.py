import numpy as np
import pytest
from codegen.math import oracle
from codegen.math.harness import HOST, Loop, compile_loops, on_each_target
from codegen.math.oracle import CASTS, identical

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


def _failures(target, loop, values):
    # NumPy's vector loop and its scalar tail differ on what C leaves undefined; avoid the tail.
    values = np.resize(values, -(-len(values) // 256) * 256)
    got, want = compile_loops(target, CASTS)[loop](values), values.astype(loop.output)
    return oracle.describe_failures(loop, identical(got, want), [values], got, want)


@on_each_target
def test_every_cast_matches_numpy(target):
    edges = np.array(
        [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0, 1)]
    )
    failures = []
    for loop in CASTS:
        (values,) = oracle.operands(loop.inputs)
        if loop.inputs in "fdFD":
            values = np.concatenate([values, edges, -edges], dtype=values.dtype)
        failures += _failures(target, loop, values)
    assert not failures, "\n".join(failures)


@on_each_target
def test_every_float16_widens(target):
    assert not _failures(target, Loop("astype", "e", "f"), np.arange(2**16, dtype=np.uint16).view("e"))


@on_each_target
@pytest.mark.parametrize("source", "fd")
def test_rounds_to_float16_once(target, source):
    halves = np.append(np.arange(0x7C00, dtype=np.uint16).view("e").astype(source), 2**16).astype(source)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    assert not _failures(target, Loop("astype", source, "e"), values)


def test_constants_are_cast_like_arrays():
    numbers = [True, -3, 0.1, -0.0, 1e300, np.float16(0.3), np.uint64(2**64 - 1), 2**63, 1 - 2j]
    loops = {
        Loop("real" if char == "?" else "positive", char, char, number): number
        for char in "?BqQefdF"
        for number in numbers
        if not (char in "BqQ" and number == 1e300)
    }
    for loop, function in compile_loops(HOST, tuple(loops)).items():
        want = np.array([loops[loop]]).astype(loop.output)
        assert identical(function(np.zeros(1, loop.inputs)), want).all(), loop
