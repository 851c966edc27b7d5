"""A graph, with what ONNX Runtime makes of each of its nodes.

Inputs and weights are quarters, so most tensors are exact in any order of adding. Each of the others has a
twin, computed with noise of the size of rounding errors. How far the two drift apart gives the tolerance.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from fuzzing.graphs.operators import ROUNDING, STEPS

_OPSET, _IR_VERSION = 21, 10
_NOISE = 2e-6  # of the largest element
_TIMES_THE_DRIFT = 20
_MOST_ELEMENTS, _LARGEST = 150_000, 1e4


class Unjudgeable(Exception):
    """ONNX Runtime refuses it, or it has no one right answer."""


class Tensor(NamedTuple):
    name: str
    value: np.ndarray
    twin: np.ndarray | None = None

    shape = property(lambda self: self.value.shape)
    dtype = property(lambda self: self.value.dtype)
    ndim = property(lambda self: self.value.ndim)

    @property
    def tolerance(self):
        return 0 if self.twin is None else _TIMES_THE_DRIFT * np.abs(self.twin - self.value).max()


class Node(NamedTuple):
    proto: onnx.NodeProto
    reads: tuple[str, ...]  # with what its subgraphs do


def _described(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def _model(nodes, inputs, outputs, weights):
    initializers = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph([each.proto for each in nodes], "random", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def _is_short(value):
    """So few bits that sums and products of them are exact."""
    return value.dtype.kind != "f" or (np.abs(value).max() <= 1024 and (value * 64 % 1 == 0).all())


def _is_left_open(proto, x):
    """ONNX Runtime truncates integers where ONNX's reference rounds, and pools windows that do not fit."""
    given = {each.name: helper.get_attribute_value(each) for each in proto.attribute}
    if proto.op_type == "ReduceLogSumExp" or (proto.op_type == "Resize" and given["mode"] != b"nearest"):
        return x.dtype.kind != "f"
    if "Pool" not in proto.op_type or "kernel_shape" not in given or b"SAME" in given.get("auto_pad", b""):
        return False
    spans = (np.array(given["kernel_shape"]) - 1) * given.get("dilations", 1) + 1
    return (spans > np.add(x.shape[2:], np.reshape(given.get("pads", [0, 0]), (2, -1)).sum(0))).any()


def evaluate(node, tensors):
    """The node's outputs, by ONNX Runtime without its optimisations."""
    operands = [tensors[name] for name in node.reads]
    is_exact = all(each.twin is None for each in operands)
    if (node.proto.op_type in STEPS and not is_exact) or _is_left_open(node.proto, operands[0].value):
        raise Unjudgeable
    inputs = [_described(each.name, each.value, each.shape) for each in operands]
    model = _model([node], inputs, list(map(helper.make_empty_tensor_value_info, node.proto.output)), {})
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        values = session.run(None, {each.name: each.value for each in operands})
        noisy = {each.name: each.value if each.twin is None else each.twin for each in operands}
        twins = values if is_exact else session.run(None, noisy)
    except Exception as error:
        raise Unjudgeable(error) from None
    results, rng = [], np.random.default_rng(0)
    for name, value, twin in zip(node.proto.output, values, twins):
        is_float = value.dtype.kind == "f"
        if not (0 < value.size <= _MOST_ELEMENTS and value.ndim < 6 and np.abs(value * 1.0).max() < _LARGEST):
            raise Unjudgeable
        if not is_float or (is_exact and node.proto.op_type not in ROUNDING and _is_short(value)):
            results.append(Tensor(name, value))
            continue
        size = max(
            np.abs(each).max() for each in (value, 1, *(e.value for e in operands if e.dtype.kind == "f"))
        )
        noise = _NOISE * size * rng.choice([-1, 1], value.shape) * rng.uniform(0.5, 1, value.shape)
        results.append(Tensor(name, value, np.asarray(twin + noise, value.dtype)))
    return results


@dataclass(frozen=True, repr=False)
class Graph:
    nodes: tuple[Node, ...]
    feeds: dict[str, np.ndarray]
    weights: dict[str, np.ndarray]
    outputs: tuple[str, ...]
    open_axes: dict[str, int]  # of inputs: the axis whose extent the model leaves open

    def pruned(self):
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed & set(node.proto.output):
                needed |= set(node.reads)
                nodes.insert(0, node)
        feeds, weights = (
            {k: v for k, v in each.items() if k in needed} for each in (self.feeds, self.weights)
        )
        return replace(self, nodes=tuple(nodes), feeds=feeds, weights=weights)

    def tensors(self, feeds):
        found = {name: Tensor(name, value) for name, value in (feeds | self.weights).items()}
        for node in self.nodes:
            found |= {each.name: each for each in evaluate(node, found)}
        return found

    def other_feeds(self):
        """With longer open axes."""
        return self.feeds | {
            name: np.concatenate([value, np.flip(value), value], self.open_axes[name])
            for name, value in self.feeds.items()
            if name in self.open_axes
        }

    def model(self, tensors):
        def shape(name, value):
            return ["open" if self.open_axes.get(name) == axis else n for axis, n in enumerate(value.shape)]

        inputs = [_described(name, value, shape(name, value)) for name, value in self.feeds.items()]
        outputs = [
            _described(name, tensors[name].value, [None] * tensors[name].ndim) for name in self.outputs
        ]
        return _model(self.nodes, inputs, outputs, self.weights)

    def smaller(self):
        """With one tensor as its only output, or with one fed in place of its node."""
        tensors = self.tensors(self.feeds)
        for name in (name for node in self.nodes for name in node.proto.output):
            yield replace(self, outputs=(name,)).pruned()
        for node in reversed(self.nodes):
            if not set(node.proto.output) & set(self.outputs):
                feeds = self.feeds | {name: tensors[name].value for name in node.proto.output}
                yield replace(
                    self, nodes=tuple(each for each in self.nodes if each is not node), feeds=feeds
                ).pruned()
        yield replace(self, open_axes={})

    def is_sound(self):
        try:
            return bool(self.tensors(self.feeds))
        except Unjudgeable:
            return False

    @property
    def digest(self):
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]

    def __repr__(self):
        def line(role, name, value):
            details = f"{value.tolist()}" if value.size <= 10 else ""
            opened = f" with axis {self.open_axes[name]} open" if name in self.open_axes else ""
            return f"{role} {name}: {value.dtype}{list(value.shape)} {details}{opened}"

        lines = [line("input", *each) for each in self.feeds.items()]
        lines += [line("weight", *each) for each in self.weights.items()]
        lines += [onnx.printer.to_text(node.proto).strip() for node in self.nodes]
        return "\n".join(["", *lines, f"outputs {', '.join(self.outputs)}", ""])
