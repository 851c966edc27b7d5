import signal
import sys

import numpy as np
import pytest

import fusile

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")


class Interrupted(Exception):
    pass


@pytest.fixture
def on_alarm():
    def arm(handler, seconds=0.02):
        signal.signal(signal.SIGALRM, lambda _, frame: handler(frame))
        signal.setitimer(signal.ITIMER_REAL, seconds)

    earlier = signal.getsignal(signal.SIGALRM)
    yield arm
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)


def interrupt(frame):
    assert frame.f_globals is globals(), "the compiler was running"
    raise Interrupted


def total(x, mark):
    mark[0] = np.cos(x[:, None] - x).sum()


def columns(x, mark):
    mark[0] = np.cos(x[:, None] - x).sum(axis=0)[7]


def few_rows(x, mark):
    mark[0] = np.cos(x[:9, None, None] * x[:, None] - x).max(axis=(1, 2))[1]


def softmax(x, mark):
    e = np.exp(np.cos(x[:, None] - x))
    mark[0] = ((e / e.sum(axis=1, keepdims=True)) * x).max(axis=1)[7]


def product(x, mark):
    wide = np.broadcast_to(x, (1000, len(x)))
    y = wide @ np.broadcast_to(x[:, None], (len(x), 1200))
    mark[0] = y[7, 7]
    return y


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("function", [total, columns, few_rows, softmax, product])
def test_a_signal_stops_a_kernel_that_makes_new_arrays(function, threads, on_alarm):
    compiled, x = fusile.jit(function, strict=True, threads=threads), np.linspace(1, 2, 400_000)
    compiled(x[:2000], before := np.zeros(1))
    on_alarm(interrupt)
    with pytest.raises(Interrupted):
        compiled(x, mark := np.zeros(1))
    assert mark == 0
    compiled(x[:2000], mark)
    assert mark == before


def into_argument(x, out):
    out[:] = np.cos(x[:, None] - x).sum(axis=1)


def in_place(x, out):
    out += np.cos(x[:, None] - x).sum(axis=1)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("function", [into_argument, in_place])
def test_an_existing_array_is_never_left_half_written(function, threads, on_alarm):
    compiled, x = fusile.jit(function, strict=True, threads=threads), np.linspace(0, 1, 25_000)
    compiled(x[:2000], np.zeros(2000))
    out = np.zeros_like(x)
    with pytest.raises(Interrupted):
        on_alarm(interrupt)
        compiled(x, out)
        signal.pause()
    assert out.all() or not out.any()


def test_a_handler_that_returns_changes_no_bit(on_alarm):
    compiled, x = fusile.jit(total, strict=True, threads=2), np.linspace(0, 1, 25_000)
    compiled(x, wanted := np.zeros(1))
    got, inner = np.zeros(1), np.zeros(1)
    on_alarm(lambda _: compiled(x[:2000], inner))
    compiled(x, got)
    assert got == wanted
