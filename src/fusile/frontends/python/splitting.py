"""Splits statements into temporaries, so that a region can end or start in the middle of one.

    out.append(np.sum(x * x) + rng.normal())

becomes, in the order in which Python evaluates it:

    t0 = out.append; t1 = np.sum; t2 = x * x; t3 = t1(t2); t4 = rng.normal(); t5 = t3 + t4; t0(t5)
"""

import ast
import copy
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fusile.frontends.python.liveness import TEMPORARY, inner_blocks
from fusile.frontends.python.sites import RESULT
from fusile.frontends.python.source import Source

Node = TypeVar("Node", bound=ast.AST)

_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare)
_CALLS = (ast.Call, ast.ListComp, ast.SetComp, ast.DictComp)
_LIST_TAKERS = ("array", "asarray", "stack", "sum", "min", "max")  # only with its list can a long one compile
_ITERATORS = ("enumerate", "zip", "reversed", "map")
_STARTS_A_REGION = (
    ast.Assign,
    ast.AnnAssign,
    ast.AugAssign,
    ast.Expr,
    ast.Return,
    ast.If,
    ast.For,
    ast.While,
    ast.Try,
)
_WORK = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)


class Group(NamedTuple):
    """One of the user's statements, and the statements that do the same."""

    original: ast.stmt
    pieces: list[ast.stmt]
    temporaries: list[str]


class Split:
    def __init__(self, whole: Source) -> None:
        self.groups: dict[int, list[Group]] = {}  # by the id of a block of `source`
        self.used_up: dict[ast.stmt, list[str]] = {}  # the temporaries of each group, by its last piece
        self._steady = whole.locals - whole.rebound_elsewhere
        body = self._block(whole.body)
        node = ast.copy_location(ast.FunctionDef(whole.name, whole.node.args, body, []), whole.node)
        self.source = Source(node, whole.filename, whole.text)
        self.cells = tuple(sorted({*self.source.locals, RESULT}))  # the order of a closure

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        groups = list(map(self._group, block))
        pieces = [piece for group in groups for piece in group.pieces]
        self.groups[id(pieces)] = groups
        return pieces

    def _group(self, original: ast.stmt) -> Group:
        node = with_blocks(_one_item_each(_test_in_body(original)), self._block)
        splitter = _Splitter(self._steady)
        last = splitter.statement(node)
        self.used_up[last] = splitter.temporaries
        return Group(original, [*splitter.pieces, last], splitter.temporaries)


def with_blocks(node: Node, rewrite: Callable[[list[ast.stmt]], list[ast.stmt]]) -> Node:
    """A shallow copy of a statement, with each block directly inside it rewritten."""
    blocks = {id(block) for block in inner_blocks(node)}
    result = copy.copy(node)
    for name, value in ast.iter_fields(node):
        if name in ("handlers", "cases"):
            setattr(result, name, [with_blocks(part, rewrite) for part in value])
        elif id(value) in blocks:
            setattr(result, name, rewrite(value))
    return result


def _test_in_body(node: ast.stmt) -> ast.stmt:
    """Only statements can be compiled, so a test that calls something moves into its loop."""
    if not isinstance(node, ast.While) or node.orelse or not _holds(node.test, _CALLS):
        return node
    leave = ast.copy_location(ast.If(node.test, [ast.Pass()], [ast.Break()]), node)
    loop = ast.While(ast.Constant(True), [leave, *node.body], [])
    return ast.fix_missing_locations(ast.copy_location(loop, node))


def _one_item_each(node: ast.stmt) -> ast.stmt:
    if not isinstance(node, ast.With) or len(node.items) == 1:
        return node
    inner = ast.copy_location(ast.With(node.items[1:], node.body), node)
    return ast.copy_location(ast.With(node.items[:1], [inner]), node)


def _holds(node: ast.AST, kinds: tuple[type, ...]) -> bool:
    return any(isinstance(each, kinds) and not _is_literal(each) for each in ast.walk(node))


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _is_pinned(node: ast.expr) -> bool:
    """Whether it means something else, or no longer compiles, when it is kept in a variable."""
    match node:
        case ast.Starred() | ast.Slice() | ast.GeneratorExp() | ast.Lambda():
            return True
        case ast.Call(ast.Name(name)):
            return name in _ITERATORS
        case ast.Tuple(items):
            return any(isinstance(item, ast.Slice) for item in items)
    return False


def _operands(node: ast.expr) -> list[ast.expr]:
    """The first of the parts that are always evaluated, in that order, before the node does anything."""
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right, *_]) | ast.Subscript(left, right):
            return [left, right]
        case ast.UnaryOp(_, only) | ast.Attribute(only) | ast.FormattedValue(only) | ast.Yield(only) if only:
            return [only]
        case ast.Tuple(items) | ast.List(items) | ast.JoinedStr(items):
            return items
        case ast.Call(function, arguments, keywords):
            named = itertools.takewhile(lambda keyword: keyword.arg, keywords)
            return [function, *arguments, *(keyword.value for keyword in named)]
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return values
    return []


def _deserves_statement(node: ast.expr, parent: ast.expr) -> bool:
    """Whether Python may have to run one of the two, while the other compiles."""
    if isinstance(node, ast.FormattedValue) or (isinstance(parent, ast.Call) and node is parent.func):
        return False
    if isinstance(parent, _OPERATORS):
        return not isinstance(node, (*_OPERATORS, ast.Name, ast.Constant))
    is_key = isinstance(parent, ast.Subscript) and node is parent.slice
    return _holds(node, _CALLS if is_key else _CALLS + _OPERATORS)


def _replaced(node: Node, changes: dict[ast.expr, ast.expr]) -> Node:
    def part(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(part, value))
        return _replaced(value, changes) if isinstance(value, ast.keyword) else changes.get(value, value)

    result = copy.copy(node)
    for name, value in ast.iter_fields(node):
        setattr(result, name, part(value))
    return result


class _Splitter:
    def __init__(self, steady: frozenset[str]) -> None:
        self.steady = steady  # the variables that evaluating an expression cannot change
        self.pieces: list[ast.stmt] = []
        self.temporaries: list[str] = []

    def statement(self, node: ast.stmt) -> ast.stmt:
        """What is left to do after `pieces`. The node is ours to change."""
        match node:
            case ast.If(test) if not _holds(test, (ast.NamedExpr, ast.BoolOp)) and _holds(test, _CALLS):
                node.test = self._hoist(self._flatten(test))
            case _ if inner_blocks(node) or _holds(node, (ast.NamedExpr,)):
                pass
            case ast.Expr(value) | ast.Return(value) | ast.Assign([ast.Name()], value) if value:
                node.value = self._flatten(value)
            case ast.AnnAssign(ast.Name(), _, value) if value:
                node.value = self._flatten(value)
            case ast.Assign(_, value) if _holds(value, _CALLS + _OPERATORS) and not _is_pinned(value):
                node.value = self._hoist(self._flatten(value))
            case ast.AugAssign(_, _, value) if _holds(value, _CALLS + _OPERATORS) and not _is_pinned(value):
                return self._update(node)
        return node

    def _update(self, node: ast.AugAssign) -> ast.stmt:
        """Python reads the target before it evaluates the right side."""
        target = node.target
        if self._is_steady(target):
            node.value = self._hoist(self._flatten(node.value))
            return node
        if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Name | ast.Constant):
            return node
        target = _replaced(target, {each: self._hoist(each) for each in _operands(target)})
        read = copy.copy(target)
        read.ctx = ast.Load()
        old = self._hoist(read)
        assert isinstance(old, ast.Name)
        updated = ast.copy_location(ast.Name(old.id, ast.Store()), old)
        value = self._hoist(self._flatten(node.value))
        self.pieces.append(ast.copy_location(ast.AugAssign(updated, node.op, value), node))
        return ast.copy_location(ast.Assign([target], old), node)

    def _is_steady(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self.steady or node.id in self.temporaries
        return _is_literal(node)

    def _hoist(self, node: ast.expr) -> ast.expr:
        if self._is_steady(node):
            return node
        if isinstance(node, ast.FormattedValue):
            text = self._hoist(ast.copy_location(ast.JoinedStr([node]), node))
            return ast.copy_location(ast.FormattedValue(text, -1, None), node)
        self.temporaries.append(name := f"{TEMPORARY}{len(self.temporaries)}")
        target = ast.copy_location(ast.Name(name, ast.Store()), node)
        self.pieces.append(ast.copy_location(ast.Assign([target], node), node))
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def _flatten(self, node: ast.expr) -> ast.expr:
        """Whatever is evaluated before a part that gets a statement must get one too."""
        movable = _movable(node)
        count = max((n + 1 for n, each in enumerate(movable) if _gives_statement(each, node)), default=0)
        changes = {}
        for number, operand in enumerate(movable[:count], 1):
            flat = self._flatten(operand)
            changes[operand] = (
                self._hoist(flat) if number < count or _deserves_statement(operand, node) else flat
            )
        result = _replaced(node, changes)
        if isinstance(node, ast.Call):
            vars(result)["written_callee"] = node.func
        return result


def _movable(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), [ast.ListComp()], []) if name in _LIST_TAKERS:
            return []
    return list(itertools.takewhile(lambda each: not _is_pinned(each), _operands(node)))


def _gives_statement(node: ast.expr, parent: ast.expr) -> bool:
    return _deserves_statement(node, parent) or any(_gives_statement(each, node) for each in _movable(node))


def callee_text(call: ast.Call) -> str:
    """The function as the user wrote it."""
    return ast.unparse(getattr(call, "written_callee", call.func))


def callee_name(call: ast.Call) -> str:
    """The last name in the callee as the user wrote it, such as "sum" for `np.sum`, or else empty."""
    callee = getattr(call, "written_callee", call.func)
    return str(getattr(callee, "attr", None) or getattr(callee, "id", ""))


def may_start_region(node: ast.stmt) -> bool:
    return isinstance(node, _STARTS_A_REGION) and any(isinstance(each, _WORK) for each in ast.walk(node))
