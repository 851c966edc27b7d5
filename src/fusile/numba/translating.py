"""Rewrites a function so that Python's meaning of it is Numba's meaning of the original.

    a[i] += x * y        a[i] = stored(a, update(a[i], "add", operate(x, "multiply", y)))

The compiler and the interpreter then agree, so Python can still take over anywhere. As in Numba, globals and
the variables of enclosing functions are read once.
"""

import ast
import builtins
import collections
import copy
import itertools
import math
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fusile.frontends.python.source import outer_values
from fusile.library.numba import numbers
from fusile.library.numba.calls import Generic
from fusile.library.numba.helpers import PREFIX
from fusile.numba import generating, markers, substitutes, texts
from fusile.operations import UFUNC_NAMES

_NAMES = {op: name for op, name in UFUNC_NAMES.items() if op is not ast.MatMult}  # which is as in NumPy
_ACCUMULATING = {ast.Add: "add", ast.Sub: "add", ast.Mult: "multiply", ast.Div: "multiply"}
_EXTREMES = {"min": "minimum", "max": "maximum"}
_LITERAL_PARTS = ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop
_DEEPEST_NESTING = 16  # of operators, which Python's parser limits
UNKNOWN: Any = object()

METHODS: set[str] = set()  # the names of the methods of every class that `jitclass` has made


class Settings(NamedTuple):
    parallel: bool = False
    divides_quietly: bool = False  # by zero, as NumPy does
    regroups: bool = False  # sums and products of floats
    declared: Mapping[str, type] = {}  # NumPy's classes, by variable
    adopted: Callable[[Any], Any] = markers.literally  # what stands for a global; by default, itself
    frozen: Mapping[str, Any] = {}  # globals as they were when Numba would have compiled the function


def is_data(thing: Any) -> bool:
    """Whether Numba would build a global with this value into its code, as a constant."""
    return type(thing) in (str, tuple, np.ndarray) or numbers.dtype_of(thing) is not None


def definition_of(function: types.FunctionType) -> ast.FunctionDef:
    """A copy of the function's syntax tree, without decorators or defaults. Raises `NoSource`."""
    source = texts.source(function)
    parameters = generating.header(generating.parameters_of(function))
    (definition,) = ast.parse(f"def {generating.name_of(function)}({parameters}): pass").body
    assert isinstance(definition, ast.FunctionDef)
    definition.body, definition.lineno = copy.deepcopy(source.body), source.node.lineno
    return definition


def translated(
    function: types.FunctionType, settings: Settings, definition: ast.FunctionDef | None = None
) -> types.FunctionType:
    definition = definition or definition_of(function)
    translator = _Translator(function, definition, settings)
    text = generating.on_own_lines(translator.visit(definition))
    return generating.with_defaults_of(function, generating.function_from(text, function, translator.globals))


def _helper(name: str, *arguments: ast.expr | str) -> ast.Call:
    given = [ast.Constant(each) if isinstance(each, str) else each for each in arguments]
    return ast.Call(ast.Name(PREFIX + name), given, [])


def _read(target: ast.expr) -> ast.expr:
    return _helper("field", target.value, target.attr) if isinstance(target, ast.Attribute) else target


def _paired(target: ast.expr, value: ast.expr) -> Iterable[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return zip(target.elts, value.elts)
    return [(target, value)]


def _has_call(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node))


def _is_literal(node: ast.expr) -> bool:
    """Whether it is arithmetic on literals alone, which Python computes exactly before Numba sees it."""
    return all(isinstance(each, _LITERAL_PARTS) for each in ast.walk(node))


def _bound_names(definition: ast.FunctionDef) -> set[str]:
    """The names that the function binds, or any function inside it."""
    found = set()
    for node in ast.walk(definition):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                found.add(name)
            case ast.FunctionDef(name) if node is not definition:
                found.add(name)
    return found


class _Translator(ast.NodeTransformer):
    def __init__(self, function: types.FunctionType, definition: ast.FunctionDef, settings: Settings) -> None:
        self.settings, self.bound, self.serials = settings, _bound_names(definition), itertools.count()
        outer = outer_values(function) | {**settings.frozen}
        names = {each.id for each in ast.walk(definition) if isinstance(each, ast.Name)}
        self.globals: dict[str, Any] = {name: settings.adopted(outer[name]) for name in names & outer.keys()}
        cells = function.__code__.co_freevars
        self.visible = vars(builtins) | self.globals
        self.constants = {name for name, each in self.globals.items() if type(each) in (int, bool)} - {*cells}
        self.callees = {each.func for each in ast.walk(definition) if isinstance(each, ast.Call)}
        self.containers = self._typed_containers(definition)
        self.is_serial = not settings.parallel or any(
            self._meaning(each) is markers.get_thread_id for each in ast.walk(definition)
        )

    def _meaning(self, node: ast.AST) -> Any:
        """The object that a global, or an attribute of a module or a class, stands for."""
        match node:
            case ast.Name(name, ast.Load()) if name not in self.bound:
                return self.visible.get(name, UNKNOWN)
            case ast.Attribute(owner, name, ast.Load()):
                if isinstance(outer := self._meaning(owner), types.ModuleType | type):
                    return self.settings.adopted(getattr(outer, name, UNKNOWN))
        return UNKNOWN

    def _typed_containers(self, definition: ast.FunctionDef) -> dict[str, Any]:
        """The variables that only ever hold one new list or dict of numbers, with the class of those."""
        stores = collections.Counter(
            each.arg if isinstance(each, ast.arg) else each.id
            for each in ast.walk(definition)
            if isinstance(each, ast.arg) or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        )
        found = {}
        assignments = (each for each in ast.walk(definition) if isinstance(each, ast.Assign))
        for pair in (pair for each in assignments for pair in _paired(each.targets[0], each.value)):
            match pair:
                case (ast.Name(name), ast.Call(callee, args, keywords)) if stores[name] == 1:
                    named = {each.arg: self._meaning(each.value) for each in keywords if each.arg}
                    found[name] = substitutes.item_class(
                        self._meaning(callee), [*map(self._meaning, args)], named
                    )
        return {name: kind for name, kind in found.items() if kind is not None}

    def _as_item(self, container: ast.expr, value: ast.expr) -> ast.expr:
        kind = self.containers.get(getattr(container, "id", ""))
        return value if kind is None else _helper("cast", self._named(kind), value)

    def _named(self, thing: Any) -> ast.Name:
        """A name by which the new function can refer to this object, as a global."""
        known = (name for name, each in self.globals.items() if each is thing and name.startswith(PREFIX))
        name = next(known, None) or f"{PREFIX}{next(self.serials)}"
        self.globals[name] = thing
        return ast.Name(name)

    # Expressions

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        if (found := self._meaning(node)) is UNKNOWN:
            self.generic_visit(node)
            is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
            return _read(node) if is_read and node not in self.callees else node
        if isinstance(node, ast.Name) and node.id in self.constants:
            return ast.parse(repr(found), mode="eval").body
        if (method := substitutes.random_method(found)) is not None:
            return ast.Attribute(self._named(method[0]), method[1])
        if (other := substitutes.as_value(found)) is not found or isinstance(found, Generic):
            return self._named(other)
        owner = self._meaning(node.value) if isinstance(node, ast.Attribute) else None
        is_setting = isinstance(owner, types.ModuleType) and owner not in (np, math) and is_data(found)
        return self._named(found) if is_setting else node

    visit_Attribute = visit_Name

    def _operation(self, op: ast.AST) -> str:
        name = _NAMES[type(op)]
        if name in numbers.DIVISIONS:
            return name + numbers.QUIETLY * self.settings.divides_quietly
        return name + numbers.LOOSELY * (self.settings.regroups and name in ("add", "subtract", "multiply"))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """A call may change an array, so what stands left of it is computed first."""
        chain: list[ast.BinOp] = []
        first: ast.expr = node
        while isinstance(first, ast.BinOp) and type(first.op) in _NAMES and not _is_literal(first):
            chain.append(first)
            first = first.left
        if not chain:
            return node if _is_literal(node) else self.generic_visit(node)
        links: list[ast.expr | str] = [self.visit(first)]
        for link in reversed(chain):
            if len(links) > 1 and _has_call(link.right) and len(chain) < _DEEPEST_NESTING:
                links = [_helper("operate", *links)]
            links += [self._operation(link.op), self.visit(link.right)]
        return _helper("operate", *links)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not) or _is_literal(node):
            return self.generic_visit(node)
        return _helper("unary", self._operation(node.op), self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_repeatable = not any(map(_has_call, node.comparators[:-1]))
        self.generic_visit(node)
        if not is_repeatable:
            return node
        tests: list[ast.expr] = []
        for op, (left, right) in zip(node.ops, itertools.pairwise([node.left, *node.comparators])):
            is_exact = any(type(getattr(each, "value", None)) in (int, str) for each in (left, right))
            name = None if is_exact else _NAMES.get(type(op))
            tests.append(_helper("compare", left, name, right) if name else ast.Compare(left, [op], [right]))
        return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = self._meaning(node.func)
        if (literal := substitutes.as_literal(callee)) is not None:
            return ast.parse(literal, mode="eval").body
        is_method = isinstance(node.func, ast.Attribute) and callee is UNKNOWN
        is_unknown = node.func.attr in METHODS if isinstance(node.func, ast.Attribute) else True
        if callee is float and all(isinstance(each, ast.Constant) for each in node.args):
            return node
        if callee is isinstance and len(node.args) == 2:
            return ast.Call(node.func, [self.visit(node.args[0]), self._classes(node.args[1])], [])
        self.generic_visit(node)
        is_plain = not (node.keywords or any(isinstance(each, ast.Starred) for each in node.args))
        if is_plain and substitutes.as_value(callee) is range:  # which takes floats too
            node.args = [_helper("whole", self._named(np.trunc), each) for each in node.args]
        if is_plain and isinstance(node.func, ast.Attribute) and node.func.attr == "append":
            node.args = [self._as_item(node.func.value, each) for each in node.args]
        if is_method and isinstance(node.func, ast.Attribute) and node.func.attr in ("view", "item"):
            node.func.value = _helper("as_numpys", node.func.value)
        if is_plain and (found := substitutes.as_call(callee, len(node.args))) is not None:
            return _helper(found[0], *map(self._named, found[1:]), *node.args)
        if isinstance(substitutes.as_value(callee), Generic) or (
            is_unknown and (is_method or callee is UNKNOWN)
        ):
            return ast.Call(ast.Name(f"{PREFIX}call"), [node.func, *node.args], node.keywords)
        return node

    def _classes(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple):
            return ast.Tuple([*map(self._classes, node.elts)])
        pair = substitutes.as_class(self._meaning(node))
        return self.visit(node) if pair is None else ast.Tuple([*map(self._named, pair)])

    # Statements

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        is_text = isinstance(node.value, ast.Constant)  # a docstring would take several lines
        return ast.copy_location(ast.Pass(), node) if is_text else self.generic_visit(node)

    def _assignment(self, target: ast.expr, value: ast.expr, where: ast.stmt) -> ast.stmt:
        if isinstance(target, ast.Attribute):
            return ast.copy_location(ast.Expr(_helper("set_field", target.value, target.attr, value)), where)
        if (kind := self.settings.declared.get(getattr(target, "id", ""))) is not None:
            value = _helper("cast", self._named(kind), value)
        elif isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
            value = _helper("stored", target.value, self._as_item(target.value, value))
        elif isinstance(target, ast.Subscript):
            value = _helper("stored", target.value, value)
        return ast.copy_location(ast.Assign([target], value), where)

    def _held(self, node: ast.expr, before: list[ast.stmt], where: ast.stmt) -> ast.expr:
        """The translated expression; or, if it has a call, a variable that `before` assigns it to once."""
        if isinstance(node, ast.Slice | ast.Tuple):
            for field, part in ast.iter_fields(node):
                if isinstance(part, list):
                    setattr(node, field, [self._held(each, before, where) for each in part])
                elif isinstance(part, ast.expr):
                    setattr(node, field, self._held(part, before, where))
            return node
        is_repeatable, value = not _has_call(node), self.visit(node)
        if is_repeatable:
            return value  # type: ignore[no-any-return]
        name = ast.Name(f"{PREFIX}held{next(self.serials)}")
        before.append(ast.copy_location(ast.Assign([name], value), where))
        return name

    def visit_Assign(self, node: ast.Assign) -> Any:
        (target, *others) = node.targets
        if not others and not isinstance(target, ast.Tuple | ast.List) and not _has_call(target):
            self.generic_visit(node)
            return self._assignment(node.targets[0], node.value, node)
        later: list[ast.stmt] = []
        node.targets = [self._deferred(each, later, node) for each in node.targets]
        node.value = self.visit(node.value)
        return [node, *later]

    def _deferred(self, target: ast.expr, later: list[ast.stmt], where: ast.stmt) -> ast.expr:
        """A target of new variables, which the `later` statements assign to the given one, in order."""
        if isinstance(target, ast.Tuple | ast.List):
            return ast.Tuple([self._deferred(each, later, where) for each in target.elts])
        if isinstance(target, ast.Starred):
            return ast.Starred(self._deferred(target.value, later, where))
        if isinstance(target, ast.Name) and not later and target.id not in self.settings.declared:
            return target
        name = ast.Name(f"{PREFIX}held{next(self.serials)}")
        self._hold_parts(target, later, where)
        later.append(self._assignment(target, name, where))
        return name

    def _hold_parts(self, target: ast.expr, before: list[ast.stmt], where: ast.stmt) -> None:
        if isinstance(target, ast.Subscript | ast.Attribute):
            target.value = self._held(target.value, before, where)
        if isinstance(target, ast.Subscript):
            target.slice = self._held(target.slice, before, where)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))  # type: ignore[no-any-return]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if type(node.op) not in _NAMES:
            return self.generic_visit(node)
        target, before = node.target, list[ast.stmt]()
        self._hold_parts(target, before, node)
        value = _helper("update", _read(target), self._operation(node.op), self.visit(node.value))
        return [*before, self._assignment(target, value, node)]

    def visit_With(self, node: ast.With) -> ast.AST:
        """Under `objmode`, Python's meaning holds."""
        manager = node.items[0].context_expr
        if self._meaning(getattr(manager, "func", manager)) is markers.objmode:
            return ast.copy_location(ast.If(ast.Constant(True), node.body, []), node)
        return self.generic_visit(node)

    def _declarations(self, targets: ast.AST, where: ast.stmt) -> list[ast.stmt]:
        """Casts for those parameters, or variables of a loop, that `locals` gives a type."""
        names = (getattr(each, "id", getattr(each, "arg", "")) for each in ast.walk(targets))
        declared = [name for name in names if name in self.settings.declared]
        return [self._assignment(ast.Name(name), ast.Name(name), where) for name in declared]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        node.body[:0] = self._declarations(node.args, node.body[0])
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        is_promised = isinstance(node.iter, ast.Call) and self._meaning(node.iter.func) is markers.prange
        reductions = _reductions(node)
        self.generic_visit(node)
        node.body[:0] = self._declarations(node.target, node.body[0])
        if is_promised and not self.is_serial:
            node.iter = _helper("independent", node.iter, *itertools.chain(*reductions.items()))
        return node


def _reductions(loop: ast.For) -> dict[str, str]:
    """The variables that the loop only accumulates in, each with the ufunc that joins partial results."""
    ways: dict[str, set[str]] = {}
    accounted: set[ast.AST] = set()
    for node in ast.walk(loop):
        match node:
            case ast.AugAssign(ast.Name(name) as target, op) if type(op) in _ACCUMULATING:
                way, uses = _ACCUMULATING[type(op)], [target]
            case ast.Assign([ast.Name(name) as target], ast.BinOp(ast.Name(first) as use, op)) if (
                first == name and type(op) in _ACCUMULATING
            ):
                way, uses = _ACCUMULATING[type(op)], [target, use]
            case ast.Assign([ast.Name(name) as target], ast.Call(ast.Name(callee), given)) if (
                callee in _EXTREMES
            ):
                way = _EXTREMES[callee]
                uses = [each for each in given if isinstance(each, ast.Name) and each.id == name]
                uses += [target] * bool(uses)
            case _:
                continue
        ways.setdefault(name, set()).add(way)
        accounted.update(uses)
    used = {each.id for each in ast.walk(loop) if isinstance(each, ast.Name) and each not in accounted}
    return {name: min(way) for name, way in sorted(ways.items()) if len(way) == 1 and name not in used}
