"""Where each statement of a function stands. Its number finds it again in another process."""

import ast
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from fusile.frontends.python.liveness import OWN_SCOPE, inner_blocks

Loop: TypeAlias = ast.For | ast.While


class Position(NamedTuple):
    block: list[ast.stmt]
    place: int
    parent: ast.stmt | None


class Outline:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.positions: dict[ast.stmt, Position] = {}
        self._visit(body, None)
        self.statements = list(self.positions)
        self.numbers = {statement: number for number, statement in enumerate(self.statements)}

    def _visit(self, block: list[ast.stmt], parent: ast.stmt | None) -> None:
        for place, statement in enumerate(block):
            self.positions[statement] = Position(block, place, parent)
            for inner in inner_blocks(statement):
                self._visit(inner, statement)

    def around(self, statement: ast.stmt) -> Iterator[tuple[ast.stmt, list[ast.stmt]]]:
        """Each enclosing statement, from the inside out, with that block of it which holds this one."""
        block, _, parent = self.positions[statement]
        while parent is not None:
            yield parent, block
            block, _, parent = self.positions[parent]

    def loops_around(self, statement: ast.stmt) -> list[Loop]:
        return [
            each for each, block in self.around(statement) if isinstance(each, Loop) and block is each.body
        ]

    def is_handled(self, statement: ast.stmt) -> bool:
        """Whether the function's own code may run after the statement has raised."""
        return self.within_handler(statement) is not None

    def within_handler(self, statement: ast.stmt, top: list[ast.stmt] | None = None) -> ast.stmt | None:
        """The statement or its ancestor that is directly in the nearest `try` or `with` that sees its errors.

        None if there is no such `try` or `with` inside the block `top`.
        """
        for each, block in self.around(statement):
            if block is top:
                break
            final = getattr(each, "finalbody", None)
            if isinstance(each, ast.Try | ast.TryStar | ast.With) and (
                block is each.body or (final and block is not final)
            ):
                return statement
            statement = each
        return None

    def within(self, statement: ast.stmt, top: list[ast.stmt]) -> ast.stmt:
        """The statement of that block which is, or holds, this one."""
        holders = [statement, *(each for each, _ in self.around(statement))]
        return next(each for each in holders if self.positions[each].block is top)


def part_number(statement: ast.stmt, node: ast.AST) -> int:
    return next(number for number, each in enumerate(ast.walk(statement)) if each is node)


def own_nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    """The nodes of a function, without the insides of the functions and classes that it defines."""
    pending: list[ast.AST] = list(body)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, OWN_SCOPE):
            pending += ast.iter_child_nodes(node)


def yields(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(body))


def jumps_out(block: list[ast.stmt]) -> Iterator[ast.Break | ast.Continue]:
    """The `break` and `continue` statements that belong to a loop around the block."""
    for statement in block:
        if isinstance(statement, ast.Break | ast.Continue):
            yield statement
        for inner in [statement.orelse] if isinstance(statement, Loop) else inner_blocks(statement):
            yield from jumps_out(inner)
