"""The modes that force exits and fail allocations, and that they find what they are there to find."""

import collections
import functools
import sys

import numpy as np
import pytest
from agreement import outcome
from runtime.programs import run_python

import fusile
from failures.exits import forcible
from failures.sweeps import sweep_call
from fusile.driver import continuations
from fusile.frontends.python.checkpoints import ResumableBuilder


def tallies(x, log):
    total = 0.0
    for i in range(len(x)):
        x[i] += 1
        log.append(i)
        total += x[i]
    return total


def swept(function, *args):
    return sweep_call(fusile.jit(function, strict=True), args, {}, outcome(function, args, {}))


def test_an_exit_is_forced_at_the_chosen_statement_and_visit(monkeypatch):
    log, seen, resume = [0], [], continuations.resume
    monkeypatch.setattr(continuations, "resume", lambda *given: seen.append(list(log)) or resume(*given))
    with forcible(at_each_statement=True) as exits:
        compiled, line = fusile.jit(tallies, strict=True), tallies.__code__.co_firstlineno + 5
        visits = exits.visits_in(lambda: compiled(np.ones(20), [0]))
        chosen = next(each for each, count in visits if (each.line, count) == (line, 20))
        with exits.forcing([(chosen, 3)]):
            assert compiled(np.ones(20), log) == 40
    assert seen == [[0, 0, 1, 2]] and log == [0, *range(20)]


def test_a_side_effect_that_happens_twice_is_found(monkeypatch):
    assert swept(tallies, np.ones(20), [0]).exits >= 12
    monkeypatch.setattr(ResumableBuilder, "spoil", lambda *_: None)
    with pytest.raises(AssertionError, match=r"differ|arguments"):
        swept(tallies, np.ones(20), [0])


def test_a_leak_is_found(monkeypatch):
    kept, resume = [], continuations.resume
    monkeypatch.setattr(continuations, "resume", lambda *given: kept.append(given) or resume(*given))
    with pytest.raises(AssertionError, match="leaks Python's blocks"):
        swept(tallies, np.ones(20), [0])


def fills_many(table, rng, n):
    for k in range(n):
        table[k + 1000, 0.5] = [k]
    table["drawn"] = rng.random()


def is_free(lock):
    return not lock._is_owned() if hasattr(lock, "_is_owned") else not lock.locked()


def fail_while_writing_back():
    from failures import allocations

    allocations.install()
    rng, large = np.random.default_rng(0), dict.fromkeys(range(1000))
    assert swept(fills_many, {"drawn": 0.5}, rng, 12).allocations >= 20
    assert swept(fills_many, large, rng, 12).allocations >= 20
    compiled = fusile.jit(fills_many, strict=True)
    for number in range(1, allocations.count_in(lambda: compiled({"drawn": 0.5}, rng, 12)) + 1):
        with allocations.failing(number), pytest.raises(MemoryError):
            compiled({"drawn": 0.5}, rng, 12)
        assert is_free(rng.bit_generator.lock), number


@pytest.mark.skipif(sys.platform != "linux", reason="as the other tests of memory")
def test_objects_that_cannot_be_boxed_leak_nothing_and_keep_no_lock():
    run_python("from failures import test_sweeps; test_sweeps.fail_while_writing_back()")


def turns(queue):
    for k in range(40):
        queue[0] = k
        queue.rotate(-2)


def fail_while_turning():
    from failures import allocations

    allocations.install()
    compiled, full = fusile.jit(turns, strict=True), functools.partial(collections.deque, range(6), 6)
    for number in range(1, allocations.count_in(lambda: compiled(full())) + 1):
        with allocations.failing(number), pytest.raises(MemoryError):
            compiled(queue := full())
        assert len(queue) == 6, number


@pytest.mark.skipif(sys.platform != "linux", reason="as the other tests of memory")
def test_a_deque_loses_no_item_when_memory_runs_out():
    run_python("from failures import test_sweeps; test_sweeps.fail_while_turning()")
