"""Compiled code keeps the moments at which Python evaluates an item, or lets go of an object."""

import gc
import os

import numpy as np
import pytest
from agreement import Native, assert_agrees
from samples import sample

import fusile


def repeat(step, times):
    for _ in range(times):
        step()


def selection_in_a_closure(x):
    positive = x[x > 0]

    def step():
        positive[:] = positive - positive.max() / 2

    repeat(step, 4)
    return positive


def list_of_selections_has_two_names(x):
    parts = [x[x > 0], x[x < 0]]
    everything = parts
    for _ in range(3):
        x = x * 2
    parts.append(x)
    return len(everything)


def pay_into_next(balance, i, amount):
    balance[i + 1] += amount
    return amount


def comprehension_reads_late(balance):
    return np.array([pay_into_next(balance, i, v) for i, v in enumerate(balance[:-1])])


def items_share_a_buffer(x):
    scratch = np.empty(50)
    return sum(np.multiply(row, 2, out=scratch) for row in x.reshape(-1, 50))


def items_see_the_last_trip(x):
    for step in (x * k for k in (1, 2, 3)):
        x += step
    return x


def advance(position):
    position += 1
    return position


def no_item_follows_a_break(position):
    for now in (advance(position) for _ in range(4)):
        if now.max() > 0:
            break
    return position


@pytest.mark.parametrize(
    "function",
    [
        *(selection_in_a_closure, list_of_selections_has_two_names, comprehension_reads_late),
        *(items_share_a_buffer, items_see_the_last_trip, no_item_follows_a_break),
    ],
)
def test_order_and_identity_are_pythons(function):
    assert_agrees(function, np.round(sample(5000) * 8), strict=False, native=Native.ANY)


def test_the_last_name_lets_go_of_its_object(tmp_path):
    @fusile.jit
    def logged(x, path):
        log = open(path, "w")  # noqa: SIM115
        log.write("started")
        y = x * 2 + 1
        log = None
        z = y * y
        return os.path.getsize(path), z

    thresholds = gc.get_threshold()
    gc.set_threshold(10**9)  # no lucky collection
    try:
        assert [logged(np.ones(5000), tmp_path / name)[0] for name in "abc"] == [7] * 3
    finally:
        gc.set_threshold(*thresholds)


def test_a_setattr_that_is_added_later_is_called():
    class Model:
        pass

    def frozen(self, name, value):
        raise AttributeError(name)

    @fusile.jit
    def descend(model, step):
        model.weights -= step

    model = Model()
    model.weights = np.ones(5000)
    descend(model, np.ones(5000))
    Model.__setattr__ = frozen
    with pytest.raises(AttributeError, match="weights"):
        descend(model, np.ones(5000))
