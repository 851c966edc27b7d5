"""Instances of the user's classes, and variables that belong to another scope."""

import enum
import math
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from agreement import Native, assert_agrees, assert_raises
from programs import Programs
from samples import sample

import fusile

native, exiting, raising = Programs(), Programs(), Programs()


class Meter:
    decay = 0.9

    def __init__(self):
        self.level, self.peak, self.history = 0.0, 0.0, []

    def push(self, v):
        self.level = self.decay * self.level + 0.1 * v
        if self.level > self.peak:
            self.peak = self.level
            self.history.append(v)


@native.on(sample(200), Meter())
def made_and_given(x, given):
    own = Meter()
    for v in x:
        own.push(v)
        given.push(-v)
    return own


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def __lt__(self, other):
        return self.length < other.length

    @property
    def length(self):
        return math.sqrt(self.x * self.x + self.y * self.y)

    @classmethod
    def zero(cls):
        return cls(0.0, 0.0)


@native.on([Vector(math.sin(k), k / 9) for k in range(90)])
def operators(vectors):
    total = Vector.zero()
    for v in vectors:
        total += -(0.5 * v)
        v.x = total.length
    return total, sorted(vectors)[:3], max(vectors), vectors[0] > total


class Shape:
    def __init__(self, size):
        self.size = size

    def area(self):
        return self.size**2


class Disc(Shape):
    def __init__(self, size):
        super().__init__(size / 2)
        self.visits = 0

    def area(self):
        self.visits += 1
        return math.pi * super().area()


@native.on([Disc(k) if k % 3 else Shape(k / 2) for k in range(70)])
def inheritance(shapes):
    shapes.append(Disc(1.5))
    return sum(each.area() for each in shapes), [isinstance(each, Disc) for each in shapes]


class Node:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def inserted(node, key):
    if node is None:
        return Node(key)
    if key < node.key:
        node.left = inserted(node.left, key)
    else:
        node.right = inserted(node.right, key)
    return node


@native.on(sample(40).tolist() * 2)
def tree(keys):
    root = None
    for key in keys:
        root = inserted(root, key)
    node = root
    while node.left is not None:
        node = node.left
    node.right = root
    return node.key, root


@native.on(300_000)
def long_chain_is_freed(n):
    head = None
    for k in range(n):
        node = Node(k)
        node.left, head = head, node
    head = node = Node(-1)
    return head


@dataclass(order=True)
class Job:
    due: float
    name: str = "job"
    steps: list = field(default_factory=list, compare=False)

    def __post_init__(self):
        self.steps.append(self.due)


@dataclass(frozen=True, slots=True)
class Point:
    x: int
    y: int = 0


Pair = namedtuple("Pair", "low high", defaults=[0])


class Span(NamedTuple):
    start: float
    stop: float

    def width(self):
        return self.stop - self.start


@native.on(30, Span(1.0, 4.0))
def generated_classes(n, span):
    jobs = sorted(Job((k * 7) % 11 / 2) for k in range(n))
    pairs = [Pair(k, high=k + 1) for k in range(n)]
    for low, high in pairs:
        span = span._replace(stop=span.width() + high - low)
    return jobs, jobs[0] == jobs[1], Point(n), Point(1) == Point(1, 0), pairs[-1].high, Pair(n), span


@native.on(SimpleNamespace(t=0.0, u=sample(50)), 20)
def namespaces(state, n):
    log = SimpleNamespace(count=0)
    for _ in range(n):
        state.u = np.roll(state.u, 1) * 0.5
        state.u[0] += state.t
        state.t += 0.1
        log.count += 1
    state.log = log


class State(enum.Enum):
    IDLE = "idle"
    BUSY = "busy"


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


@native.on(sample(100), State.IDLE)
def machine(x, state):
    spent, levels = {State.IDLE: 0, State.BUSY: 0}, [0, 0]
    for v in x:
        state = State.BUSY if v > 0 and state is State.IDLE else State.IDLE
        spent[state] += 1
        levels[Level.HIGH if state == State.BUSY else Level.LOW] += Level.HIGH + 1
    return spent, state, state.value, levels


class Grid:
    def __init__(self, n):
        self._cells = [0] * n

    def __getitem__(self, k):
        return self._cells[k % len(self)]

    def __setitem__(self, k, value):
        self._cells[k % len(self)] = value

    def __len__(self):
        return len(self._cells)

    def __iter__(self):
        yield from self._cells

    def __call__(self, k):
        return 2 * self[k]


@native.on(20)
def protocols(n):
    grid = Grid(n)
    for k in range(3 * n):
        grid[7 * k] = grid(k) + 1
    return list(grid), bool(grid)


@native.on(6)
def queens(n):
    count, taken = 0, []

    def place(row):
        nonlocal count
        count += row == n
        for column in range(n if row < n else 0):
            if all(column != c and abs(column - c) != row - r for r, c in enumerate(taken)):
                taken.append(column)
                place(row + 1)
                taken.pop()

    place(0)
    return count


@native.each()
def test_is_machine_code(function, args):
    assert_agrees(function, *args, summed=True)


class Power:
    def __init__(self, base, log):
        log.append(base)
        self.first, self.square = base, base * base


@exiting.on(40)
def exit_inside_init(n):
    log = []
    return [Power(2**k, log) for k in range(n)], log


class Scaled(Shape):
    def area_times(self, factor):
        self.size += 1
        return factor * factor + super().area()


@exiting.on(40)
def exit_before_super(n):
    shape = Scaled(1)
    return [shape.area_times(2**k) for k in range(n)], shape


@exiting.on(70)
def exit_with_a_nonlocal(n):
    total = 1

    def grow():
        nonlocal total
        total *= 3

    for _ in range(n):
        grow()
    return total


def shadowed():
    shapes = [Shape(1.0 * k) for k in range(100)]
    shapes[57].area = lambda: -1000.0
    return shapes


@exiting.on(shadowed())
def an_attribute_hides_a_method(shapes):
    total = 0.0
    for each in shapes:
        total += each.area()
    return total


@exiting.each()
def test_python_goes_on(function, args):
    assert_agrees(function, *args, native=Native.SOME)


@raising.on(AttributeError, [Disc(1.0) for _ in range(80)] + [Shape(1.0)])
def lacks_an_attribute(shapes):
    for each in shapes:
        each.visits += 1


@raising.on(AttributeError, Vector(1, 2))
def has_no_such_slot(v):
    v.x = 5
    v.z = 1


@raising.each()
def test_raises_as_python_does(function, args):
    assert_raises(args[0], function, *args[1:])


CALLS = 0


def counted(x):
    global CALLS
    CALLS += 1
    return x


def test_a_global_is_assigned(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "CALLS", 5)
    total = fusile.jit(lambda n: sum(counted(k) for k in range(n)) + CALLS, strict=True)
    assert (total(100), total(100), CALLS) == (4950 + 105, 4950 + 205, 205)


def test_a_method_that_is_replaced_is_seen(monkeypatch):
    compiled = fusile.jit(lambda n: sum(Shape(k).area() for k in range(n)), strict=True)
    assert compiled(100) == 328350
    monkeypatch.setattr(Shape, "area", lambda self: self.size)
    assert compiled(100) == 4950
