"""Sources that are made from others. A continuation makes them again, to find the same statements."""

import ast
import copy
import functools
from typing import TypeAlias

from fusile.frontends.python.liveness import inner_blocks
from fusile.frontends.python.source import Source, parse, text_span
from fusile.frontends.python.splitting import with_blocks

Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp

_TEXTS = {
    ast.ListComp: ("<listcomp>", "_fusile_made = []", "_fusile_made.append(ITEM)"),
    ast.SetComp: ("<setcomp>", "_fusile_made = {*()}", "_fusile_made.add(ITEM)"),
    ast.DictComp: ("<dictcomp>", "_fusile_made = {}", "_fusile_key = KEY; _fusile_made[_fusile_key] = ITEM"),
    ast.GeneratorExp: ("<genexpr>", "", "yield ITEM"),
}


def _written(text: str, where: ast.AST, **holes: ast.expr) -> list[ast.stmt]:
    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return holes.get(node.id, node)

    module = ast.parse(text)
    for node in ast.walk(module):
        ast.copy_location(node, where)
    Filling().visit(module)
    return module.body


def _loop(target: ast.expr, items: ast.expr, body: list[ast.stmt], where: ast.AST) -> list[ast.stmt]:
    return [ast.fix_missing_locations(ast.copy_location(ast.For(target, items, body, []), where))]


@functools.lru_cache(maxsize=256)
def as_function(node: Comprehension, filename: str, text: str) -> Source:
    """A comprehension as a function with loops. Its one parameter is the iterable of the first clause."""
    name, first, each = _TEXTS[type(node)]
    holes = {"KEY": node.key, "ITEM": node.value} if isinstance(node, ast.DictComp) else {"ITEM": node.elt}
    body = _written(each, node, **holes)
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.copy_location(ast.If(test, body, []), node)]
        items = ast.Name("_fusile_items", ast.Load()) if clause is node.generators[0] else clause.iter
        body = _loop(clause.target, items, body, node)
    (function,) = _written("def _(_fusile_items): pass", node)
    assert isinstance(function, ast.FunctionDef)
    function.name = name
    function.body = [*_written(first, node), *body, *_written("return _fusile_made" * bool(first), node)]
    return Source(function, filename, text, text_span(node))


def comprehension_at(span: tuple[int | None, ...], filename: str, text: str) -> Source:
    nodes = (each for each in ast.walk(parse(text, filename)) if isinstance(each, Comprehension))
    return as_function(next(each for each in nodes if text_span(each) == span), filename, text)


@functools.lru_cache(maxsize=256)
def without_yield_from(source: Source) -> Source:
    """Replace each `yield from` by a loop, which does the same if nothing is sent to the generator."""

    def block(statements: list[ast.stmt]) -> list[ast.stmt]:
        return [each for node in statements for each in statement(node)]

    def statement(node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.YieldFrom):
            target = ast.Name("_fusile_yielded", ast.Store())
            return _loop(target, node.value.value, _written("yield _fusile_yielded", node), node)
        return [with_blocks(node, block) if inner_blocks(node) else node]

    if not any(isinstance(node, ast.YieldFrom) for node in ast.walk(source.node)):
        return source
    function = copy.copy(source.node)
    assert isinstance(function, ast.FunctionDef)
    function.body = block(function.body)
    return Source(function, source.filename, source.text)
