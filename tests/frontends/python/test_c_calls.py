"""Calls of `ctypes` functions, on the C library."""

import ctypes
import ctypes.util
import sys
from ctypes import POINTER, c_double, c_float, c_int, c_longlong, c_size_t, c_uint, c_void_p

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_refused
from numpy.ctypeslib import ndpointer
from samples import sample

import fusile

LIBRARIES = {name: "ucrtbase" if sys.platform == "win32" else ctypes.util.find_library(name) for name in "cm"}
if None in LIBRARIES.values():
    pytest.skip("needs the C library", allow_module_level=True)


def declared(name, result, *parameters, library="c"):
    function = ctypes.CDLL(LIBRARIES[library])[name]
    function.restype, function.argtypes = result, parameters
    return function


ldexp = declared("ldexp", c_double, c_double, c_int, library="m")
fdimf = declared("fdimf", c_float, c_float, c_float, library="m")
modf = declared("modf", c_double, c_double, POINTER(c_double), library="m")
llabs = declared("llabs", c_longlong, c_longlong)
llrint = declared("llrint", c_longlong, c_double, library="m")
srand, rand = declared("srand", None, c_uint), declared("rand", c_int)
memmove = declared("memmove", c_void_p, c_void_p, c_void_p, c_size_t)
memchr = declared("memchr", c_void_p, c_void_p, c_int, c_size_t)
strtok = declared("strtok", c_void_p, c_void_p, c_void_p)
clear = declared("memset", None, ndpointer(np.float64, 1, flags="C,W"), c_int, c_size_t)


def test_numbers():
    def call(x, n):
        total = 0.0
        for i in range(len(x)):
            total += ldexp(x[i], i % n) + fdimf(i, ctypes.c_float(0.1))
        return total, llabs(-n), ldexp(True, np.int8(-3))

    assert_agrees(call, sample(100, "f4"), 5)


@pytest.mark.skipif(sys.platform == "darwin", reason="there `ctypes` cannot call it like this")
def test_a_variadic_function_finds_its_floats():
    snprintf = ctypes.CDLL("msvcrt")._snprintf if sys.platform == "win32" else declared("snprintf", None)
    snprintf.restype = c_int
    snprintf.argtypes = c_void_p, c_size_t, c_void_p, c_double, ctypes.c_byte, c_double

    sign = 1 if sys.platform == "win32" else -1  # there, `ctypes` does not extend it

    def spell(text, pattern, x):
        return [
            snprintf(text.ctypes.data, len(text), pattern.ctypes.data, x * k, sign * k, x + k)
            for k in range(9)
        ]

    assert_agrees(spell, np.zeros(40, "u1"), np.frombuffer(b"%g %d %g\0", "u1").copy(), 1.25)


def test_calls_keep_their_order_and_number():
    def draw(out, seed):
        srand(seed)
        rand()
        for i in range(len(out)):
            out[i] = rand() - rand()

    assert_agrees(draw, np.zeros(50), 7)


def test_an_exit_does_not_repeat_a_call():
    def draw(n):
        srand(1)
        return rand() + llabs(n) * 8 + rand(), llrint(6e18 + rand() * 4096.0), rand()

    for n in 5, 2**61:
        assert_agrees(draw, n, native=Native.SOME)


def test_c_sees_and_changes_arrays():
    def copy(a, out):
        doubled, before = a * 2, out + 1
        memmove(out.ctypes.data, doubled.ctypes, 8 * len(a))
        whole = np.zeros(3)
        part = modf(out[0], whole[1:].ctypes.data_as(POINTER(c_double)))
        clear(doubled[3:], 0, 16)
        return before + out, whole, part, doubled.sum(), memchr(whole.ctypes.data, 1, 8) is None

    a = sample(2000) * 100
    a.flags.writeable = False
    assert_agrees(copy, a, np.ones(2000), summed=True)


def test_c_may_keep_a_pointer():
    def split(text, comma):
        line = text + np.uint8(0)
        strtok(line.ctypes.data, comma.ctypes.data)
        first = line.copy()
        strtok(None, comma.ctypes.data)
        return first, line

    assert_agrees(split, np.frombuffer(b"ab,cd,ef,gh,ij\0", "u1").copy(), np.array([44, 0], "u1"))


def test_an_address_may_come_from_python():
    def fill(a, address):
        before = a + 1
        memmove(address, before.ctypes.data, 8 * len(a))
        return a * before

    compiled = fusile.jit(fill, strict=True)
    for wrap in int, c_void_p:
        a = np.ones(500)
        assert np.all(compiled(a, wrap(a.ctypes.data)) == 4)


def test_the_function_and_its_types_are_guarded():
    apply = fusile.jit(lambda f, x: f(x) + 1, strict=True)
    floor, ceil = (declared(name, c_double, c_double, library="m") for name in ("floor", "ceil"))
    assert (apply(floor, 1.5), apply(ceil, 1.5)) == (2, 3)
    floor.errcheck = lambda *_: 0
    with pytest.raises(fusile.CompileError, match="errcheck"):
        apply(floor, 1.5)


@pytest.mark.parametrize("a", [np.ones(4, "f4"), np.ones(8)[::2], np.broadcast_to(np.ones(4), 4)])
def test_an_ndpointer_checks_its_array(a):
    with pytest.raises(ctypes.ArgumentError):
        fusile.jit(lambda a: clear(a, 0, 8))(a)


def test_a_callback_into_python_is_left_to_it():
    callback = ctypes.CFUNCTYPE(c_double, c_double)(lambda x: x + 1)
    assert_refused("plain C function", lambda x: callback(x), 2.0)


def test_a_function_of_a_library_is_explained_and_printed():
    library = ctypes.CDLL(LIBRARIES["m"])
    library.cbrt.restype, library.cbrt.argtypes = c_double, [c_double]
    compiled = assert_agrees(
        lambda a: library.cbrt(a[0]) + modf(a[1], a.ctypes.data_as(POINTER(c_double))), sample(3)
    )
    assert "library call ctypes" in str(compiled.explain(sample(3)))
    assert compiled.ir(sample(3), stage="buffers").count('"ctypes"') == 2
