"""Which local variables each statement assigns, and which are still needed after it."""

import ast
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

Names: TypeAlias = frozenset[str]

TEMPORARY = "_fusile_t"  # begins the names that hold part of one statement
YIELDS = "yield"
OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NOTHING: Names = frozenset()


_assigned: weakref.WeakKeyDictionary[ast.AST, Names] = weakref.WeakKeyDictionary()


def assigned(node: ast.AST) -> Names:
    """Every name that the node may bind or delete in its own function."""
    if (names := _assigned.get(node)) is None:
        names = _assigned[node] = frozenset(_bindings(node))
    return names


def _bindings(root: ast.AST) -> Iterator[str]:
    pending = [root]
    while pending:
        match node := pending.pop():
            case ast.Name(name, context):
                if not isinstance(context, ast.Load):
                    yield name
            case ast.alias(name, new_name):
                yield new_name or name.partition(".")[0]
            case ast.comprehension(_, items, tests):
                pending += [items, *tests]
            case _:
                if isinstance(own := getattr(node, "name", None) or getattr(node, "rest", None), str):
                    yield own
                if not isinstance(node, OWN_SCOPE):
                    pending += ast.iter_child_nodes(node)


def changes(node: ast.stmt) -> Names:
    """`assigned`, and `YIELDS` if a loop of another frame may run meanwhile."""
    return assigned(node) | {YIELDS} if _yields(node) else assigned(node)


def _yields(node: ast.stmt) -> bool:
    is_yield = isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield)
    return is_yield or any(_yields(each) for block in inner_blocks(node) for each in block)


def used(node: ast.AST) -> Names:
    names = set()
    for child in ast.walk(node):
        match child:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
    return frozenset(names)


def _overwritten(target: ast.expr) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return _NOTHING.union(*map(_overwritten, target.elts))
    return frozenset([target.id]) if isinstance(target, ast.Name) else _NOTHING


def _captured(body: list[ast.stmt]) -> Names:
    """What inner functions may read at any later time."""
    names: set[str] = set()
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, (*OWN_SCOPE, ast.GeneratorExp)):
            own = {
                arg.arg
                for arg in ast.iter_child_nodes(getattr(node, "args", node))
                if isinstance(arg, ast.arg)
            }
            defaults = used(node.args) if isinstance(node, ast.FunctionDef | ast.Lambda) else _NOTHING
            names |= used(node) - own | defaults
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return frozenset(names)


def rebound_elsewhere(nodes: list[ast.AST]) -> Names:
    """What inner functions and generator expressions may assign."""
    declared = (node.names for node in nodes if isinstance(node, ast.Nonlocal))
    return _NOTHING.union(
        *declared, *(assigned(node) for node in nodes if isinstance(node, ast.GeneratorExp))
    )


def _used_across_statements(nodes: Iterable[ast.AST]) -> Names:
    return frozenset(name for node in nodes for name in used(node) if not name.startswith(TEMPORARY))


class _Loop(NamedTuple):
    on_break: Names
    on_continue: Names


class Liveness:
    def __init__(self, body: list[ast.stmt], receiver: Iterable[str]) -> None:
        """`receiver` is the first parameter, if there is one. `super()` reads it without naming it."""
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.on_error: dict[ast.stmt, Names] = {}  # what handlers and closures may read if it raises
        self.at_head: dict[ast.stmt, Names] = {}  # before each trip of a loop
        self._exposed: dict[ast.stmt, Names] = {}
        self._everything = _used_across_statements(body)
        self.captured = self._always = _captured(body).union(receiver if "super" in self._everything else ())
        self._block(body, _NOTHING, _Loop(_NOTHING, _NOTHING))

    def on_return(self, handled: bool) -> Names:
        """What may be read after a `return`; `handled` says that a `finally` or a `with` may follow it."""
        return self._everything if handled else self._always

    def _block(self, body: list[ast.stmt], live: Names, loop: _Loop) -> Names:
        for statement in reversed(body):
            self.after[statement] = live | self._always
            live = self._before(statement, live, loop)
            self.before[statement], self.on_error[statement] = live | self._always, self._always
        return live

    def _before(self, node: ast.stmt, live: Names, loop: _Loop) -> Names:
        match node:
            case ast.Assign(targets):
                return live.difference(*map(_overwritten, targets)) | used(node)
            case ast.Return() | ast.Raise():
                return used(node)
            case ast.Break():
                return loop.on_break
            case ast.Continue():
                return loop.on_continue
            case ast.If(test, body, orelse):
                return used(test) | self._block(body, live, loop) | self._block(orelse, live, loop)
            case ast.For() | ast.While():
                if node not in self._exposed:
                    self._exposed[node] = self._trip(node, _Loop(_NOTHING, _NOTHING))
                head = self._exposed[node] | self._block(node.orelse, live, loop) | live
                self._trip(node, _Loop(live, head))
                self.at_head[node] = head | self._always
                return head | used(node.iter) if isinstance(node, ast.For) else head
        if blocks := inner_blocks(node):  # an exception may lead to any later part, or past them all
            later = [
                *getattr(node, "handlers", []),
                *getattr(node, "orelse", []),
                *getattr(node, "finalbody", []),
            ]
            live |= loop.on_break | loop.on_continue | _used_across_statements(later)
            outer, self._always = self._always, self._always | live
            for block in blocks:
                self._block(block, live, loop)
            self._always = outer
            return live | _used_across_statements([node])
        return live | used(node)

    def _trip(self, node: ast.For | ast.While, loop: _Loop) -> Names:
        live = self._block(node.body, loop.on_continue, loop)
        if isinstance(node, ast.For):
            return live - _overwritten(node.target) | used(node.target)
        return live | used(node.test)


def inner_blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The statement lists directly inside a compound statement of the same function."""
    if isinstance(node, OWN_SCOPE):
        return []
    parts = [node, *getattr(node, "handlers", []), *getattr(node, "cases", [])]
    return [
        block
        for part in parts
        for key in ("body", "orelse", "finalbody")
        if (block := getattr(part, key, None))
    ]
