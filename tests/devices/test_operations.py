"""Every loop of every ufunc, and every cast. Operations on the same operands fuse, so kernels are few."""

import linecache

import numpy as np
import pytest
from codegen.math import oracle, test_accuracy
from codegen.math.harness import Loop
from codegen.math.test_operations import _agrees
from devices.checks import Launches, assemble, assert_agrees_on_device

import fusile
from fusile.operations import UFUNCS

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


def loops_of(char):
    """Those on this type alone that cannot raise, and the casts that C defines for every value."""
    loops = (loop for loop in oracle.LOOPS if set(loop.inputs) == {char} and loop.name in UFUNCS)
    casts = (
        other
        for other in oracle.DTYPES
        if other != char and not (char in "efdFD" and other in oracle.INTEGERS)
    )
    return [
        *(
            loop
            for loop in loops
            if not UFUNCS[loop.name].part_of and not (loop.name == "power" and char in "bhiq")
        ),
        *(Loop("astype", char, other) for other in casts),
    ]


def program(loops):
    def call(loop):
        operands = ", ".join("xyz"[: len(loop.inputs)])
        return (
            f"x.astype('{np.dtype(loop.output).name}')"
            if loop.name == "astype"
            else f"{loop.name}({operands})"
        )

    source, names = (
        f"def operations(x, y, z):\n    return [{', '.join(map(call, loops))}]\n",
        dict(oracle.REFERENCES),
    )
    filename = f"<operations {hash(source)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    exec(compile(source, filename, "exec"), names)
    return names["operations"]


def operands_of(char):
    """Of an odd length, so that the code is not repeated for the lanes of a vector."""
    x, y = (each.astype(np.dtype(char).name) for each in oracle.operands(char * 2, 400))
    return [np.append(each, each[: 1 - len(each) % 2]) for each in (x, y, np.roll(x, 7))]


@pytest.mark.parametrize("char", oracle.DTYPES)
def test_every_loop_matches_numpy(char, target, request):
    if target == "cuda" and request.getfixturevalue("cuda_driver") and char not in "bef":
        pytest.skip("without a GPU, PoCL runs the same IR")
    loops, operands, failures = loops_of(char), operands_of(char), []
    function = program(loops)
    with Launches() as launches:
        results = fusile.jit(function, strict=True, target=target)(*operands)
    for loop, got, want in zip(loops, results, function(*operands), strict=True):
        arguments = operands[: len(loop.inputs)]
        is_right = (
            oracle.identical(got, want) if loop.name == "astype" else _agrees(loop, arguments, got, want)
        )
        failures += oracle.describe_failures(loop, is_right, arguments, got, want)
        assert got.dtype == want.dtype
    assert launches and not failures, "\n".join(failures)


@pytest.mark.needs("ptxas")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_ptxas_takes_every_loop(architecture, tmp_path):
    for char in oracle.DTYPES[architecture == "sm_90" :: 2]:  # the PTX hardly differs, so they take turns
        text = fusile.jit(program(loops_of(char)), target=f"cuda:{architecture}").ir(
            *operands_of(char), stage="asm"
        )
        assert assemble(text, architecture, tmp_path)[0]
        assert ".ftz" not in text and ".approx" not in text and ".extern" not in text


@pytest.mark.parametrize("char", "fd")
def test_angles_of_any_size_are_within_the_bound(char, cuda_driver):
    """Elsewhere the C library takes the large ones."""
    compiled = fusile.jit(lambda x: (np.sin(x), np.cos(x), np.tan(x)), strict=True, target="cuda")
    for place, name in enumerate(("sin", "cos", "tan")):
        assert (
            test_accuracy.worst_error(
                Loop(name, char, char), lambda x, place=place: compiled(x)[place], 9999
            )[0]
            <= 3
        )
    nearest_to_a_zero = np.full(
        9999, 16367173 * 2.0**72 if char == "f" else 6381956970095103 * 2.0**797, char
    )
    assert (
        test_accuracy.true_error(
            test_accuracy.mp.cos, nearest_to_a_zero[:1], compiled(nearest_to_a_zero)[1][0]
        )
        <= 1
    )


def test_arithmetic_is_not_contracted_and_scalars_keep_their_bits(target):
    def mixed(x, y, single, half, flag, wide, narrow, count):
        whole = np.abs(x * 9).astype(np.int64)
        return x * y + single, np.where(flag, half, x), x * wide, x + narrow, np.ldexp(x, whole), whole**count

    x, y = np.random.default_rng(0).standard_normal((2, 1001), np.float32)
    scalars = np.float32(0.1), np.float16(-2.5), True, np.complex128(2 - 0.1j), np.complex64(-3 + 5j), 3
    compiled = assert_agrees_on_device(target, mixed, x, y, *scalars, summed=False)
    assert np.array_equal(compiled(x, y, *scalars)[0], x * y + scalars[0])
