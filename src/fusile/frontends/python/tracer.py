"""Runs a function's statements on values that stand for run-time data, building the program as it goes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NoReturn

from fusile.dialects.array import UNREACHABLE
from fusile.dialects.poly import Poly
from fusile.frontends.python import attributes, calls, iteration, limits, operators, subscripts
from fusile.frontends.python.expressions import UFUNC_NAMES, condition, define, evaluate, get_item
from fusile.frontends.python.flow import Flow, Target
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.liveness import assigned
from fusile.frontends.python.objects import Frame, Iteration, ListValue, Opaque, items_of
from fusile.frontends.python.source import Source
from fusile.frontends.shared.builder import FALSE, Builder, Place
from fusile.frontends.shared.values import PathEnds, Raises, Union, Unsupported, Value, narrowed
from fusile.runtime.finish import UNBOUND

_STATEMENTS = {
    ast.Try: "`try`",
    ast.With: "`with`",
    ast.Import: "`import`",
    ast.ImportFrom: "`import`",
    ast.Match: "`match`",
    ast.ClassDef: "`class`",
}


def _first_union(value: Value, deep: bool) -> tuple[Union, Callable[[Value], Value]] | None:
    """A union in the value, and a way to rebuild the value with something else in its place."""
    if isinstance(value, Union):
        return value, lambda each: each
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else items_of(value)
    for place, part in enumerate(parts or ()):
        if (deep or isinstance(part, Union)) and (found := _first_union(part, deep)):
            union, rebuild = found

            def around(each: Value, place: int = place, rebuild: Callable[[Value], Value] = rebuild) -> Value:
                assert parts is not None
                new = (*parts[:place], rebuild(each), *parts[place + 1 :])
                return (
                    slice(*new)
                    if isinstance(value, slice)
                    else ListValue(new)
                    if isinstance(value, ListValue)
                    else new
                )

            return union, around
    return None


def _has_too_many_items(values: Sequence[Value]) -> bool:
    found = list(values)
    for value in found:  # which grows meanwhile
        found += items_of(value) or ()
        if len(found) > limits.MOST_ITEMS:
            return True
    return False


class Tracer(Flow):
    def __init__(
        self, b: Builder, inputs: Inputs, frame: Frame, on_return: Callable[[Value], NoReturn]
    ) -> None:
        super().__init__(b, inputs, frame)
        self.callers: list[Frame] = []
        self.lines: set[tuple[str, int]] = set()
        self._on_return = on_return
        self._sources: set[Source] = set()
        self.allow_for(frame.source)

    def allow_for(self, source: Source) -> None:
        """The first visit to a function adds to the text that the trace is measured against."""
        if source not in self._sources:
            self._sources.add(source)
            self.visits_left += limits.VISITS_PER_NODE * source.size

    def call(self, function: Value, *arguments: Value, **keywords: Value) -> Value:
        return calls.call(self, function, arguments, keywords)

    def binary(self, name: str, left: Value, right: Value) -> Value:
        return operators.binary(self, name, left, right)

    def kept(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        """Values that may be used twice. An `Iteration` would start afresh, where Python's is used up."""
        if not self.frame.is_prelude and any(isinstance(value, Iteration) for value in values):
            raise Unsupported("an iterator is kept in a variable or passed on; loop over it directly")
        if _has_too_many_items(values):
            raise Unsupported("a long list is not compiled; use an array")
        return values

    def each_type(self, use: Callable[..., Value], *values: Value, deep: bool = True) -> Value:
        """`use(*values)`, built once for each combination of types that the values may have."""
        found = _first_union(values, deep)
        if found is None:
            return use(*values)
        union, rebuild = found
        return self.split(union, lambda each: self.each_type(use, *narrowed(rebuild(each), tuple), deep=deep))

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            source = self.frame.source
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                continue  # a docstring
            if not self.frame.is_prelude:
                self.b.place = Place(source.filename, source.name, statement.lineno)
                self.lines.add((source.filename, statement.lineno))
            try:
                self._statement(statement)
            except Unsupported as refusal:
                if refusal.place is None and not self.frame.is_prelude:
                    refusal.place = source.filename, statement.lineno
                raise

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                result = evaluate(self, value)
                if len(targets) > 1:
                    self.kept((result,))
                for target in targets:
                    if isinstance(target, ast.Attribute):
                        attributes.assign(self, evaluate(self, target.value), target.attr, result)
                    else:
                        self.assign(target, result)
            case ast.AnnAssign(target, _, value):
                if value is not None:
                    self.assign(target, evaluate(self, value))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(value):
                evaluate(self, value)
            case ast.Return(value):
                result = None if value is None else evaluate(self, value)
                if self.frame.on_return is None:
                    self._on_return(result)
                self.jump(self.frame.on_return, result)
            case ast.If(test, body, orelse):
                live = self.frame.source.liveness.after[node]
                self.choose(
                    condition(self, test),
                    lambda: self.run(body),
                    lambda: self.run(orelse),
                    assigned(node),
                    live,
                )
            case ast.For() | ast.While():
                self.scope(
                    lambda done: self._loop(node, done),
                    assigned(node),
                    self.frame.source.liveness.after[node],
                )
            case ast.Break() | ast.Continue():
                if not self.frame.loops:
                    raise Unsupported("it leaves a loop that Python runs")
                self.jump(self.frame.loops[-1][isinstance(node, ast.Continue)])
            case ast.FunctionDef(name, decorator_list=[]):
                self._bind_name(name, define(self, node))
            case ast.Raise(error):
                self._raise(error)
            case ast.Assert(test, message):
                if __debug__:
                    failure = ast.Call(ast.Constant(AssertionError), [message] if message else [], [])  # type: ignore[arg-type]
                    self.choose(condition(self, test), lambda: None, lambda: self._raise(failure))
            case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
                for target in targets:
                    if isinstance(evaluate(self, target), Opaque) and not self.callers:
                        raise Unsupported("it deletes an object, which may have a finaliser")
                    self.assign(target, UNBOUND)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                raise Unsupported(f"{_STATEMENTS.get(type(node), 'this kind of statement')} runs in Python")

    def _bind_name(self, name: str, value: Value) -> None:
        if not self.frame.owns(name):
            raise Unsupported(f"it assigns `{name}`, which is global or nonlocal")
        (self.frame.variables[name],) = self.kept((value,))

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self._bind_name(name, value)
            case ast.Subscript(owner, key):
                self._set_item(evaluate(self, owner), evaluate(self, key), value)
            case ast.Tuple(parts) | ast.List(parts):
                stars = [place for place, part in enumerate(parts) if isinstance(part, ast.Starred)]
                unpacked = self.each_type(
                    lambda each: iteration.unpack(self, each, None if stars else len(parts)),
                    value,
                    deep=False,
                )
                items = narrowed(unpacked, tuple)
                if stars:
                    first, end = stars[0], len(items) - (len(parts) - stars[0] - 1)
                    if end < first:
                        raise Raises
                    items = (*items[:first], ListValue(items[first:end]), *items[end:])
                for part, item in zip(parts, items):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)
            case _:
                raise Unsupported("it assigns an attribute")

    def _set_item(self, owner: Value, key: Value, value: Value) -> None:
        if self.inputs.holds(owner, key, value):  # `layers[0] += 1` stores what is there already
            return
        self.each_type(lambda *parts: subscripts.set_item(self, *parts), owner, key, value)

    def _update(self, node: ast.AugAssign) -> None:
        target, name = node.target, UFUNC_NAMES[type(node.op)]

        def updated(old: Value, operate: Callable[..., Value] = operators.in_place) -> Value:
            return self.each_type(lambda *pair: operate(self, name, *pair), old, evaluate(self, node.value))

        if isinstance(target, ast.Subscript):
            owner, key = evaluate(self, target.value), evaluate(self, target.slice)
            self._set_item(owner, key, updated(get_item(self, owner, key), operators.update_item))
        elif isinstance(target, ast.Name):
            self._bind_name(target.id, updated(evaluate(self, target)))
        else:
            owner = evaluate(self, target.value)
            old = self.each_type(lambda each: attributes.read(self, each, target.attr), owner)
            attributes.assign(self, owner, target.attr, updated(old))

    def _loop(self, node: ast.For | ast.While, done: Target) -> None:
        frame, changed = self.frame, assigned(node)
        live = frame.source.liveness.at_head[node]

        def trip(next_trip: Target, item: Value) -> None:
            if isinstance(node, ast.For):
                self.assign(node.target, item)
            frame.loops.append((done, next_trip))
            try:
                self.run(node.body)
            finally:
                frame.loops.pop()

        if isinstance(node, ast.While):

            def repeat(ended: Target) -> None:
                def body(_: Poly, next_trip: Target) -> None:
                    self.choose(condition(self, node.test), lambda: None, lambda: self.jump(ended))
                    trip(next_trip, None)

                self.loop(None, body, changed, live)
                self.b.leave(UNREACHABLE)

            self.scope(repeat, changed, live)
        else:
            self._for(iteration.iterate(self, evaluate(self, node.iter)), trip, changed, live)
        self.run(node.orelse)

    def _for(
        self,
        items: Iteration,
        trip: Callable[[Target, Value], None],
        changed: frozenset[str],
        live: frozenset[str],
    ) -> None:
        if not items.unrolled:
            self.loop(
                items.length, lambda position, next_trip: trip(next_trip, items.item(position)), changed, live
            )
            return
        count = self.b.facts.specialise(items.length)
        if count is None:
            raise Unsupported("a tuple is zipped with something whose length depends on the data")
        for position in range(count):
            self.scope(lambda next_trip: trip(next_trip, items.item(Poly.of(position))), changed, live)  # noqa: B023

    def _raise(self, node: ast.expr | None) -> NoReturn:
        """A built-in exception with a fixed message is raised natively; Python words any other."""
        called = node if isinstance(node, ast.Call) else ast.Call(node or ast.Constant(None), [], [])
        plain = all(
            isinstance(argument, ast.Constant) and type(argument.value) is str for argument in called.args
        )
        if (
            plain
            and len(called.args) <= 1
            and not called.keywords
            and isinstance(called.func, ast.Name | ast.Constant | ast.Attribute)
        ):
            kind = evaluate(self, called.func)
            if (
                isinstance(kind, type)
                and issubclass(kind, Exception)
                and kind.__module__ in ("builtins", "numpy.linalg")
            ):
                message = "".join(narrowed(evaluate(self, argument), str) for argument in called.args)
                self.b.require(FALSE, kind, message.replace("{", "{{").replace("}", "}}"))
                raise PathEnds
        raise Raises
