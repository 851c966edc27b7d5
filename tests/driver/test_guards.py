"""What a program assumes of its first call is tested on every later one, and seldom costs a compilation."""

import dataclasses
import random
import types

import numpy as np
import pytest
from agreement import assert_agrees, assert_refused, assert_same
from watching import programs

import fusile


def ramp(*shape):
    return np.arange(float(np.prod(shape))).reshape(shape) % 11


def centred(x):
    return x - x.max()


def smoothed(x):
    for _ in range(2):
        x[1:-1] = x[:-2] + x[2:]


def running(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def in_blocks(x):
    for start in range(0, len(x), 16):
        x[start : start + 16] -= x[start : start + 16].max()


def ends(x):
    return x[:10].sum() + x[-25:].sum() + x[3:40:2].sum() + min(len(x), 33) + x[len(x) // 2]


def branching(x):
    if len(x) % 2:
        x = x + 1
    return x * 2 if len(x) > 20 else x * 3 if len(x) % 3 else x


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
@pytest.mark.parametrize("function", [centred, smoothed, running, in_blocks, ends, branching])
def test_fifty_sizes_cost_three_compilations(function, order):
    sizes = [*range(1, 41), *range(90, 3000, 300)]
    if order == "shuffled":
        random.Random(0).shuffle(sizes)
    compiled = fusile.jit(function, strict=True)
    for size in reversed(sizes) if order == "falling" else sizes:
        assert_agrees(compiled, ramp(size))
    assert len(programs(compiled)) <= 3


def test_fifty_shapes_cost_three_compilations():
    def f(a, b):
        product = a @ b
        return product - product.max(axis=1, keepdims=True)

    compiled, pick = fusile.jit(f, strict=True), random.Random(1).randint
    for _ in range(50):
        m, k, n = pick(2, 120), pick(2, 120), pick(2, 120)
        assert_agrees(compiled, ramp(m, k), ramp(k, n))
    assert len(programs(compiled)) <= 3


def test_strides_change():
    def f(a, b):
        for i in range(1, len(a)):
            a[i] += b[i - 1] * b[0, -1]
        return a.T + b.T, a.reshape(-1)

    m, compiled = ramp(24, 24), fusile.jit(f, strict=True)
    views = [
        m[:12, :12].copy(),
        m[:12, :12],
        m[12:, 12:].T,
        m[::2, ::-2],
        np.broadcast_to(m[0, :12], (12, 12)),
    ]
    for a, b in zip(views + views, views + views[1:] + views[:1]):
        assert_agrees(compiled, a, b)


def test_a_read_only_argument_stays_read_only():
    def f(x, write):
        y = x[1:]
        for i in range(len(write)):
            if write[i]:
                y[i] = 1
        return y, x * 2

    compiled, frozen = fusile.jit(f), ramp(20)
    frozen.flags.writeable = False
    for x in (ramp(20), frozen, ramp(20)):
        for write in (np.zeros(3, bool), np.ones(3, bool)):
            assert_agrees(compiled, x, write)


def test_defaults_and_keywords_are_read_on_every_call():
    def helper(x, scale=2, *, shift=1.0):
        return x * scale + shift

    def f(x, y=3, *rest, z=4, **named):
        return helper(x) + y * z + len(rest) + named.get("w", 0) if named else helper(x, shift=y) * z

    compiled, x = fusile.jit(f), ramp(20)
    for change in range(3):
        for args, kwargs in [
            ((), {}),
            ((5,), {}),
            ((), {"z": 1, "y": 2}),
            ((), {"y": 1, "z": 2}),
            ((1, 2), {"w": 7}),
        ]:
            assert_agrees(compiled, x, *args, **kwargs)
        helper.__defaults__, helper.__kwdefaults__["shift"] = (change + 0.5,), change
        f.__defaults__, f.__kwdefaults__["z"] = (change,), -change
    assert_agrees(compiled)
    assert_agrees(compiled, x, 1, y=2)


def test_attributes_items_and_methods_are_read_on_every_call():
    @dataclasses.dataclass
    class Model:
        weights: np.ndarray
        bias = 1

        def apply(self, x):
            return x * self.weights + self.bias

    settings, table, model = types.SimpleNamespace(rate=2.0), {"k": [1, 2]}, Model(ramp(20))

    def f(x):
        return model.apply(x) * settings.rate + table["k"][-1]

    compiled = assert_agrees(f, ramp(20))
    for change in (
        lambda: setattr(settings, "rate", 3),
        lambda: table["k"].append(9),
        lambda: setattr(model, "weights", ramp(1)),
        lambda: setattr(Model, "bias", 5),
        lambda: setattr(model, "bias", 6),
        lambda: setattr(Model, "apply", lambda self, x: -x),
        lambda: setattr(Model.apply, "__code__", (lambda self, x: x * x).__code__),
        lambda: setattr(model, "apply", np.sqrt),
        table.clear,
    ):
        change()
        assert_agrees(compiled, ramp(20))


def test_labels_and_growing_lists_are_not_traced_again_and_again():
    def f(x, label, out):
        y = np.sum(x * x + 1)
        out.append((label, y))

    compiled, out, x = fusile.jit(f), [], ramp(5000)
    for number in range(50):
        compiled(x, str(number), out)
    assert_same([(str(number), np.sum(x * x + 1)) for number in range(50)], out)
    assert len(compiled._variants[0].records) <= 3


def test_integers_beyond_a_word_are_left_to_python():
    assert_refused("does not fit", lambda x, n: x * 2 + (n + len(x)) % 7, ramp(20), 2**70)


def sum_twice(pairs):
    total = 0.0
    for _ in range(2):
        for i, value in pairs:
            total += i * value
    return total


@pytest.mark.parametrize(
    "function",
    [lambda x: sum_twice(enumerate(x)), lambda x: [sum_twice(each) for each in [enumerate(x)] * 2]],
)
def test_an_iterator_is_used_up(function):
    assert_refused("iterator", function, ramp(20))


def shape_of_argument(x):
    x.shape = (4, 5)


def shape_in_a_branch(x):
    y = x * 2
    if x[0] == 0:
        y.shape = (4, 5)
    return y


def shape_of_a_packed_array(x):
    y = x * 2
    pair = (y, 1)
    y.shape = (4, 5)
    return pair


def shape_in_a_helper(x):
    def change(a):
        a.shape = (4, 5)

    y = x * 2
    return y, change(y)


def shape_with_a_possible_alias(x):
    y = x * 2
    z = y if x[0] == 0 else x
    y.shape = (4, 5)
    return z


@pytest.mark.parametrize(
    "function",
    [
        shape_of_argument,
        shape_in_a_branch,
        shape_of_a_packed_array,
        shape_in_a_helper,
        shape_with_a_possible_alias,
    ],
)
def test_python_assigns_the_shape_of_an_array_with_other_names(function):
    assert_refused("reshape", function, ramp(20))
