"""Reads IR from text, with every dialect that Fusile uses."""

import functools

from xdsl.context import Context
from xdsl.dialects import builtin, func, math, memref
from xdsl.parser import Parser

from fusile.dialects import array, transform, upstream


@functools.cache
def context() -> Context:
    found = Context()
    standard = (builtin.Builtin, upstream.Arith, func.Func, upstream.Linalg, math.Math, memref.MemRef)
    for dialect in (*standard, upstream.Scf, upstream.Vector, transform.Transform, array.Array):
        found.load_dialect(dialect)
    return found


def parse_module(text: str, name: str = "<text>") -> builtin.ModuleOp:
    module = Parser(context(), text, name).parse_module()
    module.verify()
    return module
