"""The routines that compiled programs put together themselves."""

import numpy as np
import pytest
from codegen.microkernels.harness import (
    HOST,
    LAYOUTS,
    UNTOUCHED,
    exact_values,
    expected,
    laid_out,
    native,
    ragged_products,
    strides,
)
from guard_pages.arrays import guarded

from fusile.codegen.microkernels import BrgemmFlag, Routine, tile
from fusile.codegen.microkernels.arithmetic import Arithmetic

TYPES = [("float32",) * 2, ("float64",) * 2, ("complex64",) * 2, ("int8", "int32"), ("float16", "float32")]
each_type = pytest.mark.parametrize(("operand", "result"), TYPES)


def packed_bytes(routine, machine, rows, columns):
    math, (m0, n0, k0) = Arithmetic(routine, machine), tile(routine, machine)
    width, strip, k, parts = (
        (rows, m0, columns, 1) if routine.kind == "pack_lhs" else (columns, n0, rows, math.parts)
    )
    return -(-width // strip) * strip * -(-k // k0) * math.word_bytes * math.parts * parts


def pack(kind, matrix, result, padding=0):
    routine = Routine(kind, matrix.dtype, result)
    packed = guarded(packed_bytes(routine, HOST, *matrix.shape), np.uint8)
    packed[:] = 0xFF
    element = np.array(padding, matrix.dtype) if padding else 0
    native(kind, matrix.dtype.name, result)(matrix, packed, element, *matrix.shape, *strides(matrix))
    return packed


def tiles_of(matrix, height, width, padding=0):
    padded = np.pad(
        matrix, [(0, -matrix.shape[0] % height), (0, -matrix.shape[1] % width)], constant_values=padding
    )
    return padded.reshape(len(padded) // height, height, -1, width).transpose(0, 2, 1, 3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("operand", "result"), [("float32", "float32"), ("int8", "int32")])
@pytest.mark.parametrize("padding", [0, -7])
def test_packed_layouts_and_their_padding(layout, operand, result, padding):
    m0, n0, k0 = tile(Routine("mmt4d", operand, result), HOST)
    matrix, _ = laid_out(exact_values(np.random.default_rng(0), (37, 43), operand), layout)
    for kind, strips, width in (("pack_lhs", matrix, m0), ("pack_rhs", matrix.T, n0)):
        packed, want = pack(kind, matrix, result, padding), tiles_of(strips, width, k0, padding)
        factor = f"{matrix.dtype.kind}{packed.size // want.size}"
        np.testing.assert_array_equal(packed.view(factor).reshape(want.shape), want)


@each_type
def test_pack_mmt4d_unpack(operand, result):
    m0, n0, k0 = tile(Routine("mmt4d", operand, result), HOST)
    mmt4d, unpack = native("mmt4d", operand, result), native("unpack", operand, result)
    for a, b in ragged_products(operand, 40):
        want = expected(a, b, result)
        (m, n), k = want.shape, len(b)
        m1, n1, k1 = -(-m // m0), -(-n // n0), -(-k // k0)
        lhs, rhs = pack("pack_lhs", a, result), pack("pack_rhs", b, result)
        out = guarded(m1 * n1 * m0 * n0, result)
        out[:] = UNTOUCHED
        mmt4d(lhs, rhs, out, m1, n1, k1, False)
        np.testing.assert_array_equal(out.reshape(m1, n1, m0, n0), tiles_of(want, m0, n0))

        mmt4d(lhs, rhs, out, m1, n1, k1, True)
        c, memory = laid_out(np.zeros_like(want), "padded rows", filler=UNTOUCHED)
        unpack(out, c, m, n, strides(c)[0])
        np.testing.assert_array_equal(c, 2 * want)
        c[...] = UNTOUCHED
        assert (memory == UNTOUCHED).all()


@pytest.mark.parametrize(("accumulate", "want"), [(False, 0), (True, UNTOUCHED)])
def test_mmt4d_over_an_empty_k(accumulate, want):
    m0, n0, _ = tile(Routine("mmt4d", "float32", "float32"), HOST)
    nothing, out = guarded(0, "float32"), np.full((2, 3, m0, n0), UNTOUCHED, "float32")
    native("mmt4d", "float32", "float32")(nothing, nothing, out, 2, 3, 0, accumulate)
    assert (out == want).all()


@each_type
def test_panel(operand, result):
    rng = np.random.default_rng(0)
    wide = exact_values(rng, (50, 600), operand), exact_values(rng, (600, 1100), operand)
    empty = np.ones((5, 0), operand), np.ones((0, 9), operand)
    for a, b in (*ragged_products(operand, 60), wide, empty):
        want = expected(a, b, result)
        c, memory = laid_out(np.full_like(want, UNTOUCHED), "padded rows", filler=UNTOUCHED)
        rhs = pack("pack_rhs", b, result)
        native("panel", operand, result)(a, rhs, c, *c.shape, len(b), *strides(a), strides(c)[0])
        np.testing.assert_array_equal(c, want)
        c[...] = UNTOUCHED
        assert (memory == UNTOUCHED).all()


@each_type
@pytest.mark.parametrize("shape", [(5, 7, 19, 3), (3, 32, 32, 300), (0, 4, 5, 6), (2, 4, 5, 0)], ids=str)
@pytest.mark.parametrize("beta", [0, 1])
def test_brgemm_by_strides_and_by_addresses(operand, result, shape, beta):
    batch, m, n, k = shape
    rng = np.random.default_rng(0)
    a = exact_values(rng, (batch, m, k + 2), operand)[..., :k]
    b = exact_values(rng, (batch, k, n + 3), operand)[..., :n]
    before = exact_values(rng, (m, n + 1), result)
    brgemm, flags = native("brgemm", operand, result), 0 if beta else BrgemmFlag.BETA_0

    def check(a_argument, b_argument, flags, products):
        c, want = before.copy(), before.copy()
        want[:, :n] = beta * before[:, :n] + products.sum(axis=0, dtype=result)
        leading = k + 2, n + 3, n + 1
        assert brgemm(a_argument, b_argument, c, *shape, *leading, strides(a)[0], strides(b)[0], flags) == 0
        np.testing.assert_array_equal(c, want)

    check(a, b, flags, expected(a, b, result))
    lists = (np.array([block.ctypes.data for block in blocks], np.uintp) for blocks in (a, b[::-1]))
    check(*lists, flags | BrgemmFlag.ADDRESS_LIST, expected(a, b[::-1], result))
