"""`datetime64` and `timedelta64`."""

import contextlib

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, assert_refused, programs, python_runs

import fusile
from fusile.frontends.python.encoded import times

NAT = np.iinfo(np.int64).min
TICKS = np.array([0, 1, -1, 7, -7, 59, 86_400, -86_401, 951_782_400, -2_203_891_200, NAT, 7])
EPOCH = np.datetime64("2024-03-01T09:30")


def dates(unit="s"):
    return TICKS.astype(f"M8[{unit}]")


def spans(unit="s"):
    return TICKS.astype(f"m8[{unit}]")


def comparisons(a, b):
    ordered = a < b, a <= b, a > b, a >= b, a == b, a != b
    return *ordered, np.minimum(a, b), np.maximum(a, b), np.fmin(a, b), np.fmax(a, b), a - b, np.isnat(a)


def of_durations(a, b):
    return a + b, a / b, np.int64(a // b), a % b, divmod(a, b)[1], -a, abs(a), np.isfinite(a)


def with_numbers(a, n):
    return a * n, n * a, a / n, a // n


@pytest.mark.parametrize(
    ("program", "a", "b"),
    [
        (comparisons, dates(), dates("ms")),
        (comparisons, spans("m"), spans()),
        (of_durations, spans("m"), spans()),
        (with_numbers, spans(), np.array([0, 2, -2, 3], np.int32)),
        (with_numbers, spans(), np.array([0, 2.5, -0.3, np.nan, np.inf])),
        (lambda a, b: (a + b, b + a, a - b, a + 1), dates("M"), spans("D")),
    ],
)
def test_operators(program, a, b):
    assert_agrees(program, a[:, None], b)
    on_scalars = fusile.jit(program, strict=True)
    for x in a:
        for y in b:
            assert_agrees(on_scalars, x, y)
    assert len(programs(on_scalars)) == 1


def test_units():
    def convert(a):
        calendar = (
            a.astype("M8[Y]"),
            a.astype("datetime64[M]"),
            a.astype("M8[3M]"),
            a.astype("M8[M]").astype("M8[W]"),
        )
        return (
            *calendar,
            a.astype("M8[D]"),
            a.astype("M8[15m]"),
            a.astype("M8[us]"),
            a.astype("M8"),
            a[3].astype("M8[h]"),
        )

    assert_agrees(convert, dates())
    assert_agrees(convert, np.arange(-150_000, 150_000).astype("M8[D]"))


def test_conversions_to_and_from_numbers():
    def convert(a, x):
        a.view("i8")[0] = 5
        made = (
            x.astype("m8[ms]"),
            np.arange(3).astype("M8[D]"),
            np.timedelta64(len(a), "h"),
            np.int64(4).astype("m8[s]"),
        )
        return *made, a.astype(np.int64), a.astype(float), a[1].astype(int), a / np.timedelta64(1, "m")

    assert_agrees(convert, spans(), np.array([1.7, -1.7, np.nan]))


def test_constructors():
    def make(start, n):
        days = np.arange(start, start + np.timedelta64(n, "W"), np.timedelta64(3, "D"))
        listed = np.array(["2020-02-29", "NaT", "1999-01-01T05"], "M8"), np.array([start, EPOCH])
        filled = np.full(n, np.datetime64("NaT"), "M8[s]"), np.zeros(2, "m8[ns]"), np.full_like(days, EPOCH)
        months = np.arange("2023-11", "2024-03", dtype="datetime64[M]")
        return (
            days,
            months,
            *listed,
            *filled,
            np.datetime64(start, "Y"),
            np.timedelta64("NaT"),
            np.zeros_like(days, float),
        )

    assert_agrees(make, np.datetime64("2024-02-20"), 2)


@pytest.mark.parametrize(
    "ticks", [TICKS, TICKS[TICKS != NAT], np.tile(TICKS, 40)], ids=["NaT", "clean", "ties"]
)
def test_reductions_and_order(ticks):
    def reduce(a):
        gaps, ordered = np.diff(a), np.sort(a)
        extremes = a.min(), np.max(a), a.argmin(), a.argmax(), np.ptp(a)
        found = np.searchsorted(ordered, a), ordered.searchsorted(a[3], side="right"), np.isin(a, a[-3:])
        return *extremes, gaps.sum(), gaps.mean(), np.cumsum(gaps), ordered, np.argsort(a), *found

    assert_agrees(reduce, ticks.astype("M8[s]"))


def test_indexing_and_rearranging():
    def shuffle(a):
        a[0], a[1:3], a[[4]] = EPOCH, "2001-01-01", a[5]
        a[np.isnat(a)] = a[0]
        a[6:] += np.timedelta64(1, "h")
        late = a[a > np.datetime64("2000")]
        joined = np.concatenate([late, a.astype("M8[ms]")])
        days = np.unique(a.astype("M8[D]"), return_counts=True)
        return (
            late,
            joined,
            days,
            np.where(a > a[3], a, EPOCH),
            a.reshape(3, 4).T,
            np.roll(a, 1),
            a[::2],
            a.copy(),
            a,
        )

    assert_agrees(shuffle, dates())


def sessions(stamps, gap):
    count, longest, start, last = 0, np.timedelta64(0, "s"), None, stamps[0]
    for stamp in stamps:
        if start is None or stamp - last > gap:
            count, start = count + 1, stamp
        longest, last = max(longest, stamp - start), stamp
    return count, longest, start, bool(longest)


def test_times_pass_through_loops_and_branches():
    stamps = EPOCH + np.cumsum(np.random.default_rng(0).integers(1, 9000, 500)).astype("m8[ms]")
    compiled = assert_agrees(sessions, stamps, np.timedelta64(8, "s"))
    assert_agrees(compiled, stamps, np.timedelta64(7, "s"))
    assert len(programs(compiled)) == 1
    assert_agrees(compiled, stamps, np.timedelta64(7, "ms"))
    assert_agrees(compiled, stamps.astype("M8[us]"), np.timedelta64(7, "s"))


def test_errors():
    assert_raises(TypeError, lambda a: a + a, dates())
    assert_raises(TypeError, lambda a: a + np.timedelta64(1, "M"), dates())
    assert_raises(ValueError, lambda a: a[:0].max(), dates())
    assert_raises(ValueError, lambda: np.datetime64("2023-02-30"))


def test_refusals():
    assert_refused("convert it with `astype", lambda a: np.median(a), spans())
    with pytest.raises(fusile.CompileError, match="reads the clock"):
        fusile.jit(lambda: np.datetime64("now"), strict=True)()


def test_an_overflow_is_left_to_a_numpy_that_raises(monkeypatch):
    monkeypatch.setattr(times, "overflow_raises", lambda: True)
    compiled = assert_agrees(lambda a: (a * 1000 + a).sum(), spans())
    huge = np.full(12, 2**61, "m8[s]")
    assert_agrees(compiled, huge, native=Native.SOME)
    with python_runs(compiled.__wrapped__) as runs, contextlib.suppress(OverflowError):
        compiled(huge)
    assert runs
