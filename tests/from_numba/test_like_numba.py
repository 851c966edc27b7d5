"""Each program is given a module, and must give the same with Fusile's as with Numba's."""

import cmath
import itertools
import math
import operator
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from from_numba.checks import natively
from scipy import LowLevelCallable, integrate, ndimage

import fusile.numba
from fusile.library.numba import numbers

GRID = np.arange(24.0).reshape(2, 3, 4) ** 2


def assignments(nb, run):
    @nb.njit(locals={"half": nb.float32})
    def function(a, n):
        a[0], (a[1], half) = n, (-1, 0.1)
        a[2] = a[3] = n + 1
        k = 0
        k, a[k] = 4, n + 2
        return a, half

    return run(function, np.zeros(5, np.uint8), 300)


def declared_locals(nb, run):
    @nb.njit(locals={"k": nb.uint8, "n": nb.int16})
    def function(n):
        total = 0
        for k in range(n):
            total += k
        return total

    return run(function, 2**16 + 300)


def builtins(nb, run):
    @nb.njit
    def function(a, x):
        steps = [k for k in range(np.round(x), 9.5)]  # noqa: C416
        kinds = isinstance(a[0] + 1, np.uint64), isinstance(x, np.float64), isinstance(np.int64(a[0]), int)
        domain = math.gamma(0 * x), math.lgamma(-x // 1), cmath.sqrt(-x * x), pow(-x, 0.5)
        return sum(a), pow(a[0], 2), divmod(a[0], -7), len(steps), kinds, domain, np.float64(x).view(np.int64)

    return run(function, np.array([200, 100], np.uint8), 2.5)


def narrow_floats(nb, run):
    @nb.njit
    def function(a, limit):
        return a[0] == 0.1, a > limit, 0 < a[0] <= limit, float(a[0]) * a, float("inf"), float(len(a))

    return run(function, np.array([0.1, 0.05], np.float32), 0.1)


def records(nb, run):
    @nb.njit
    def function(points):
        for k in range(points.size):
            points[k].size = 20_000 * k
            points.mass[k] += points[k].size
        return points.mass.sum(), points[2].size

    return run(function, np.zeros(3, [("size", "i2"), ("mass", "f8")]))


def fields_from_outside(nb, run):
    @nb.experimental.jitclass([("level", nb.float32), ("count", nb.uint8)])
    class Tank:
        def __init__(self):
            self.level, self.count = 0.1, 300

    @nb.njit
    def function(tank):
        tank.count += 250
        return tank.level * 2

    tank = Tank()
    first = tank.level, tank.count
    tank.level = 0.3
    return first, run(function, tank), tank.count + 250


def signatures_read_globals_at_once(nb, run):
    step = 1
    inner = nb.njit(lambda x: x + step)
    functions = nb.njit("i8(i8)")(lambda x: inner(x) * step), nb.vectorize(["i8(i8)"])(lambda x: x + step)
    step = 5
    lazy = nb.njit(lambda x: x + step)
    results = [run(each, 1) for each in (*functions, lazy)]
    step = 7
    lazy.recompile()
    return results, lazy(1)


def subclasses(nb, run):
    matrix, masked = GRID[0, :, :3].view(np.matrix), np.ma.array([1.0, 2.0], mask=[False, True])
    following = nb.vectorize(["f8(f8)"])(lambda x: x + 1)
    squares = run(nb.njit(lambda a, pair: a * pair[0]), matrix, (matrix, 1))
    return (
        squares,
        following(masked).mask,
        following(pd.Series([1.0], ["a"]))["a"],
        following(GRID.astype(">f8")),
    )


def stencils(nb, run):
    @nb.stencil
    def rising(a, least):
        return a[0, 1] - a[-1, 0] > least

    @nb.stencil(neighborhood=((-2, 0),), cval=1.0, standard_indexing=("weights",))
    def weighted(a, weights):
        return a[-2:1][0] * weights[1] + a[-1]

    out = np.full((3, 4), True)
    rising(GRID[0], 1000, out=out)
    return run(rising, GRID[0], 40), run(nb.njit(lambda a: weighted(a, a[:3])), GRID[1, 0]), out


def core_axes(nb, run):
    @nb.guvectorize(["f8[:], f8[:]"], "(n)->()")
    def total(a, out):
        out[0] = a.sum()

    @nb.guvectorize(["f8[:], f8, f8[:]"], "(n),()->(n)")
    def running(a, scale, out):
        for k in range(len(a)):
            out[k] = k + a[k] * scale

    reduced = total(GRID, axis=0), total(GRID, axis=1, keepdims=True), total(GRID, axes=[(1,)])
    return reduced, running(GRID, 2, axis=1), running(GRID, 2, axes=[0, (), 1]), total.types


def ufunc_methods(nb, run):
    add = nb.vectorize(["i4(i4, i4)", "f4(f4, f4)", "f8(f8, f8)"], identity=0)(lambda x, y: x + y)
    counts = np.zeros(3)
    add.at(counts, [0, 0, 2], 1.0)
    reduced = add.reduce(GRID, axis=(0, 2)), add.accumulate(GRID, 1), add.reduceat(GRID[0, 0], [0, 3, 1])
    return counts, reduced, add(1, 2), add(GRID, 1, dtype="f4"), add(GRID.T, 1).flags.f_contiguous


def c_functions(nb, run):
    pointer, intc = nb.types.CPointer(nb.float64), nb.types.intc
    bell = nb.cfunc("f8(f8)")(lambda x: math.exp(-x * x))
    product = nb.cfunc(nb.float64(intc, pointer))(lambda n, xs: xs[0] * xs[n - 1])

    @nb.cfunc(intc(pointer, nb.intp, pointer, nb.types.voidptr))
    def largest(window, count, result, data):
        result[0] = nb.carray(window, count).max()
        return 1

    area = integrate.quad(LowLevelCallable(product.ctypes), 0, 1, args=(2.0,))[0]
    filtered = ndimage.generic_filter(GRID[0], LowLevelCallable(largest.ctypes), size=2)
    return bell.ctypes(0.0), run(nb.njit(lambda f: f(0)), bell), area, filtered, bell.address > 0


def assert_alike(got, want):
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    "program",
    [
        *(
            assignments,
            builtins,
            narrow_floats,
            records,
            fields_from_outside,
            signatures_read_globals_at_once,
        ),
        *(declared_locals, subclasses, stencils, core_axes, ufunc_methods, c_functions),
    ],
)
def test_it_gives_what_numba_does(program):
    numba = pytest.importorskip("numba")
    pytest.importorskip("numba.experimental")
    assert_alike(program(fusile.numba, natively), program(numba, operator.call))


def test_a_new_typed_container_casts_its_items():
    nb = fusile.numba

    @nb.njit
    def function(n):
        items, table = (
            nb.typed.List.empty_list(nb.uint8),
            nb.typed.Dict.empty(nb.int64, value_type=nb.float64),
        )
        items.append(n)
        table[1] = n
        return items[0], table[1]

    assert repr(natively(function, 300)) == "(44, 300.0)"


def test_pythons_own_operators_are_used_only_where_they_agree():
    values = 0, -1, 3, 64, np.int64(-(2**63)), np.int64(2**62 + 1), 2**63, -0.0, 2.5, math.inf
    for name, left, right in itertools.product(numbers.OPERATORS, values, values):
        if (quick := numbers._as_in_python(name, left, right)) is not None:
            assert repr(quick) == repr(numbers._binary(name, left, right)), (name, left, right)


def test_a_package_that_generates_its_functions(tmp_path):
    (tmp_path / "package.py").write_text(
        textwrap.dedent("""
            import ast
            import numpy as np
            import fusile.numba
            fusile.numba.install()
            import numba
            from numba.extending import overload

            def __product(x, n, sign): ...

            @overload(__product)
            def _(x, n, sign):
                return eval("lambda x, n, sign: " + sign.literal_value.join(["x"] * n.literal_value))

            def made():
                tree = ast.parse("def outer(x, n): return __product(x, numba.literally(n), '+')")
                tree.body[0].body[0].value.args[2].value = "*"
                exec(compile(tree, "<tree>", "exec"), globals())
                return outer

            function = numba.njit(made())
            print(function(np.uint8(200), 2), function(np.uint8(200), 3))
        """)
    )
    for _ in ("compiled", "from the cache"):
        done = subprocess.run([sys.executable, tmp_path / "package.py"], capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("40000 8000000\n", "")
