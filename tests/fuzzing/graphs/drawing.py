"""Grows a graph from the motifs in `operators.py`."""

import contextlib
import itertools

import numpy as np
from onnx import helper

from fuzzing.graphs.graphs import Graph, Node, Tensor, Unjudgeable, evaluate
from fuzzing.graphs.operators import MOTIFS

_EXTENTS = [1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 17, 24, 32, 33, 48, 64, 100]
_LENGTHS = [3, 5, 5, 8, 8, 12, 12, 18, 30]  # in nodes
_MOST_INPUT_ELEMENTS = 40_000


class _Draft:
    def __init__(self, choices):
        self.below, self.pick, self.one_in = choices.below, choices.pick, choices.one_in
        self.rng, self._numbers = np.random.default_rng(choices.below(1 << 30)), itertools.count()
        self.nodes, self.feeds, self.weights, self.tensors = [], {}, {}, {}
        self.activations = []  # the tensors that motifs start from

    def word(self, words):
        return self.pick(words.split())

    def extent(self):
        return self.pick(_EXTENTS)

    def axis(self, x):
        return self.below(2 * x.ndim) - x.ndim

    def shuffled(self, items):
        return self.rng.permutation(list(items)).tolist()

    def axes(self, x):
        return self.shuffled(range(x.ndim))[: 1 + self.below(x.ndim)]

    def broadcastable(self, x):
        return [1 if self.one_in(2) else each for each in x.shape][self.below(x.ndim + 1) :]

    def new_name(self):
        return f"t{next(self._numbers)}"

    def values(self, shape, dtype):
        whole = self.rng.integers(-6, 7, shape)
        return np.asarray({"f": whole / 4, "b": whole > 0}.get(np.dtype(dtype).kind, whole), dtype)

    def _enter(self, value, where):
        where[name := self.new_name()] = value = np.asarray(value)
        return self.tensors.setdefault(name, Tensor(name, value))

    def constant(self, value):
        return self._enter(value, self.weights)

    def input(self, value):
        return self._enter(value, self.feeds)

    def tensor(self, value):
        return self.input(value) if self.one_in(2) else self.constant(value)

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def scalar(self, value, like):
        return self.constant(np.array(value).astype(like.dtype))

    def weight(self, shape, like):
        """Now and then it is fed, and so cannot be packed ahead."""
        value = self.values(shape, like.dtype if isinstance(like, Tensor) else like)
        return self.input(value) if self.one_in(8) else self.constant(value)

    def same(self, x):
        """A tensor of that shape and type, which may be `x` itself."""
        return self.pick(
            [each for each in [*self.activations, x] if (each.shape, each.dtype) == (x.shape, x.dtype)]
        )

    def like(self, x):
        return self.same(x) if self.one_in(2) else self.weight(self.broadcastable(x), x)

    def node(self, name, *operands, outputs=1, sees=(), **attributes):
        names = [each.name if each else "" for each in operands]
        while names and not names[-1]:
            names.pop()
        proto = helper.make_node(name, names, [self.new_name() for _ in range(outputs)], **attributes)
        node = Node(proto, tuple(dict.fromkeys(each.name for each in (*operands, *sees) if each)))
        results = evaluate(node, self.tensors)
        self.nodes.append(node)
        self.tensors |= {each.name: each for each in results}
        return self.pick(results)


def _first_shape(g):
    while True:
        shape = [g.extent() for _ in range(g.pick([1, 2, 2, 2, 3, 3, 4, 4, 4, 4, 5]))]
        shape[0] = g.pick([1, 1, 2, 3, 9]) if len(shape) > 2 else shape[0]
        if np.prod(shape) <= _MOST_INPUT_ELEMENTS:
            return shape


def draw(choices):
    g, length = _Draft(choices), choices.pick(_LENGTHS)
    first = g.input(g.values(_first_shape(g), g.pick([np.float32] * 10 + [np.float64, np.int32])))
    g.activations, made = [first], 0
    while made < length:
        x, before = g.activations[-1] if g.below(4) else g.pick(g.activations), len(g.nodes)
        motif, ranks = g.pick(MOTIFS)
        with contextlib.suppress(Unjudgeable):
            if x.ndim in ranks:
                g.activations.append(motif(g, x))
                made += len(g.nodes) - before
    used = {name for node in g.nodes for name in node.reads}
    outputs = tuple(each.name for each in g.activations[1:] if each.name not in used or g.one_in(8))
    open_axes = {first.name: g.pick([0, 0, first.ndim - 1, g.below(first.ndim)])} if g.one_in(2) else {}
    return Graph(tuple(g.nodes), g.feeds, g.weights, outputs or (g.activations[-1].name,), open_axes).pruned()
