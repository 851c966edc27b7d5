"""Checks the IR between stages, if `FUSILE_VERIFY` is set.

xDSL's verifier costs more than most stages, and most stages leave most functions alone. So what has passed
is not checked again until it changes.
"""

import os
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from fusile.dialects.walking import walk

_passed: tuple[list[Any], dict[Operation, list[Any]]] = [], {}  # the latest module's symbols and their bodies


def _state(op: Operation) -> tuple[Any, ...]:
    """All that a verifier can see of one operation."""
    operands = tuple(op.operands)
    blocks = [(block, block.arg_types) for region in op.regions for block in region.blocks]
    types = [value.type for value in (*operands, *op.results)]
    return op, op.parent, operands, types, dict(op.properties), dict(op.attributes), blocks, (*op.successors,)


def verify_if_asked(module: ModuleOp) -> None:
    global _passed
    if not os.environ.get("FUSILE_VERIFY"):
        return
    bodies = {top: [*map(_state, walk(top))] for top in module.ops}
    symbols, (earlier_symbols, earlier_bodies) = [body[0] for body in bodies.values()], _passed
    if symbols != earlier_symbols:  # a call depends on its callee
        module.verify()
    else:
        for top, body in bodies.items():
            if body != earlier_bodies[top]:
                top.verify()
    _passed = symbols, bodies
