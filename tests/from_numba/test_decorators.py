import inspect
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from from_numba.checks import natively

import fusile.numba as nb
from fusile.numba import float32, float64, guvectorize, int32, int64, njit, types, vectorize
from fusile.numba.experimental import jitclass
from fusile.numba.extending import overload, register_jitable
from fusile.numba.typed import Dict, List


def scale(x, factor=2):
    """Scales."""
    return x * factor


class TestSignatures:
    def test_arguments_and_results_are_cast(self):
        function = njit("i4(i4, f8)", cache=True, nogil=True)(scale)
        assert [natively(function, 3.7, 2), function(x=3, factor=2.5), function(2**31 - 1)] == [6, 7, -2]

    def test_the_nearest_is_chosen(self):
        function = njit([float64(float64, int64), int64(int64, int64), (float32[::1], int64)])(scale)
        assert [repr(natively(function, each)) for each in (1, 1.5, np.int8(3))] == ["2", "3.0", "6"]
        assert function(np.ones(2, np.float32)).dtype == np.float32
        with pytest.raises(TypeError, match=r"No matching definition .* array\(float64, 1d, C\)"):
            function(np.ones(2))

    def test_functions_with_and_without_can_be_passed_to_one(self):
        apply = njit(lambda function, x: function(x))
        functions = [njit(scale), njit("i8(i8, i8)")(scale), njit(scale)]
        assert [natively(apply, each, 1.5) for each in functions] == [3.0, 2, 3.0]

    def test_it_looks_like_the_function(self):
        function = njit(scale)
        assert (function.py_func, function.__doc__) == (scale, "Scales.")
        assert inspect.signature(function) == inspect.signature(scale)
        assert pickle.loads(pickle.dumps(function))(4) == 8

    def test_an_unknown_option_is_refused(self):
        with pytest.raises(TypeError, match="`paralel` is no option"):
            njit(paralel=True)


@njit
def ackermann(m, n):
    return n + 1 if m == 0 else ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def test_recursion():
    assert natively(ackermann, 2, 30) == 63


def test_typed_containers():
    @njit
    def function(keys):
        counts, order = Dict.empty(types.int64, types.UniTuple(int64, 2)), List.empty_list(int64)
        for key in keys:
            if key not in counts:
                order.append(key)
            counts[key] = (key, counts[key][1] + 1 if key in counts else 1)
        return order, counts[3][1], np.zeros(1, nb.int16)

    order, threes, zeros = natively(function, List([3, 1, 3] * 30))
    assert (order, threes, zeros.dtype) == ([3, 1], 60, np.int16) and isinstance(order, List)


def test_an_overload_goes_by_types():
    def size(x):
        raise NotImplementedError

    @overload(size)
    def _(x):
        if isinstance(x, types.Array):
            return lambda x: x.size
        return (lambda x: 1) if isinstance(x, types.Number) else None

    @register_jitable
    def twice(x):
        return x + x

    function = njit(lambda x: twice(np.uint8(200)) + size(x))
    assert [natively(function, np.ones((2, 3))), natively(function, 2.5)] == [406, 401]
    with pytest.raises(TypeError, match="no overload of `size`"):
        function((1, 2))


@jitclass([("level", float32), ("count", int32), ("past", float64[:])])
class Tank:
    def __init__(self, level):
        self.level, self.past = 0, np.zeros(2)
        self.level = level
        self.count = 2**31 - 1

    def fill(self, amount):
        self.level += amount
        self.count += 1
        self.past[0] = self.level
        return self.double

    @property
    def double(self):
        return 2 * self.level


def test_a_class_casts_its_fields():
    def use(tank):
        return tank.fill(0.1), tank.count

    want = 2 * float(np.float32(1.1)), -(2**31)
    assert use(Tank(1)) == natively(njit(use), Tank(1)) == want
    assert natively(njit(lambda: Tank(1).fill(0.1))) == want[0]


def ratio(x, y):
    if x > y:
        return 0
    return x / y


class TestVectorize:
    def test_the_result_has_the_type_of_every_path(self):
        function = vectorize(ratio)
        result = natively(function, np.array([[3], [1]]), np.array([2, 0, 4]))
        assert result.tolist() == [[0, 0, 0.75], [0.5, 0, 0.25]]
        assert repr(function(3, 2)) == "np.float64(0.0)" and np.isnan(function([0], 0))

    def test_the_first_signature_that_fits_is_used(self):
        function = vectorize(["f4(f4, f4)", "f8(f8, f8)"])(ratio)
        assert [function(np.ones(2, each), 3).dtype for each in ("f4", "i2", "i8")] == ["f4", "f4", "f8"]
        with pytest.raises(TypeError, match="not supported for the input types"):
            function(np.ones(2, complex), 1)

    def test_out_and_the_methods(self):
        function, out = vectorize(["i8(i8, i8)"])(scale), np.zeros(3, int)
        assert function(np.arange(3), 2, out=out) is out and out.tolist() == [0, 2, 4]
        assert function.reduce(np.arange(1, 5)) == 24
        assert function.accumulate([1, 2, 3]).tolist() == [1, 2, 6]
        assert function.outer([1, 2], [3, 4]).tolist() == [[3, 4], [6, 8]]

    def test_compiled_code_calls_it(self):
        function = vectorize(["f8(f8, f8)"])(ratio)
        assert natively(njit(lambda a: function(a, 4).sum() + function(a[1], 2)), np.arange(3)) == 1.25


class TestGuvectorize:
    @staticmethod
    def shifted(a, shift, out, total):
        out[:] = a + shift
        total[0] = a.sum()

    def test_leading_axes_broadcast(self):
        function = guvectorize(["(f8[:], f8, f8[:], f8[:])"], "(n),()->(n),()", target="parallel")(
            self.shifted
        )
        out, total = natively(function, np.arange(6).reshape(2, 3), np.array([[10.0], [20.0]]))
        assert (out[1, 0].tolist(), total.tolist()) == ([20, 21, 22], [[3, 12]] * 2)
        assert repr(function([1, 2], 1)[1]) == "np.float64(3.0)"

    def test_without_signatures_it_needs_its_outputs(self):
        function, outputs = guvectorize("(n),()->(n),()")(self.shifted), (np.zeros((2, 3)), np.zeros(2))
        natively(function, np.ones((2, 3)), 1, *outputs)
        assert outputs[1].tolist() == [3, 3]
        with pytest.raises(TypeError, match="must be given its outputs"):
            function(np.ones(3), 1)
        with pytest.raises(ValueError, match="do not match"):
            function(np.ones((2, 4)), 1, *outputs)


def test_a_stencil_fills_its_edges_with_a_negative_zero():
    result = nb.stencil(lambda a: a[-1] + a[1], cval=-0.0)(np.arange(4.0))
    assert repr(result.tolist()) == "[-0.0, 2.0, 4.0, -0.0]"


def test_options_survive_pickling():
    made = vectorize(["f8(f8, f8)"], identity=1)(scale), njit(parallel=True)(scale)
    product, function = pickle.loads(pickle.dumps(made))
    assert product.reduce(np.empty(0)) == 1
    assert function.targetoptions == {"nopython": True, "parallel": True}
    function.recompile()
    assert function.targetoptions["parallel"]


def test_a_package_runs_unchanged_and_starts_from_the_cache(tmp_path):
    (tmp_path / "package.py").write_text(
        textwrap.dedent("""
            import sys
            import fusile.numba
            fusile.numba.install()
            import numba
            from numba import cuda, njit, types
            from numba.core.errors import NumbaPerformanceWarning
            from numba.extending import intrinsic
            from numba.typed import List

            @cuda.jit(device=True)
            def kernel(a): ...

            @njit(types.int64(types.int64), cache=True)
            def inner(n):
                return n * n

            @numba.jit(nopython=True)
            def outer(n):
                return sum([inner(k) for k in range(n)])

            numba.set_num_threads(1)
            print(outer(100), numba.get_num_threads(), cuda.is_available(), "xdsl" in sys.modules)
            kernel[1, 1](0)
        """)
    )
    for compiles in (True, False):
        done = subprocess.run([sys.executable, tmp_path / "package.py"], capture_output=True, text=True)
        assert done.stdout == f"328350 1 False {compiles}\n", done.stderr
        assert "fusile.numba lacks `numba.cuda.jit`" in done.stderr
