"""Makes syntax trees from text, and functions' code from syntax trees."""

import ast
import types
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

from fusile.frontends.python.source import FUTURE_FLAGS
from fusile.runtime.matching import code_fingerprint

_OUTER, _INNER = "_fusile_outer", "_fusile_inner"
# Guards know a function by its code object, so a lambda keeps one however often it is rewritten.
_INNER_CODE = weakref.WeakValueDictionary[str, types.CodeType]()


def statements(text: str, where: ast.AST, **holes: list[ast.stmt] | ast.expr) -> list[ast.stmt]:
    """The text's statements, on the line of `where`. A name in capitals stands for a node or a block."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return holes.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            filling = holes.get(getattr(node.value, "id", ""))
            return filling if isinstance(filling, list) else self.generic_visit(node)

    template = ast.parse(text)
    for node in ast.walk(template):
        if hasattr(node, "lineno"):
            ast.copy_location(node, where)
    filled: list[ast.stmt] = Filler().visit(template).body
    return filled


def code_like(
    original: types.CodeType, parameters: ast.arguments, body: list[ast.stmt], free: Sequence[str]
) -> types.CodeType:
    """Code with the name and file of `original`, whose free variables are exactly `free`."""
    where = ast.Pass(
        lineno=original.co_firstlineno, col_offset=0, end_lineno=original.co_firstlineno, end_col_offset=0
    )
    (inner,) = statements(f"def {_INNER}():\n BODY\n return\n [{', '.join(free)}]", where, BODY=body)
    assert isinstance(inner, ast.FunctionDef)

    def bare(parameter: ast.arg | None) -> Any:
        return parameter and ast.copy_location(ast.arg(parameter.arg), parameter)

    inner.args = ast.arguments(
        posonlyargs=list(map(bare, parameters.posonlyargs)),
        args=list(map(bare, parameters.args)),
        vararg=bare(parameters.vararg),
        kwonlyargs=list(map(bare, parameters.kwonlyargs)),
        kw_defaults=[None] * len(parameters.kwonlyargs),
        kwarg=bare(parameters.kwarg),
        defaults=[],
    )
    module = ast.Module(statements(f"def {_OUTER}({', '.join(free)}):\n BODY", where, BODY=[inner]), [])
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # the user has seen them
        code = compile(
            module, original.co_filename, "exec", original.co_flags & FUTURE_FLAGS, dont_inherit=True
        )
    for name in (_OUTER, _INNER):
        code = next(each for each in code.co_consts if getattr(each, "co_name", None) == name)
    return _requalified(code, code.co_qualname, original.co_qualname).replace(co_name=original.co_name)


def _requalified(code: types.CodeType, old: str, new: str) -> types.CodeType:
    def constant(each: Any) -> Any:
        if isinstance(each, types.CodeType):
            inner = _requalified(each, old, new)
            return _INNER_CODE.setdefault(code_fingerprint(inner), inner)
        return each.replace(old, new) if type(each) is str else each  # a class sets its own name

    return code.replace(
        co_qualname=code.co_qualname.replace(old, new), co_consts=tuple(map(constant, code.co_consts))
    )


def expression(text: str, where: ast.AST, **holes: ast.expr) -> ast.expr:
    (statement,) = statements(text, where, **holes)
    assert isinstance(statement, ast.Expr)
    return statement.value


class Signal(ast.Return):
    """In a fragment, a `return` of a signal to the driver. A plain `ast.Return` there is the user's own."""

    @classmethod
    def of(cls, text: object, where: ast.AST, **holes: ast.expr) -> "Signal":
        return ast.copy_location(cls(expression(str(text), where, **holes)), where)
