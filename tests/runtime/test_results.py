import contextlib
import ctypes
import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from runtime.programs import F8, VECTOR, alloc, entry_for, positional, release, run_python, scripted

from fusile.runtime import matching
from fusile.runtime import signature as sig

ROW, MATRIX = sig.ArrayResult(F8, 1), sig.ArrayResult(F8, 2)


def counting(call, count):
    """A block that holds 0.0, 1.0, 2.0 and so on."""
    block, numbers = alloc(call, 8 * count), np.arange(float(count))
    ctypes.memmove(block, numbers.ctypes.data, numbers.nbytes)
    return block


def result_of(words, *leaves, count=6):
    """The boxed leaves, whose words are `words(block)`."""
    exit = sig.Exit(leaves, as_tuple=len(leaves) > 1)
    return entry_for(scripted(lambda call, inputs: words(counting(call, count)), exit))()


@pytest.mark.parametrize("order", "CF")
def test_a_whole_result_is_an_ordinary_array(order):
    expected = np.arange(6.0).reshape((2, 3), order=order).copy(order)
    leaf = pickle.loads(pickle.dumps(MATRIX))
    result = result_of(lambda block: [block, 1, block, 2, 3, *(s // 8 for s in expected.strides)], leaf)
    assert type(result) is np.ndarray and result.base is None and result.dtype is F8
    assert (result.tolist(), result.strides, result.flags) == (
        expected.tolist(),
        expected.strides,
        expected.flags,
    )


def test_empty_and_zero_dimensional_results():
    assert result_of(lambda block: [block, 1, block, 0, 3, 3, 1], MATRIX, count=0).shape == (0, 3)
    result = result_of(lambda block: [block, 1, block], sig.ArrayResult(F8, 0), count=1)
    assert type(result) is np.ndarray and result.shape == () and result == 0


def test_a_result_can_be_resized_and_overwritten_by_unpickling():
    result = result_of(lambda block: [block, 1, block, 6, 1], ROW)
    result.resize(100_000, refcheck=False)
    assert result[:7].tolist() == [0, 1, 2, 3, 4, 5, 0] and result.sum() == 15
    result.resize(3, refcheck=False)
    assert result.tolist() == [0, 1, 2]
    result.__setstate__(np.ones(2).__reduce__()[2])
    assert result.tolist() == [1, 1]


def test_a_results_memory_returns_to_the_pool_with_its_last_view():
    def new():
        return result_of(lambda block: [block, 1, block, 77_777, 1], ROW, count=77_777)

    view = new()[:5]
    address = view.ctypes.data
    other = new()
    assert other.ctypes.data != address
    del view
    assert new().ctypes.data == address


def test_views_share_an_owner_that_comes_later():
    def words(block):
        return [block, 0, block + 40, 3, -2, *[block, 1, block, 2, 3, 3, 1] * 2]

    view, whole, again = result_of(words, ROW, MATRIX, MATRIX)
    assert view.base is whole is again
    assert view.tolist() == [5, 3, 1] and view.flags.writeable and not view.flags.owndata


def test_views_without_a_whole_result_share_a_hidden_owner():
    fixed = sig.ArrayResult(F8, 1, writeable=False)
    first, second = result_of(lambda block: [block, 0, block + 8, 4, 0, block, 0, block, 2, 1], fixed, ROW)
    assert first.base is second.base and first.base.flags.owndata and first.base.size == 6
    assert (first.tolist(), first.flags.writeable, second.flags.writeable) == ([1] * 4, False, True)


@pytest.mark.parametrize("writeable", [True, False])
def test_results_in_an_inputs_memory(writeable):
    def script(call, inputs):
        return [3, 1, 0, 0, 0, 3, 0, inputs[0] + 8, 2, 2, 0, 0, 0, 0, 0]

    owner = np.arange(9.0)
    x = owner[2:]
    x.flags.writeable = writeable
    program = scripted(script, sig.Exit((ROW, ROW, ROW), as_tuple=True))
    whole, view, nothing = entry_for(program, positional(sig.Anything(), VECTOR), None, x)(None, x)
    assert whole is x and nothing is None
    assert view.base is owner and view.tolist() == [3, 5] and view.flags.writeable == writeable


def test_numbers_ignore_the_rest_of_their_word():
    numbers = [True, False, -(2**63), -2.5, 1 - 2j, *(np.array(-3).astype(d)[()] for d in matching.DTYPES)]
    leaves = [sig.Number(np.array(n).dtype, not isinstance(n, np.generic)) for n in numbers]
    words = np.frombuffer(b"".join(np.array(n).tobytes().ljust(8, b"\xfe") for n in numbers), np.int64)
    results = result_of(lambda block: words.tolist(), *leaves)
    assert [(type(result), result) for result in results] == [(type(n), n) for n in numbers]


def test_exits():
    leaves = sig.Passed(0), sig.Constant("constant")
    exits = (
        sig.Exit(leaves[:1]),
        sig.Exit(leaves[:1], as_tuple=True),
        sig.Exit(leaves, finish="{} {}".format),
        sig.Exit(()),
        sig.Exit((), as_tuple=True),
        sig.Exit(leaves[1:], finish=int),
    )
    program = scripted(lambda call, inputs: inputs[0], *exits)
    entry = entry_for(program, positional(sig.Number(np.dtype("i8"), True)), 0)
    assert [entry(exit) for exit in range(5)] == [0, (1,), "2 constant", None, ()]
    with pytest.raises(ValueError, match="constant"):
        entry(5)
    for status in (6, -5):
        with pytest.raises(SystemError, match="unknown status"):
            entry(status)


@pytest.mark.parametrize("ending", [0, 1, *sig.Status, "raise"])
def test_nothing_leaks_however_a_call_ends(ending):
    blocks, constant, x = set(), object(), np.zeros(3)

    def script(call, inputs):
        unused, released, owner = (alloc(call, 123_456) for _ in range(3))
        blocks.update((unused, released, owner))
        release(call, released)
        if ending == "raise":
            raise ValueError
        return ending or [owner, 0, owner, 2, 1, 1, 0, inputs[0], 2, 1]

    exits = (
        sig.Exit((ROW, ROW, sig.Passed(0), sig.Constant(constant)), True),
        sig.Exit((sig.Passed(0),), finish=int),
    )
    written = sig.Array(F8, (0,), (sig.Stride.DENSE,), written=True)
    entry = entry_for(scripted(script, *exits), positional(written), x)

    def references_after(calls):
        for _ in range(calls):
            with contextlib.suppress(ValueError, TypeError, MemoryError, SystemError):
                entry(x)
        gc.collect()
        return [sys.getrefcount(thing) for thing in (x, constant, F8)]

    assert references_after(5) == references_after(50)
    assert len(blocks) == 3


def test_tracemalloc_sees_results():
    result_of(lambda block: [], sig.Constant(None))
    tracemalloc.start()
    try:
        result = result_of(lambda block: [block, 1, block, 10**6, 1], ROW, count=10**6)
        held = tracemalloc.get_traced_memory()[0]
        del result
        assert held - tracemalloc.get_traced_memory()[0] > 7_900_000
    finally:
        tracemalloc.stop()


def test_results_and_entries_may_outlive_the_modules():
    script = """
        import os, sys
        from runtime.programs import *
        from runtime.test_results import ROW, result_of
        class Late:
            def __del__(self, write=os.write):
                write(1, b"%d %d" % (self.entry(-1), self.result[5]))
        late = sys.late = Late()
        late.result = result_of(lambda block: [block, 1, block, 6, 1], ROW)
        late.entry = Dispatcher(None, abs, None).entry
        late.entry(0)
    """
    assert run_python(script) == "1 5"
