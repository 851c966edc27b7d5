"""The native dispatcher must agree with `matching` on every source and guard."""

import collections
import dataclasses
import itertools
import pickle
import random
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from runtime.programs import F8, VECTOR, entry_for, new_dispatcher, positional, returning, scripted

from fusile.runtime import matching
from fusile.runtime import signature as sig

DTYPES = sorted(matching.DTYPES, key=str)
Point = collections.namedtuple("Point", "x y")


def copy(thing):
    return pickle.loads(pickle.dumps(thing))


def echoing(signature, objects):
    """An entry that returns its input words."""
    count, seen = sum(sig.word_count(slot.guard) for slot in signature.slots), []

    def script(call, inputs):
        seen.append(inputs[:count])
        return 0

    dispatcher = new_dispatcher()
    dispatcher.add(signature, objects, program=scripted(script, sig.Exit((), finish=seen.pop)))
    return dispatcher.entry


def odd_arrays():
    raw = np.zeros(200, np.uint8)
    return [
        *(np.zeros(3, dtype) for dtype in [*DTYPES, "q", "Q", "g", "G", ">f8", "O", "U2", "M8[s]", "T"]),
        copy(np.zeros(3)),
        np.zeros(3, F8.newbyteorder("<")),
        np.zeros(3, np.dtype("f8", metadata={"unit": "m"})),
        np.zeros(3, np.dtype((np.int32, {"low": (np.int16, 0), "high": (np.int16, 2)}))),
        np.zeros(3, "f8,f8"),
        np.zeros(3, "f8,i4")["f0"],
        np.zeros(3, "c16,f8")["f0"],
        np.zeros(1, "c16,f8")["f0"],
        raw[1:25].view("f8"),
        np.zeros(()),
        np.zeros((3, 1)),
        np.ma.zeros(3),
        np.zeros(3).view(np.recarray),
    ]


def values():
    nan = float("nan")
    return [
        *(None, ..., True, False, 0, 1, -1, 1000, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1),
        *(
            0.0,
            -0.0,
            1.0,
            nan,
            -nan,
            1j,
            complex(-0.0, 1),
            "",
            "one",
            b"one",
            slice(1, None),
            slice(True, None),
        ),
        *((), (1,), (True,), (1.0,), (1, (nan, "one")), (1, (nan, "two")), (1j, 1), (1j, 2), Point(1, 2)),
        *(
            F8,
            np.dtype("f4"),
            np.longlong(1),
            np.intc(1),
            *(dtype.type(1) for dtype in DTYPES),
            np.float64(-0.0),
        ),
    ]


def test_guards_on_all_kinds_of_object():
    def first():
        pass

    def closure(x):
        return lambda: x

    others = [[], [1], {}, {1: 2}, object(), np, np.sin, np.cos, abs, first, closure(1), closure(2)]
    cases = [(sig.Equal(value), value) for value in values()]
    cases += [(sig.Anything(), 0), (sig.Missing(), matching.MISSING), (sig.Foreign(), 0)]
    cases += [(sig.Number(copy(dtype), False), 0) for dtype in DTYPES]
    cases += [(sig.Number(copy(dtype), True), 0) for dtype in matching.PYTHON_NUMBERS.values()]
    cases += [(sig.Array(copy(dtype), (0,), (sig.Stride.FREE,)), 0) for dtype in DTYPES]
    cases += [(sig.Same(matching.library_name(thing)), thing) for thing in (np, np.sin, abs)]
    cases += [(sig.Function(matching.code_fingerprint(f.__code__)), f) for f in (first, closure(3))]
    for thing, length in [([], None), ([], 0), ({1: 2}, 1), (Point(1, 2), 2), ((1,), 1), (object(), None)]:
        cases.append((sig.Instance(matching.type_fingerprint(type(thing)), length), thing))
    things = [*values(), *map(copy, values()), *odd_arrays(), *others]
    for guard, example in cases:
        entry = echoing(positional(guard), [example])
        for thing in things:
            assert (entry(thing) != "miss") == matching.passes(guard, thing), (guard, thing)


def test_numbers_become_their_bytes():
    for number in [True, False, -5, -2.5, 1 - 2j, *(np.array(-3).astype(dtype)[()] for dtype in DTYPES)]:
        array = np.array(number)
        guard = sig.Number(array.dtype, not isinstance(number, np.generic))
        words = echoing(positional(guard), [number])(number)
        assert np.array(words).tobytes() == array.tobytes().ljust(8, b"\0")


def random_view(rng, buffer, rank):
    shape = [rng.choice([0, 1, 1, 2, 2, 2, 3, 3]) for _ in range(rank)]
    strides = [8 * rng.choice([0, 1, 1, 1, 2, 2, 3, 4, 6, 9, -1, -2, -6]) for _ in range(rank)]
    return as_strided(buffer[rng.randrange(100, 115) :], shape, strides, writeable=rng.random() < 0.9)


@pytest.mark.parametrize("rank", range(4))
def test_strides(rank):
    rng, buffer, passed = random.Random(rank), np.zeros(300), 0
    arrays = [random_view(rng, buffer, rank) for _ in range(120 if rank < 3 else 60)]
    orders, kinds = itertools.permutations(range(rank)), itertools.product(sig.Stride, repeat=rank)
    for order, strides, written in itertools.product(orders, kinds, (False, True)):
        guard = sig.Array(F8, order, strides, written=written)
        entry = echoing(positional(guard), [None])
        for array in arrays:
            expected = "miss"
            if matching.passes(guard, array):
                expected = [array.ctypes.data, *array.shape, *matching.checked_strides(guard, array)]
                passed += 1
                offsets = {np.dot(index, array.strides) for index in np.ndindex(array.shape)}
                assert not written or len(offsets) == array.size
            assert entry(array) == expected, (guard, array.shape, array.strides)
    assert passed > 100


def test_a_written_array_must_clear_all_its_inner_axes():
    array = as_strided(np.zeros(8), (2, 2, 2), (24, 16, 8))
    guard = sig.Array(F8, *matching.layout_of(array), written=True)
    assert not matching.passes(guard, array)
    assert echoing(positional(guard), [None])(array) == "miss"


def test_overlap_between_groups():
    rng, buffer, outcomes = random.Random(0), np.zeros(300), collections.Counter()
    for _ in range(60):
        guards = [
            sig.Array(F8, (0,), (sig.Stride.FREE,), rng.randrange(3), rng.random() < 0.4) for _ in range(3)
        ]
        signature = positional(*guards)
        entry = echoing(signature, [None] * 3)
        for _ in range(50):
            arrays = [random_view(rng, buffer, 1) for _ in range(3)]
            fits = matching.match(signature, None, arrays, {}) is not None
            assert (entry(*arrays) != "miss") == fits
            outcomes[all(map(matching.passes, guards, arrays)), fits] += 1
    assert min(outcomes[True, True], outcomes[True, False]) > 100


class Model:
    shared = "of the class"

    def __init__(self):
        self.own, self.function = "of the instance", np.sum
        vars(self)["computed"] = "hidden by the property"

    def method(self):
        pass

    static = staticmethod(abs)
    bound = classmethod(method)

    @property
    def computed(self):
        pytest.fail("ran a property")


class Slotted:
    __slots__ = ("own", "shared")

    def __init__(self):
        self.own = "in a slot"


class Fallback(Model):
    def __getattr__(self, name):
        if not name.startswith("__"):
            pytest.fail("ran __getattr__")
        raise AttributeError(name)


class Intercepting(Model):
    def __getattribute__(self, name):
        if not name.startswith("__"):
            pytest.fail("ran __getattribute__")
        return super().__getattribute__(name)


def read_natively(source, example, guard=sig.Anything()):  # noqa: B008
    """An entry that returns what the source reads from its argument."""
    signature = sig.Signature(1, (), (sig.Slot(sig.Argument(0), sig.Anything()), sig.Slot(source, guard)))
    program = scripted(lambda call, inputs: 0, sig.Exit((sig.Passed(1),)))
    dispatcher = new_dispatcher()
    dispatcher.add(signature, [example, None], program=program)
    return dispatcher.entry


def assert_reads_agree(source, parents):
    for example, parent in itertools.product([np, None], parents):
        expected = matching.read(source, [parent], None, ())
        found = read_natively(source, example)(parent)
        assert found == ("miss" if expected is matching.MISSING else expected), (source, type(parent))
        absent = read_natively(source, example, sig.Missing())(parent)
        assert absent == (expected if expected is matching.MISSING else "miss")


ATTRIBUTES = "own shared function method static bound computed absent x shape pi __code__ __func__ __name__"


@pytest.mark.parametrize("name", ATTRIBUTES.split())
def test_attributes(name):
    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = lambda name: pytest.fail("ran a module's __getattr__")
    instances = Model(), Slotted(), Fallback(), Intercepting(), Point(1, 2), types.SimpleNamespace(own=1)
    parents = *instances, Model, Fallback, Slotted, Model().method, copy, np, lazy, np.zeros(2), 1, None
    assert_reads_agree(sig.Attribute(0, name), parents)


@pytest.mark.parametrize("key", [0, -1, 5, 2**70, "key"])
def test_items(key):
    assert_reads_agree(sig.Item(0, key), [(1, 2), [3, 4], {0: 5, "key": 6}, {}, (), Point(7, 8), None])


@pytest.mark.parametrize("position", [0, 1, 2])
def test_cells(position):
    assert_reads_agree(sig.Cell(0, position), [(types.CellType(1), types.CellType()), (), None])


@pytest.mark.parametrize("name", ["scale", "abs", "len", "absent"])
def test_globals(name):
    namespaces = {"scale": 2, "abs": 3}, collections.OrderedDict(scale=4), {"__builtins__": {"len": 5}}
    assert_reads_agree(sig.Global(0, name), [types.FunctionType(copy.__code__, n) for n in namespaces])


def test_globals_and_code_are_read_on_every_call():
    namespace = {"scale": 2}
    callee = types.FunctionType(copy.__code__, namespace)
    slots = (
        sig.Slot(sig.Callee(), sig.Function(matching.code_fingerprint(copy.__code__))),
        sig.Slot(sig.Global(0, "scale"), sig.Equal(2)),
    )
    entry = entry_for(returning("hit"), sig.Signature(0, (), slots), callee=callee)
    outcomes = []
    for scale in (2, 3, 2):
        namespace["scale"] = scale
        outcomes.append(entry())
    callee.__code__ = values.__code__
    assert [*outcomes, entry()] == ["hit", "miss", "hit", "miss"]


def test_an_exception_in_a_guard_propagates():
    class Sized(list):
        def __len__(self):
            return 1 // self[0]

    entry = entry_for(
        returning("hit"), positional(sig.Instance(matching.type_fingerprint(Sized), 1)), Sized([1])
    )
    assert entry(Sized([1])) == "hit"
    with pytest.raises(ZeroDivisionError):
        entry(Sized([0]))


def test_keywords_must_match_by_name_and_order():
    signature = dataclasses.replace(positional(sig.Equal(1), sig.Equal(2), sig.Equal(3)), positional=1)
    entry = echoing(dataclasses.replace(signature, keywords=("left", "right")), [1, 2, 3])
    assert entry(1, left=2, right=3) == entry(1, **{"".join("left"): 2, "right": 3}) == []
    assert {
        entry(1, right=2, left=3),
        entry(1, 2, 3),
        entry(1, left=2),
        entry(1),
        entry(1, left=2, up=3),
    } == {"miss"}
    assert echoing(positional(), [])(left=1) == "miss"


def test_more_slots_than_fit_on_the_stack():
    arrays = [np.zeros(n % 5 + 2) for n in range(1200)]
    words = echoing(positional(*[VECTOR] * len(arrays)), arrays)(*arrays)
    assert words == [word for array in arrays for word in (array.ctypes.data, array.size, 1)]


def test_fingerprints_tell_constant_slices_apart():
    """Python 3.14 makes such constants."""
    code = (lambda: None).__code__
    constants = [slice(1, None), slice(2, None), (1, None, None), (slice(1, None), 0), (slice(2, None), 0)]
    codes = [code.replace(co_consts=(None, each)) for each in constants]
    codes += [code.replace(co_consts=(None, each)) for each in codes]
    assert len(set(map(matching.code_fingerprint, codes * 2))) == len(codes)
