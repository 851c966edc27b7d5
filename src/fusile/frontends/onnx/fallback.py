"""Runs one node with `onnx.reference`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx


def interpreted(
    node: onnx.NodeProto,
    captured: Sequence[str],
    opsets: dict[str, int],
    types: dict[str, onnx.TypeProto],
    functions: Iterable[onnx.FunctionProto],
) -> Callable[..., Any]:
    """A function that runs one node, and gives a list of its outputs.

    It takes the node's inputs, and then the `captured` values that the node's graphs read.
    """
    from onnx.reference import ReferenceEvaluator  # slow to import

    names = [*node.input, *captured]
    graph = onnx.helper.make_graph(
        [node],
        "node",
        [onnx.ValueInfoProto(name=name, type=types[name]) for name in dict.fromkeys(names) if name],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
    )
    imports = [onnx.helper.make_opsetid(*each) for each in opsets.items()]
    model = onnx.helper.make_model(graph, opset_imports=imports, functions=list(functions))
    return functools.partial(_run, ReferenceEvaluator(model), names)


def _run(evaluator: Any, names: Sequence[str], *values: Any) -> Any:
    arrays = (np.asarray(each) if isinstance(each, np.generic) else each for each in values)
    return evaluator.run(None, {name: each for name, each in zip(names, arrays) if name})
