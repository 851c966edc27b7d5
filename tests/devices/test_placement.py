"""Where kernels run, and what moves between the host and the device."""

import re
import subprocess
import sys

import numpy as np
import pytest
from agreement import Native, assert_agrees
from devices.checks import Launches, assert_agrees_on_device
from samples import sample

import fusile

pytestmark = pytest.mark.usefixtures("cuda_driver")


def steps_of(function, *args):
    """The transfers, launches and loops, with a dot for each level of nesting."""
    text = fusile.jit(function, target="cuda:sm_90").ir(*args, stage="place")
    found = re.findall(
        r"^    ( *)(?:%.* = )?(?:device|array)\.(upload|download|discard|launch|loop|call)\b", text, re.M
    )
    return " ".join("." * (len(indent) // 2) + name for indent, name in found)


def test_data_stays_on_the_device_across_kernels_and_trips(transfers):
    def relax(u, forcing, steps):
        for _ in range(steps):
            u = 0.5 * (u + u[::-1]) + forcing
        return u - u.mean(axis=0)

    u = sample((60, 50))
    assert steps_of(relax, u, u + 1, 9) == "upload upload loop .launch launch launch launch download"
    assert_agrees_on_device("cuda", relax, u, u + 1, 9)
    assert transfers == [("up", u.nbytes)] * 2 + [("down", u.nbytes)]


def test_a_test_for_convergence_moves_one_number_each_trip(transfers):
    def halve(x):
        while np.abs(x).max() > 1:
            x *= 0.5

    x = np.linspace(0, 7, 3000)
    assert_agrees_on_device("cuda", halve, x)
    assert transfers == [("up", x.nbytes), *[("down", 8)] * 4, ("down", x.nbytes)]


def test_an_argument_that_is_overwritten_is_not_uploaded(transfers):
    def assign(out, x):
        out[:] = x * 2

    x = sample(3000)
    assert steps_of(assign, x + 1, x) == "upload discard launch download"
    compiled = assert_agrees_on_device("cuda", assign, x + 1, x)
    assert transfers == [("up", x.nbytes), ("down", x.nbytes)]
    assert_agrees_on_device("cuda", compiled, sample(6000)[::2], x)


def test_single_elements_of_a_large_array_move_alone(transfers):
    def touch(x):
        y = x + 1
        y[7] = y[5] * 2
        return y * y

    x = sample(5000)
    assert_agrees_on_device("cuda", touch, x)
    assert transfers == [("up", x.nbytes), ("down", 8), ("up", 8), ("down", x.nbytes)]


def test_what_a_device_cannot_run_runs_on_the_host(cuda_driver):
    def mixed(x, index):
        y = np.sort(np.exp(x))
        np.add.at(y, index, 1.0)
        return np.cumsum(y[:50]), y * 2

    args = sample(3000), np.arange(999) % 17
    explanation = assert_agrees_on_device("cuda", mixed, *args).explain(*args)
    for words in (
        "on the device",
        "on the host, because a scatter",
        "library call",
        "upload of `x`",
        "download of",
    ):
        assert words in explanation


def test_regions_and_shared_memory_between_arguments():
    def interrupted(a, b, log):
        a += 1
        log.append(float(b.sum()))
        return a[2:], a, b * 2

    base = sample(2001)
    compiled = fusile.jit(interrupted, target="cuda")
    for a, b in (base[1:], base[:-1]), (base[1::2], base[:-1:2]):
        assert_agrees_on_device("cuda", compiled, a, b, [])


def test_python_goes_on_from_what_the_device_wrote():
    def grow(x, n):
        x += 1
        for _ in range(70):
            n *= 2
        return n

    assert_agrees_on_device("cuda", grow, sample(3000), 1, native=Native.SOME)


@pytest.mark.parametrize("kind", ["tiny kernels", "scalar loop"])
def test_a_program_that_latency_would_ruin_is_left_to_the_cpu(kind):
    def orbit(x, steps):
        for _ in range(steps):
            x = x - 1e-4 * x / np.sqrt((x * x).sum())
        return x

    def smooth(x, steps):
        y = x * 2
        for i in range(1, steps):
            y[i] += 0.5 * y[i - 1]
        return y

    function, x, why = (
        (orbit, sample(40), "cost more") if kind == "tiny kernels" else (smooth, sample(9000), "native")
    )
    with Launches() as launches:
        compiled = assert_agrees(function, x, 9000, summed=True, options={"target": "cuda"})
    assert not launches and re.search(f"on the host, because.*{why}", compiled.explain(x, 9000))


def test_sizes_that_change_much_get_a_schedule_of_their_own():
    compiled = fusile.jit(lambda x: x.sum(axis=1), target="cuda")
    with Launches() as launches:
        for shape in (3000, 10), (2900, 11), (10, 3000):
            assert_agrees(compiled, sample(shape), summed=True)
    assert launches[0] > 100 and launches[2] == 10


def test_a_warm_start_does_without_the_compiler(opencl_device, tmp_path):
    (tmp_path / "warm.py").write_text(
        "import sys, fusile, numpy as np\n"
        "print(fusile.jit(lambda x: x * 3, target='opencl')(np.arange(99.0))[-1], 'xdsl' in sys.modules)\n"
    )
    outputs = [subprocess.check_output([sys.executable, tmp_path / "warm.py"], text=True) for _ in range(2)]
    assert outputs == ["294.0 True\n", "294.0 False\n"]
