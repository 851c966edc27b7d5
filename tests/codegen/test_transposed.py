"""Operands that lie across the loops of an elementwise kernel."""

import numpy as np
import pytest

import fusile
from tests.agreement import assert_agrees


def numbers(dtype, *shape):
    values = np.random.default_rng(sum(shape)).integers(0, 100, shape)
    return (values % 2 if dtype == "bool" else values * (1 + 2j) if "complex" in dtype else values).astype(
        dtype
    )


def add_transposed(a, b):
    return a + b.T


def copy_transposed(a):
    return a.T.copy()


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64", "complex64", "complex128"])
def test_every_size_of_element_with_ragged_blocks(dtype):
    for rows, columns in ((137, 301), (130, 259)):  # the last block is lower than a square
        assert_agrees(add_transposed, numbers(dtype, rows, columns), numbers(dtype, columns, rows))
        assert_agrees(copy_transposed, numbers(dtype, rows, columns))


def test_a_program_for_blocks_takes_any_size():
    def corner(a, b, rows, columns):
        return a[:rows, :columns] + b[:columns, :rows].T

    a, b, compiled = (
        numbers("float32", 300, 400),
        numbers("float32", 400, 300),
        fusile.jit(corner, strict=True),
    )
    for rows, columns in [(300, 400), *((r, c) for r in (0, 1, 2, 7, 15, 129) for c in (0, 1, 3, 17, 131))]:
        np.testing.assert_array_equal(compiled(a, b, rows, columns), corner(a, b, rows, columns))


@pytest.mark.parametrize("axes", [(0, 2, 1), (2, 1, 0), (2, 0, 1), (1, 2, 0)])
def test_three_axes(axes):
    assert_agrees(lambda x: np.ascontiguousarray(x.transpose(axes)), numbers("float32", 35, 150, 70))


def test_operands_that_lie_along_three_different_axes():
    def mix(a, b, c):
        return a * b.transpose(0, 2, 1) - c.transpose(2, 1, 0)

    assert_agrees(mix, *(numbers(each, 70, 70, 70) for each in ("float64", "int8", "float32")))


def test_reversed_and_broadcast_operands():
    def mix(a, b):
        return a + b[::-2].T[None, :, :100] * np.arange(100)

    assert_agrees(mix, numbers("float64", 3, 90, 100), numbers("float64", 220, 90))


def test_results_that_lie_across_their_operands():
    def assign(out, a, b, c):
        out.T[1:-1] = a * b + c

    def update(out, a, b, c):
        out.T[1:-1] += a * b + c

    for function in (assign, update):
        assert_agrees(
            function, numbers("float64", 200, 152), *(numbers("float64", 150, 200) + n for n in range(3))
        )


def test_an_array_and_its_own_transpose():
    def symmetrise(a):
        a += a.T

    assert_agrees(symmetrise, numbers("float32", 200, 200))


def test_blocks_turn_in_a_microkernel_and_a_plain_copy_needs_no_scratch():
    a = numbers("float32", 300, 300)
    added, copied = (
        fusile.jit(add_transposed).ir(a, a + 1, stage="schedule"),
        fusile.jit(copy_transposed).ir(a, stage="schedule"),
    )
    assert 'kind = "transpose"' in added and "memref.alloca" in added
    assert 'kind = "transpose"' in copied and "memref.alloca" not in copied
    np.testing.assert_array_equal(
        fusile.jit(add_transposed, schedule=added, strict=True)(a, a + 1), a + a.T + 1
    )
