"""Reads nodes: their attributes, their types, their order, and the functions that define them."""

import contextlib
import functools
import graphlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, defs, helper, numpy_helper, shape_inference

from fusile.errors import ModelError
from fusile.frontends.onnx.reading import Model
from fusile.frontends.onnx.values import LONGEST_SIZES, Known, Value, type_of


def title_of(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or next(filter(None, node.output), '')!r}"


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(each): each.version for each in imports}


def domain_of(thing: Any) -> str:
    return "" if thing.domain == "ai.onnx" else str(thing.domain)


@functools.cache
def schema_of(name: str, domain: str, opset: int) -> Any:
    with contextlib.suppress(defs.SchemaError, TypeError):
        return defs.get_schema(name, opset, domain)
    return None


def _plain(value: Any, model: Model) -> Any:
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return model.weights(value)
    if isinstance(value, list):
        return tuple(_plain(each, model) for each in value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def attributes_of(node: onnx.NodeProto, model: Model) -> dict[str, Any]:
    return {each.name: _plain(helper.get_attribute_value(each), model) for each in node.attribute}


def _graphs_in(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (each.g for each in node.attribute if each.type == AttributeProto.GRAPH)


def captured_by(node: onnx.NodeProto) -> list[str]:
    """The names that a node's graphs take from the graphs around them."""
    found: dict[str, None] = {}
    for graph in _graphs_in(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output} | {""}
        own |= {each.values.name for each in graph.sparse_initializer}
        read = [name for inner in graph.node for name in (*inner.input, *captured_by(inner))]
        found |= {name: None for name in (*read, *(each.name for each in graph.output)) if name not in own}
    return list(found)


def needed_in_order(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    makers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if makers.setdefault(name, number) != number:
                raise ModelError(f"node {title_of(node)}: another node has the output {name!r} too")
    sources: dict[int, list[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        if (number := pending.pop()) not in sources:
            read = *nodes[number].input, *captured_by(nodes[number])
            sources[number] = [makers[name] for name in read if name in makers]
            pending += sources[number]
    if all(source < number for number, earlier in sources.items() for source in earlier):
        return [nodes[number] for number in sorted(sources)]
    try:
        return [nodes[number] for number in graphlib.TopologicalSorter(sources).static_order()]
    except graphlib.CycleError as error:
        raise ModelError(f"node {title_of(nodes[error.args[1][0]])}: it depends on its own output") from None


def with_attributes(node: onnx.NodeProto, given: dict[str, AttributeProto]) -> onnx.NodeProto:
    """A node of a function, with the caller's attributes in place of the references to them."""
    if not any(each.ref_attr_name or each.type == AttributeProto.GRAPH for each in node.attribute):
        return node
    bound = onnx.NodeProto(
        op_type=node.op_type, domain=node.domain, overload=node.overload, input=node.input, output=node.output
    )
    for attribute in node.attribute:
        if (
            source := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        ) is not None:
            copy = bound.attribute.add()
            copy.CopyFrom(source)
            copy.name = attribute.name
            for inner in copy.g.node if source is attribute else ():
                inner.CopyFrom(with_attributes(inner, given))
    return bound


def result_types(
    node: onnx.NodeProto, schema: Any, values: dict[str, Value], opsets: dict[str, int]
) -> dict[str, onnx.TypeProto]:
    """The types of a node's outputs, as far as ONNX can infer them. Raises if the node breaks its schema."""
    types = {name: type_of(value) for name, value in values.items()}
    if schema is None or not all(each.WhichOneof("value") for each in types.values()):
        return {}
    data = {
        name: numpy_helper.from_array(value.array, name)
        for name, value in values.items()
        if isinstance(value, Known) and value.array.size <= LONGEST_SIZES
    }
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    with contextlib.suppress(shape_inference.InferenceError):  # the operator reports a mismatch as it runs
        return shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
    return {}


def definition_of(
    node: onnx.NodeProto, schema: Any, opset: int, types: Sequence[onnx.TypeProto]
) -> onnx.FunctionProto | None:
    """The function by which the standard defines the operator, if there is one."""
    text, function = b"", onnx.FunctionProto()
    if versions := [each for each in schema.function_opset_versions if each <= opset]:
        text = schema.get_function_with_opset_version(max(versions))
    elif versions := [each for each in schema.context_dependent_function_opset_versions if each <= opset]:
        with contextlib.suppress(ValueError, RuntimeError):
            arguments = max(versions), node.SerializeToString(), [each.SerializeToString() for each in types]
            text = schema.get_context_dependent_function_with_opset_version(*arguments)
    return function if function.MergeFromString(text) else None
