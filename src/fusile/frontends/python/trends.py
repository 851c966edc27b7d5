"""Finds the counters that a loop only ever raises or only ever lowers. Their first value then bounds them."""

import ast

from fusile.frontends.python.outline import Loop
from fusile.library.numba.helpers import PREFIX

_SIGNS = {ast.Add: 1, ast.Sub: -1, "add": 1, "subtract": -1}


def trends_in(loop: Loop) -> dict[str, int]:
    """1 for a variable that rises, and -1 for one that falls."""
    signs: dict[str, set[int]] = {}
    stepped: set[ast.AST] = set()
    for node in ast.walk(loop):
        if (step := _step(node)) is not None:
            stepped.add(step[0])
            signs.setdefault(step[0].id, set()).add(step[1])
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in stepped:
            signs.setdefault(node.id, set()).add(0)
        elif isinstance(node, ast.FunctionDef | ast.ExceptHandler) and node.name:
            signs.setdefault(node.name, set()).add(0)
    return {name: min(each) for name, each in signs.items() if each in ({1}, {-1})}


def _step(node: ast.AST) -> tuple[ast.Name, int] | None:
    """The target and the direction of `k += 1`, `k = k - 2` and the like."""
    operation: object
    match node:
        case ast.AugAssign(ast.Name() as target, op, ast.Constant(int(size))):
            source, operation = target.id, type(op)
        case ast.Assign([ast.Name() as target], ast.BinOp(ast.Name(source), op, ast.Constant(int(size)))):
            operation = type(op)
        case ast.Assign(
            [ast.Name() as target],
            ast.Call(ast.Name(callee), [ast.Name(source), ast.Constant(str(name)), ast.Constant(int(size))]),
        ) if callee in (f"{PREFIX}update", f"{PREFIX}operate"):
            operation = name.partition(" ")[0]
        case _:
            return None
    return (target, _SIGNS[operation]) if source == target.id and operation in _SIGNS and size > 0 else None
