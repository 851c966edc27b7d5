import copy
import pickle
import subprocess
import sys
import textwrap

import cloudpickle
import numpy as np
import pytest
from agreement import assert_agrees
from watching import programs

import fusile

X = np.arange(5000.0)


@fusile.jit
def doubled(x):
    return x * 2


def plain(x):
    return x + 1


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("pickler", [pickle, cloudpickle], ids=["pickle", "cloudpickle"])
def test_a_function_that_can_be_imported_goes_by_name(pickler, protocol):
    assert pickle.loads(pickler.dumps(doubled, protocol)) is copy.deepcopy(doubled) is doubled


def test_a_function_that_was_not_rebound_goes_with_its_options():
    original = fusile.jit(plain, threads=1)
    original(X)
    loaded = pickle.loads(pickle.dumps(original))
    assert_agrees(loaded, X)
    assert programs(loaded) and loaded._options == original._options


def test_a_local_function_that_calls_itself_goes_by_value():
    @fusile.jit
    def halved(x, times):
        return halved(x / 2, times - 1) if times else x

    loaded = pickle.loads(cloudpickle.dumps(halved))
    assert loaded.__wrapped__.__closure__[0].cell_contents is loaded
    assert_agrees(loaded, X, 2)


SCRIPT = """
    import functools, multiprocessing, pickle, subprocess, sys
    import cloudpickle, numpy as np
    import fusile

    SCALE = 3
    PRIVATE = "not for the workers"

    def helper(x):
        return np.abs(x) * SCALE

    @fusile.jit(strict=True, threads=1)
    def scaled(x):
        return helper(x).sum()

    scaled.unit = "m"

    @fusile.jit
    def is_even(n):
        return n == 0 or is_odd(n - 1)

    @fusile.jit
    def is_odd(n):
        return n != 0 and is_even(n - 1)

    def negated(function):
        @functools.wraps(function)
        def wrapper(x):
            return -function(x)
        return wrapper

    @negated
    @fusile.jit
    def total(x):
        return x.sum()

    class Model:
        @fusile.jit
        def predict(self, x):
            return self.size(x) + scaled(x)

        @fusile.jit
        @staticmethod
        def size(x):
            return len(x)

    CALL = "import pickle, sys; print(*(f(x) for f, x in pickle.load(sys.stdin.buffer)))"

    if __name__ == "__main__":
        x = np.ones(1000)
        calls = [(scaled, x), (is_even, 5), (is_odd, 5), (total, x), (Model().predict, x)]
        print(*(f(x) for f, x in calls), flush=True)
        subprocess.run([sys.executable, "-c", CALL], input=cloudpickle.dumps(calls), check=True)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(*(pool.apply(f, [x]) for f, x in calls))
        assert pickle.loads(pickle.dumps(scaled)) is scaled
        assert PRIVATE.encode() not in cloudpickle.dumps(scaled)
        loaded = pickle.loads(cloudpickle.dumps(scaled))
        assert loaded is not scaled and (loaded.unit, loaded.__qualname__) == ("m", "scaled")
        assert loaded._options == scaled._options
        even = pickle.loads(cloudpickle.dumps(is_even))
        assert even.__wrapped__.__globals__["is_odd"].__wrapped__.__globals__["is_even"] is even
"""


def test_functions_of_the_main_script_reach_other_processes(tmp_path):
    (script := tmp_path / "script.py").write_text(textwrap.dedent(SCRIPT))
    output = subprocess.check_output([sys.executable, script], text=True, timeout=200)
    assert output.splitlines() == ["3000.0 False True -1000.0 4000.0"] * 3
