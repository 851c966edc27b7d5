"""DLPack, against the mock driver. NumPy makes and reads the capsules on the other side."""

import ctypes
import gc
import types
import weakref

import numpy as np
import pytest
from devices.test_cuda import OnDevice, read, upload
from samples import sample

import fusile
from fusile.runtime import capsules

CPU, CUDA = 1, 2


def device_field(capsule):
    """By the offsets in `dlpack.h`."""
    tensor = capsules.pointer_in(capsule) + 32 * capsules.name_of(capsule).endswith("_versioned")
    return (ctypes.c_int32 * 2).from_address(tensor + 8)


def unreadable(interface):
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


class Producer:
    """An array with DLPack alone."""

    def __init__(self, driver, array, view=lambda each: each):
        self.view, self.streams, self.lent = (
            view(unreadable(upload(driver, array).__cuda_array_interface__)),
            [],
            [],
        )

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream=None, **options):
        lent = self.view[...]
        self.streams.append(stream)
        self.lent.append(weakref.ref(lent))
        capsule = lent.__dlpack__(**options)
        device_field(capsule)[0] = CUDA
        return capsule


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def consumed(array, **options):
    """What a consumer makes of the capsule, with the device's address."""
    capsule = array.__dlpack__(**options)
    assert tuple(device_field(capsule)) == array.__dlpack_device__() == (CUDA, 0)
    device_field(capsule)[0] = CPU
    return np.from_dlpack(types.SimpleNamespace(__dlpack__=lambda **_: capsule))


def contents(driver, taken):
    return read(driver, types.SimpleNamespace(__cuda_array_interface__=taken.__array_interface__))


double = fusile.jit(lambda x: x * 2, strict=True)


@pytest.mark.parametrize(
    ("dtype", "view"),
    [("f4", lambda x: x), ("c8", lambda x: x.T[1::2, ::-1]), ("?", lambda x: x[3]), ("u2", lambda x: x[:0])],
)
@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_arrays_are_taken_where_they_lie(mock, transfers, kind, dtype, view):
    x = sample((30, 40), dtype)
    given = kind(mock, x, view)
    result = double(given)
    assert not transfers and set(given.streams) == {1} and not any(each() is not None for each in given.lent)
    assert mock.calls[-4:].count("cuStreamSynchronize") == 1
    np.testing.assert_array_equal(np.from_dlpack(result, device="cpu"), view(x) * 2, strict=True)


def test_writes_reach_the_producer_and_a_view_keeps_its_capsule(mock):
    def step(x, y):
        x += y
        return x, x[::-2]

    x = sample(1000, "f4")
    given = Producer(mock, x)
    same, view = fusile.jit(step, strict=True)(given, OnDevice(upload(mock, x), 77))
    assert same is given and np.array_equal(contents(mock, given.view), x + x)
    assert mock.orders == [(77, 1), (1, 77)] and np.array_equal(read(mock, view), (x + x)[::-2])
    assert sum(each() is not None for each in given.lent) == 1
    del view
    gc.collect()
    assert all(each() is None for each in given.lent)


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_what_is_read_only_stays_so(mock, kind):
    def bump(x):
        x += 1
        return x

    class Immutable(kind):
        def __add__(self, other):
            return "a new array"

    given = Immutable(mock, np.zeros(999))
    if kind is Producer:
        given.view.flags.writeable = False
    assert fusile.jit(bump)(given) == "a new array"
    view, new = fusile.jit(lambda x: (x[1:], x + 1), strict=True)(given)
    assert not contents(mock, given.view).any() and view.__cuda_array_interface__["data"][1]
    assert [consumed(each, max_version=(1, 1)).flags.writeable for each in (view, new)] == [False, True]
    with pytest.raises(BufferError):
        view.__dlpack__()


def test_a_copy_or_an_unknown_version_is_left_to_python(mock):
    class Strange(Producer):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            ctypes.c_uint32.from_address(capsules.pointer_in(capsule) + self.offset).value = 2
            return capsule

        def __mul__(self, factor):
            return "by Python"

    for Strange.offset in 0, 24:  # the major version, and the flags
        assert fusile.jit(lambda x: x * 2)(Strange(mock, np.ones(999))) == "by Python"


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}])
def test_a_result_lives_as_long_as_its_consumer(mock, options):
    x = OnDevice(upload(mock, sample((50, 30)).T.copy()))
    taken = consumed(double(x), **options)
    gc.collect()
    assert double(double(x)).__cuda_array_interface__["data"][0] != taken.ctypes.data
    assert np.array_equal(contents(mock, taken), sample((50, 30)).T * 2)
    address = taken.ctypes.data
    del taken
    assert double(x).__cuda_array_interface__["data"][0] == address
    assert not mock.orders and "cuCtxSynchronize" not in mock.calls


@pytest.mark.parametrize(("stream", "orders"), [(None, [(5, 1)]), (2, [(5, 2)]), (9, [(5, 9)]), (-1, [])])
def test_another_stream_waits_and_is_waited_for_before_memory_is_used_again(mock, stream, orders):
    x = OnDevice(upload(mock, sample(3333)), 5)
    double(x).__dlpack__(stream=5)
    assert not mock.orders
    address = consumed(fusile.jit(lambda x: x[:])(double(x)), stream=stream).ctypes.data
    assert mock.orders == orders
    gc.collect()
    mock.calls.clear()
    assert double(x).__cuda_array_interface__["data"][0] == address
    assert mock.calls.index("cuCtxSynchronize") < mock.calls.index("cuLaunchKernel")


def test_copies_and_what_cannot_be_given(mock):
    x = sample(999)
    result = fusile.jit(lambda x: (x * 2)[::-3])(OnDevice(upload(mock, x)))
    copy = consumed(result, copy=True, max_version=(1, 0))
    assert np.array_equal(contents(mock, copy), x[::-3] * 2) and copy.strides == (8,)
    for options in {"dl_device": (CPU, 0), "copy": False}, {"dl_device": (CUDA, 1)}:
        with pytest.raises(BufferError):
            result.__dlpack__(**options)
    with pytest.raises(ValueError, match="not a CUDA stream"):
        result.__dlpack__(stream=-2)


def test_results_belong_to_the_namespace_of_the_argument(mock):
    class Standard(Producer):
        def __array_namespace__(self):
            return types.SimpleNamespace(from_dlpack=lambda array, copy: ["made", consumed(array, copy=copy)])

    label, taken = double(Standard(mock, np.ones(999)))
    assert label == "made" and contents(mock, taken).sum() == 1998
