import traceback

import numpy as np
import pytest
from agreement import assert_same
from from_numba import programs
from from_numba.checks import natively

import fusile
from fusile.library.numba.calls import ANY_TYPES
from fusile.library.numba.numbers import boxed
from fusile.numba import float32, njit, objmode


@pytest.mark.parametrize("case", programs.CASES, ids=lambda case: case[0].__name__)
def test_machine_code_and_python_both_give_what_numba_does(case):
    function, *args = case
    want, ours = pytest.importorskip("numba").njit(function)(*args), njit(function)
    in_python = boxed(ours.specialised(ANY_TYPES)(*args))
    if function is programs.one_type:  # only the compiler knows the types of paths that are not taken
        assert in_python == want
    else:
        np.testing.assert_equal(in_python, want)
    got = ours(*args) if function is programs.draws else natively(ours, *args)
    if function is programs.factorial_chain:  # a list keeps NumPy's integers
        assert got == want
    else:
        assert_same(want, got)


def test_narrow_integers_widen_and_words_wrap():
    assert natively(njit(programs.narrow_sum), programs.BYTES) == (307, 20000, 2**64 - 193)
    assert natively(njit(programs.fibonacci), 200) == -1123705814761610347


def test_a_large_argument_is_not_compiled_in():
    function = njit(programs.wrapping)
    assert [function(2**62 + k, 0)[0] for k in range(40)] == [2**62 + k for k in range(40)]
    assert len(function._variants[0].records) == 1


def test_python_goes_on_with_the_same_meaning():
    seen = []

    @njit
    def function(n):
        state = 1
        for k in range(n):
            state = state * 6364136223846793005 + 1
            if k == 3:
                with objmode():
                    seen.append(2**64 * k)
        return state

    state = 1
    for _ in range(1000):
        state = (state * 6364136223846793005 + 1 + 2**63) % 2**64 - 2**63
    assert (function(1000), seen) == (state, [3 * 2**64])


def test_the_error_model_decides_what_dividing_by_zero_does():
    def divide(a):
        return a[0] / a[1], int(a[0]) // int(a[1])

    with pytest.raises(ZeroDivisionError):
        njit(divide)(np.array([1.0, 0.0]))
    assert natively(njit(error_model="numpy")(divide), np.array([1.0, 0.0])) == (np.inf, 0)


def test_an_error_points_at_the_users_line():
    @njit
    def function(a, k):
        """Two
        lines."""
        if k < 0: return 0.0  # noqa: E701  # fmt: skip
        k += 1; k += 1  # noqa: E702  # fmt: skip
        return a[k]

    with pytest.raises(IndexError) as caught:
        function(np.ones(3), 5)
    assert "return a[k]" in "".join(traceback.format_tb(caught.tb))
    assert "return a[k]" in function.explain(np.ones(3), 0)
    assert "_numba_" not in function.explain(np.ones(3), 0)


def test_an_index_is_evaluated_once():
    @njit
    def following(counter):
        counter[0] += 1
        return counter[0]

    @njit
    def function(a, counter):
        a[following(counter)] += 5
        return a, counter[0]

    result, count = natively(function, np.zeros(3), np.zeros(1, int))
    assert (result.tolist(), count) == ([0, 5, 0], 1)


def test_declared_locals_are_cast():
    @njit(locals={"x": float32})
    def function(y):
        x = y
        x += 1e-9
        return x

    assert natively(function, 0.1) == float(np.float32(0.1))


def test_draws_leave_numpys_own_stream_alone():
    before = np.random.get_state()[1:3]
    njit(programs.draws)(1)
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_a_plain_function_sees_pythons_numbers():
    narrow = njit(programs.narrow_sum)

    def function(a):
        total, _, large = narrow(a)
        return total, large % 1000

    assert fusile.jit(function, strict=True)(programs.BYTES) == (307, (2**64 - 193) % 1000)


def test_a_function_that_exec_has_made():
    text, namespace = "def function(x): return x + x", {}
    exec(text, namespace)
    assert natively(njit(namespace["function"]), np.uint8(200)) == 400


def test_without_source_it_warns():
    namespace = {}
    exec(" ".join(["def function(x):", "return x + 1"]), namespace)
    with pytest.warns(RuntimeWarning, match="with Python's arithmetic"):
        assert njit(namespace["function"])(1) == 2
