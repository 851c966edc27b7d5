"""Schedules find kernels by name. The compiler and the cache go by the IR."""

import re
import types

import numpy as np
import pytest
from agreement import assert_agrees
from ir_programs import PROGRAMS, softmax
from samples import sample
from transform_scripts import script

import fusile
from fusile.errors import ScheduleWarning
from fusile.passes.fusion import outlining

pytestmark = pytest.mark.filterwarnings("error::fusile.errors.ScheduleWarning")

# As the first release named them, for a CPU and for a GPU.
RELEASED = {
    "softmax": ("f31551c56fd92eb3", "1d3367e91cc45e46"),
    "standardise": ("6947173bc8ac3a1e", "c795146658e1a50c"),
    "heat": ("a641ec1e0969c025 9800b6e0345400a8", "d2d5563428feb037 35758d6386e6776b"),
    "look_up": ("86439c161de8206f 92b7c28277238186", "9bb2b78e18a64d97 63190a88230d70eb"),
    "tally": (
        "942307ffe361f10d 5891d068d264babe 256e61a95101dd4d",
        "3b1f317d20c8649e c1df1322fd366120 22c7ee41b4962ba9 70ae587fb25e5d28",
    ),
    "unsigned": ("3d0b143000dff75e", "8dc180d71089c803"),
    "halves": ("d1c816348bbe50d3", "b9d4f86ed354a518"),
    "spectrum": ("c496fa21646172c2", "09fcf2c5d4eb4387"),
    "layer": ("894c3bdabcf7fbaf a435fcda774977e4", "b6facd74259bc36c"),
}
X = sample((130, 150), np.float32)
PAIRS = "%all = match linalg.generic\nvectorize %all vector_sizes [2]"


def names_in(text):
    return re.findall(r"named_sequence @kernel_(\w+)", text)


def for_kernel(name):
    return script(PAIRS).replace("__transform_main", f"kernel_{name}")


@pytest.mark.parametrize("name", RELEASED)
def test_names_are_as_released(name):
    function, *args = PROGRAMS[name]
    for target, wanted in zip(("cpu", "cuda:sm_90"), RELEASED[name]):
        text = fusile.jit(function, target=target).ir(*args, stage="schedule")
        assert sorted(names_in(text)) == sorted(wanted.split())


def test_a_stored_script_applies():
    stored = for_kernel(RELEASED["softmax"][0])
    compiled = assert_agrees(softmax, X, summed=True, options={"schedule": stored})
    assert "vector<2xf32>" in compiled.ir(X, stage="schedule")


def test_different_kernels_stay_apart_even_under_one_name(monkeypatch):
    same = types.SimpleNamespace(hexdigest=lambda: "0")
    monkeypatch.setattr(outlining, "hashlib", types.SimpleNamespace(blake2b=lambda *_, **__: same))

    def three(a, b, c):
        return a * 0.0, b * -0.0, c * -0.0

    compiled = assert_agrees(three, sample(300), sample(400), sample(500))
    assert sorted(names_in(compiled.ir(sample(300), sample(400), sample(500), stage="schedule"))) == [
        "0",
        "0_v2",
    ]
    assert_agrees(lambda a: a * 3, sample(300))  # the cache has a kernel of that name


def test_a_script_that_matches_no_kernel_gets_one_warning_even_if_nothing_is_compiled():
    for _ in range(2):
        compiled = fusile.jit(softmax, schedule=for_kernel("0123"))
        with pytest.warns(ScheduleWarning, match=f"kernel_0123.*kernel_{RELEASED['softmax'][0]}") as caught:
            compiled(X)
        assert [each.filename for each in caught] == [__file__]
        compiled(X)


def test_scripts_for_other_arguments_are_no_cause_for_alarm():
    wide = X.astype(float)
    (other,) = names_in(fusile.jit(softmax).ir(wide, stage="schedule"))
    compiled = fusile.jit(softmax, schedule=for_kernel(RELEASED["softmax"][0]) + for_kernel(other))
    for x in (X, wide, X.T):
        np.testing.assert_allclose(compiled(x), softmax(x), rtol=1e-5)


def test_a_script_for_a_later_region_is_no_cause_for_alarm(capsys):
    def two_regions(x):
        y = np.exp(x) + np.cos(x)
        print("between")
        return softmax(y)

    compiled = fusile.jit(two_regions, schedule=for_kernel(RELEASED["softmax"][0]))
    np.testing.assert_allclose(compiled(X), two_regions(X), rtol=1e-4)
    assert RELEASED["softmax"][0] in compiled.explain(X)
