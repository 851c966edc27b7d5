"""Writes a graph as a NumPy function. Nodes that depend only on weights are evaluated on the way."""

from __future__ import annotations

import collections
import hashlib
import itertools
import types
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from fusile.errors import CompileError, ModelError
from fusile.frontends.onnx import calls, control, fallback, nodes, sizes, table
from fusile.frontends.onnx.operators import shapes
from fusile.frontends.onnx.reading import Model
from fusile.frontends.onnx.shortcuts import shortcut
from fusile.frontends.onnx.values import (
    Known,
    Origin,
    Sizes,
    Value,
    Variable,
    dtype_in,
    is_compiled,
    literal,
    shape_in,
    tuple_text,
    type_of,
)
from fusile.frontends.onnx.writing import Writer
from fusile.operations import INT64

_MOST_NODES, _DEEPEST_NESTING = 200_000, 32  # with functions expanded
_RANDOM = "Bernoulli", "Dropout", "Multinomial", "Random"
_CONSTANT_TYPES = {"value_int": np.int64, "value_float": np.float32, "value_string": object}


class Translation(NamedTuple):
    """A model as a Python function. It refers to no part of the model, whose memory can therefore go."""

    function: types.FunctionType  # takes the inputs, and then the `listed` ones again as tuples of numbers
    listed: tuple[int, ...]
    nodes: dict[int, str]  # by line
    interpreted: tuple[str, ...]  # the nodes that `onnx.reference` runs


@dataclass
class Scope:
    """The values of a graph or a function, and of the graphs around it."""

    model: Model
    opsets: dict[str, int]
    functions: dict[tuple[str, str, str], onnx.FunctionProto]
    writer: Writer = field(default_factory=Writer)
    values: collections.ChainMap[str, Value] = field(default_factory=collections.ChainMap)
    attributes: dict[str, onnx.AttributeProto] | None = None  # of the node whose function this is
    depth: int = 0
    visits: itertools.count[int] = field(default_factory=itertools.count)
    interpreted: list[str] = field(default_factory=list)

    def inner(self, graph: onnx.GraphProto, arguments: Sequence[Value]) -> list[Value]:
        scope = replace(self, values=self.values.new_child(), attributes=None, depth=self.depth + 1)
        names = [each.name for each in inputs_of(graph)]
        if len(names) != len(arguments):
            raise ValueError(f"its graph takes {len(names)} inputs, but is given {len(arguments)}")
        scope.values.update(zip(names, arguments))
        scope.values.update((each.name, Known(self.model.weights(each))) for each in graph.initializer)
        scope.values.update(
            (each.values.name, Known(self.model.weights(each))) for each in graph.sparse_initializer
        )
        return scope._run(graph.node, [each.name for each in graph.output])

    def _run(self, body: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Value]:
        writer, outer = self.writer, self.writer.node
        if self.depth > _DEEPEST_NESTING:
            raise ValueError("functions and graphs nest too deeply")
        for node in nodes.needed_in_order(body, outputs):
            writer.node = outer if self.attributes is not None else nodes.title_of(node)
            try:
                self._node(node if self.attributes is None else nodes.with_attributes(node, self.attributes))
            except ModelError:
                raise
            except Exception as error:  # ONNX's own checks raise many kinds
                raise ModelError(f"node {writer.node}: {error}") from error
        writer.node = outer
        return list(map(self._value, outputs))

    def _value(self, name: str) -> Value:
        if name not in self.values:
            place = f"node {self.writer.node}: " if self.writer.node else ""
            raise ModelError(f"{place}no node, weight or input gives {name!r}")
        return self.values[name]

    def _node(self, node: onnx.NodeProto) -> None:
        if next(self.visits) > _MOST_NODES:
            raise ValueError(f"the model has more than {_MOST_NODES:,} nodes")
        inputs = [self._value(name) if name else None for name in node.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        wanted = max(place for place, name in enumerate(node.output) if name) + 1
        if (function := self.functions.get((node.domain, node.op_type, node.overload))) is not None:
            results = self._expanded(node, function, inputs, list(function.attribute_proto))
        else:
            results = self._operator(node, inputs, len(node.output) if node.op_type == "Split" else wanted)
        if len(results) < wanted:
            raise ValueError("it has too many outputs")
        self.values.update((name, each) for name, each in zip(node.output, results) if name and each)

    def _operator(
        self, node: onnx.NodeProto, inputs: list[Value | None], count: int
    ) -> Sequence[Value | None]:
        name, domain = node.op_type, nodes.domain_of(node)
        opset = self.opsets.get(domain, 0)
        schema, attributes = nodes.schema_of(name, domain, opset), nodes.attributes_of(node, self.model)
        if schema is None:
            raise ValueError(f"ONNX has no such operator in opset {opset} of {domain or 'ai.onnx'}")
        if not domain and (results := self._structural(name, inputs, attributes)) is not None:
            return results
        given = {name: self._value(name) for name in (*node.input, *nodes.captured_by(node)) if name}
        inferred = nodes.result_types(node, schema, given, self.opsets)
        kinds = [inferred.get(name) or onnx.TypeProto() for name in node.output[:count]]
        row = None if domain else table.row_for(name, opset)
        if all(map(is_compiled, (*kinds, *map(type_of, given.values())))):
            call = None if row is None else calls.call_of(row, inputs, attributes, count)
            if call is not None:
                return self._called(name, call, inputs, attributes, kinds)
            argument_types = [type_of(given[name]) if name else onnx.TypeProto() for name in node.input]
            if (function := nodes.definition_of(node, schema, opset, argument_types)) is not None:
                defaults = [each.default_value for each in schema.attributes.values()]
                return self._expanded(node, function, inputs, defaults)
        return self._interpreted(node, given, kinds)

    def _structural(self, name: str, inputs: list[Any], attributes: dict[str, Any]) -> Sequence[Value] | None:
        """The results of a node that computes nothing, or that is a statement."""
        if name == "Constant":
            ((key, value),) = attributes.items()
            return [Known(np.asarray(value, _CONSTANT_TYPES.get(key.removesuffix("s"))))]
        if name == "Identity":
            return inputs
        if name.startswith("Optional"):  # an optional value is held as its element, or as None
            return [control.optional(self.writer, name, *inputs)]
        if name in ("Shape", "Size"):
            (value,) = inputs
            if (extents := sizes.shape_of(value, value in self.writer.inputs)) is not None:
                if name == "Shape":
                    return [sizes.of(extents[attributes.get("start") : attributes.get("end")], INT64)]
                is_known = not any(isinstance(each, str) for each in extents)
                return [sizes.of(np.prod(extents) if is_known else f"{value.name}.size", INT64)]
        if name in control.STATEMENTS and self.opsets[""] >= control.STATEMENTS[name][0]:
            return control.STATEMENTS[name][1](self, inputs, attributes)
        return None

    def _called(
        self,
        name: str,
        call: calls.Call,
        inputs: list[Value | None],
        attributes: dict[str, Any],
        kinds: list[onnx.TypeProto],
    ) -> Sequence[Value]:
        present, writer = [each for each in inputs if each is not None], self.writer
        known: dict[Value, Any] = {each: each.array for each in present if isinstance(each, Known)}
        is_constant = all(each in known for each in present)
        if name == "CastLike" and present[0] in known and (dtype := dtype_in(type_of(present[1]))):
            return [Known(known[present[0]].astype(dtype))]
        if is_constant and name != "DequantizeLinear":  # not folded: `shortcuts` may multiply its bytes
            results = call.made(known)
            return [Known(np.asarray(each)) for each in (results if len(kinds) > 1 else [results])]
        if any(isinstance(each, Sizes) for each in present):
            if (computed := sizes.computed(name, inputs, attributes, writer)) is not None:
                return [computed]
            if name in sizes.MOVES and (
                moved := self._moved(call, present if name == "Concat" else present[:1], known, kinds)
            ):
                return moved
        names, origin = [writer.fresh() for _ in kinds], Origin(name, inputs, attributes)
        writer.write(f"{', '.join(names)} = {(shortcut(origin) or call).text(writer)}")
        if (
            name in ("Reshape", "ConstantOfShape")
            and isinstance(shape := inputs[-1], Sizes)
            and dtype_in(kinds[0])
        ):
            kinds = [
                onnx.helper.make_tensor_type_proto(kinds[0].tensor_type.elem_type, [None] * shape.items.size)
            ]
        return [Variable(*each, origin) for each in zip(names, kinds)]

    def _moved(
        self, call: calls.Call, data: list[Value], known: dict[Value, Any], kinds: list[onnx.TypeProto]
    ) -> list[Value] | None:
        """Applies a node of `sizes.MOVES` to sizes. None if its other inputs are not constants."""
        arrays = known | {each: sizes.items_of(each, self.writer) for each in data}
        if any(isinstance(each.given, Value) and arrays.get(each.given) is None for each in call.arguments):
            return None
        results, dtype = call.made(arrays), dtype_in(type_of(data[0]))
        listed = results if len(kinds) > 1 else [results]
        return (
            None
            if dtype is None or any(np.ndim(each) > 1 for each in listed)
            else [sizes.of(each, dtype) for each in listed]
        )

    def _expanded(
        self,
        node: onnx.NodeProto,
        function: onnx.FunctionProto,
        inputs: list[Value | None],
        defaults: list[onnx.AttributeProto],
    ) -> Sequence[Value | None]:
        given = {name: each for name, each in zip(function.input, inputs) if each is not None}
        absent = set(function.input) - given.keys()
        body = list(function.node)
        for place, inner in enumerate(body):
            if absent.intersection(inner.input):
                body[place] = onnx.NodeProto.FromString(inner.SerializeToString())
                body[place].input[:] = ["" if name in absent else name for name in inner.input]
        scope = replace(
            self,
            opsets=self.opsets | nodes.opsets_of(function.opset_import),
            values=collections.ChainMap(given),
            attributes={each.name: each for each in (*defaults, *node.attribute) if each.name},
            depth=self.depth + 1,
        )
        pairs = list(zip(function.output, node.output))
        results = iter(scope._run(body, [formal for formal, actual in pairs if actual]))
        return [next(results) if actual else None for _, actual in pairs]

    def _interpreted(
        self, node: onnx.NodeProto, given: dict[str, Value], kinds: list[onnx.TypeProto]
    ) -> Sequence[Value | None]:
        writer, captured = self.writer, nodes.captured_by(node)
        argument_types = {name: type_of(each) for name, each in given.items()}
        run = fallback.interpreted(node, captured, self.opsets, argument_types, self.functions.values())
        arguments = [given.get(name) for name in (*node.input, *captured)]
        is_constant = all(isinstance(each, Known) for each in given.values())
        if is_constant and not node.op_type.startswith(_RANDOM) and all(map(dtype_in, kinds)):
            results = iter(run(*(each.array if isinstance(each, Known) else None for each in arguments)))
            return [Known(np.asarray(next(results))) if name else None for name in node.output]
        self.interpreted.append(writer.node)
        variables = [
            Variable(writer.fresh(), kind) if name else None for name, kind in zip(node.output, kinds)
        ]
        callee = writer.named(run, lambda: run, "onnx_reference")
        texts = ("None" if each is None else writer.tensor(each) for each in arguments)
        writer.write(f"{tuple_text(each.name for each in variables if each)} = {callee}({', '.join(texts)})")
        return variables


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """A graph's inputs, without the weights that early models list among them."""
    weights = {each.name for each in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


class _Loader(NamedTuple):
    """A module's `__loader__`, from which the compiler and tracebacks get the function's source."""

    text: str

    def get_source(self, name: str) -> str:
        return self.text


def translate(model: Model, *, strict: bool) -> Translation:
    functions = {(each.domain, each.name, each.overload): each for each in model.proto.functions}
    scope = Scope(model, nodes.opsets_of(model.proto.opset_import), functions)
    writer, graph = scope.writer, model.proto.graph
    for each in inputs_of(graph):
        writer.inputs.append(variable := Variable(writer.fresh("input"), each.type))
        if is_compiled(each.type) and any(shape := shape_in(each.type) or ()):
            writer.write(writer.call(shapes.declared, variable.name, literal(shape)))
    results = scope.inner(graph, writer.inputs)
    if strict and scope.interpreted:
        raise CompileError(f"node {scope.interpreted[0]} does not compile, so onnx.reference would run it")
    texts = []
    for result, declared in zip(results, graph.output):
        is_array = is_compiled(type_of(result)) and is_compiled(declared.type)
        texts.append(writer.call(shapes.output, writer.tensor(result)) if is_array else writer.tensor(result))
    writer.write(f"return {tuple_text(texts)}")
    text = writer.text()
    filename = f"{model.name}#{hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}"
    names: dict[str, Any] = writer.globals | {"__name__": "model", "__loader__": _Loader(text)}
    try:
        exec(compile(text, filename, "exec", dont_inherit=True), names)
    except SyntaxError:
        raise ModelError("the model's loops nest too deeply") from None
    lines = {number: node for number, (_, node) in enumerate(writer.lines, 2) if node}
    listed = tuple(map(writer.inputs.index, writer.listed_inputs))
    return Translation(names.pop("model"), listed, lines, tuple(scope.interpreted))
