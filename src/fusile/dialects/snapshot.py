"""Pickles a host program, together with any data that refers to its operations and values.

Unlike text, this is exact and keeps those references, and it is several times as fast.
"""

import io
import pickle
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from fusile.dialects.forms import FormOp
from fusile.dialects.poly import ZERO, Atom, Axis, Poly, axis_atom
from fusile.dialects.walking import walk


def dumps(module: ModuleOp, beside: Any = None) -> bytes:
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.write_block(module.body.block)
    pickler.dump(beside)
    return stream.getvalue()


def loads(data: bytes) -> tuple[ModuleOp, Any]:
    unpickler = _Unpickler(io.BytesIO(data))
    return ModuleOp(Region(unpickler.read_block())), unpickler.load()


def dumps_with_names(module: ModuleOp) -> bytes:
    """Keeps the names of values too, for a reader."""
    values = (
        value
        for op in walk(module)
        for value in (*op.results, *(op.regions[0].block.args if op.regions else ()))
    )
    return dumps(module, [(value, value.name_hint) for value in values if value.name_hint])


def loads_with_names(data: bytes) -> ModuleOp:
    module, names = loads(data)
    for value, name in names:
        value.name_hint = name
    return module


def _polynomial(terms: list[tuple[tuple[Atom, ...], int]]) -> Poly:
    return Poly({tuple(sorted(monomial, key=id)): factor for monomial, factor in terms}) if terms else ZERO


def _earlier(number: int) -> Any:
    raise NotImplementedError("the unpickler answers in its place")


class _Pickler(pickle.Pickler):
    """Operations and values are numbered in the order in which they are defined."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.numbers: dict[Operation | SSAValue, int] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Poly):
            return _polynomial, (list(thing.terms.items()),)
        if isinstance(thing, Axis):
            return axis_atom, (thing.number,)
        if isinstance(thing, np.dtype):
            return np.dtype, (thing.name,)
        return (
            (_earlier, (self.numbers[thing],)) if isinstance(thing, SSAValue | Operation) else NotImplemented
        )

    def _define(self, *things: Operation | SSAValue) -> None:
        for thing in things:
            self.numbers[thing] = len(self.numbers)

    def write_block(self, block: Block) -> None:
        self.dump((block.arg_types, len(block.ops)))
        self._define(*block.args)
        for op in block.ops:
            fields = op.form if isinstance(op, FormOp) else op.properties
            self.dump((type(op), fields, op.result_types, op.attributes, op.location, len(op.regions)))
            self._define(op, *op.results)
            for region in op.regions:
                self.write_block(region.block)


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.defined: list[Operation | SSAValue] = []

    def find_class(self, module: str, name: str) -> Any:
        is_reference = (module, name) == (__name__, _earlier.__name__)
        return self.defined.__getitem__ if is_reference else super().find_class(module, name)

    def read_block(self) -> Block:
        types, length = self.load()
        block = Block(arg_types=types)
        self.defined += block.args
        for _ in range(length):
            kind, fields, results, attributes, location, regions = self.load()
            op = (
                kind.of(*fields, results=results)
                if issubclass(kind, FormOp)
                else kind.create(properties=fields)
            )
            op.attributes, op.location = attributes, location
            self.defined += [op, *op.results]
            for _ in range(regions):
                op.add_region(Region(self.read_block()))
            block.add_op(op)
        return block
