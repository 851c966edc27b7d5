"""The callbacks through which programs reach library routines."""

import pickle

import numpy as np

from fusile.library.catalog import Callback


def words_of(array):
    return [array.ctypes.data, *array.shape, *(stride // array.itemsize for stride in array.strides)]


def test_a_callback_works_on_the_programs_own_memory():
    kind = np.dtype("f4"), 2
    callback = Callback("numpy.ndarray.partition", "{'axis': 0}", (kind,), (kind, (np.dtype("i1"), None)))
    for _ in range(2):
        memory = np.random.default_rng(0).random((30, 8), "f4")
        wanted, window = memory.copy(), np.s_[::-2, 1::3]
        wanted[window].partition(-3, axis=0)
        low_byte_only = 0x55_00 + 0xFD
        words = np.array([*words_of(memory[window]) * 2, low_byte_only])
        callback(words.ctypes.data)
        assert np.array_equal(memory, wanted)
        callback = pickle.loads(pickle.dumps(callback))


def test_a_callback_follows_its_words_from_call_to_call():
    kind = np.dtype("i8"), 1
    callback = Callback("numpy.ndarray.sort", "{}", (kind,), (kind,))
    memory = np.arange(6)[::-1].copy()
    words = np.zeros(6, np.int64)
    for part in memory[:3], memory[3:]:
        words[:] = words_of(part) * 2
        callback(words.ctypes.data)
    assert memory.tolist() == [3, 4, 5, 0, 1, 2]
