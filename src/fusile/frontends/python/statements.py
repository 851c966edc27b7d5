"""What each kind of statement does. Loops and handlers have files of their own."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from fusile.frontends.python import (
    attributes,
    exits,
    generators,
    handlers,
    iteration,
    loops,
    operators,
    outputs,
    subscripts,
    wide,
)
from fusile.frontends.python.expressions import condition, define, evaluate, get_item
from fusile.frontends.python.heap import variables
from fusile.frontends.python.heap.values import family_of, is_on_heap
from fusile.frontends.python.liveness import TEMPORARY, changes
from fusile.frontends.python.objects import ListValue
from fusile.frontends.python.sites import BROKE, CONTINUED, RETURNED
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import SERIALS, PathEnds, Raises, Union, Unsupported, Value, narrowed
from fusile.operations import UFUNC_NAMES
from fusile.runtime.finish import UNBOUND
from fusile.runtime.suspension import MADE

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_NAMES = {
    ast.TryStar: "`except*`",
    ast.Import: "`import`",
    ast.ImportFrom: "`import`",
    ast.Match: "`match`",
    ast.ClassDef: "`class`",
}


def run(t: Tracer, node: ast.stmt) -> None:
    t.path.append(node)
    try:
        _run(t, node)
    finally:
        t.path.pop()


def _run(t: Tracer, node: ast.stmt) -> None:
    match node:
        case ast.Assign(targets, value):
            result = evaluate(t, value)
            if len(targets) > 1:
                (result,) = t.kept((result,))
            for target in targets:
                assign(t, target, result, value if len(targets) == 1 else None)
                _note_stored(t, target)
        case ast.AnnAssign(target, _, value):
            if value is not None:
                assign(t, target, evaluate(t, value))
        case ast.AugAssign():
            _update(t, node)
        case ast.Expr(ast.Yield(value)) if t.frame.consumer is not None:
            generators.hand_over(t, None if value is None else evaluate(t, value))
        case ast.Expr(value):
            evaluate(t, value)
        case ast.Return(value):
            finish(t, None if value is None else evaluate(t, value))
        case ast.If(_, body, orelse):
            live = t.frame.source.liveness.after[node]
            t.choose(t.test(node), lambda: t.run(body), lambda: t.run(orelse), changes(node), live)
        case ast.For() | ast.While():
            loops.run(t, node)
        case ast.Try():
            handlers.run_try(t, node)
        case ast.With():
            handlers.run_with(t, node)
        case ast.Break() | ast.Continue():
            _end_trip(t, node)
        case ast.FunctionDef(name, decorator_list=[]):
            _bind_name(t, name, define(t, node))
        case ast.Raise(error, cause):
            _raise(t, None if cause else error)
        case ast.Assert(test, message):
            if __debug__:
                failure = ast.Call(ast.Constant(AssertionError), [message] if message else [], [])  # type: ignore[arg-type]
                t.choose(condition(t, test), lambda: None, lambda: _raise(t, failure))
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            for target in targets:
                evaluate(t, target)
            for target in targets:
                assign(t, target, UNBOUND)
        case ast.Delete([ast.Subscript(owner, key)]):
            t.each_type(lambda *pair: t.on(pair[0], "del[]", pair[1]), evaluate(t, owner), evaluate(t, key))
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            raise Unsupported(f"{_NAMES.get(type(node), 'this kind of statement')} runs in Python")


def finish(t: Tracer, result: Value) -> NoReturn:
    """Return from the current function."""
    if MADE in t.frame.variables:
        if result is not None:
            raise Raises
        result = t.frame.variables[MADE]
    handlers.before_leaving(t, "return", result)
    if t.frame.on_return is not None:
        t.jump(t.frame.on_return, result)
    if t.root is None:
        outputs.leave(t, result)
    exits.leave_site(t, RETURNED, t.frame.source.liveness.on_return(t.root.site.handled), [result])


def _end_trip(t: Tracer, node: ast.Break | ast.Continue) -> NoReturn:
    goes_on = isinstance(node, ast.Continue)
    handlers.before_leaving(t, "continue" if goes_on else "break")
    if t.frame.loops:
        t.jump(t.frame.loops[-1][goes_on])
    exits.leave_site(t, CONTINUED if goes_on else BROKE, t.frame.source.liveness.before[node])


def _bind_name(t: Tracer, name: str, value: Value) -> None:
    frame = t.frame.owner_of(name)
    t.tuples.note(value)
    if (variable := variables.find(t, frame, name)) is not None:
        variable.assign(t, value)
        return
    if frame is not t.frame:
        variables.note_assigned(t, frame, name)
    if t.may_call_out and name in t.frame.source.rebound_elsewhere:
        raise Unsupported(f"it assigns `{name}`, which an inner function assigns too")
    if t.is_at_root and (value is None or value is UNBOUND):
        exits.note_release(t, name)
    if t.is_at_root and not name.startswith(TEMPORARY):
        t.last_named = next(SERIALS)
    (t.frame.variables[name],) = t.kept((value,))


def assign(t: Tracer, target: ast.expr, value: Value, source: ast.expr | None = None) -> None:
    """`source` is the expression that gave the value, if nothing else needs that."""
    match target:
        case ast.Name(name):
            _bind_name(t, name, value)
        case ast.Subscript(owner, key):
            _set_item(t, evaluate(t, owner), evaluate(t, key), value)
        case ast.Attribute(owner, name):
            t.each_type(
                lambda *pair: attributes.assign(t, pair[0], name, pair[1]),
                evaluate(t, owner),
                value,
                deep=False,
            )
        case ast.Tuple(parts) | ast.List(parts):
            stars = [place for place, part in enumerate(parts) if isinstance(part, ast.Starred)]
            are_names = all(
                isinstance(each.value if isinstance(each, ast.Starred) else each, ast.Name) for each in parts
            )

            def unpacked(each: Value) -> Value:
                if stars and are_names and is_on_heap(each) and family_of(each) in ("list", "tuple", "deque"):
                    return t.on(each, "unpack", stars[0], len(parts) - stars[0] - 1)
                items = iteration.unpack(t, each, None if stars else len(parts), source)
                if not stars:
                    return items
                first, end = stars[0], len(items) - (len(parts) - stars[0] - 1)
                if end < first:
                    raise Raises
                if source is not None and not isinstance(value, Union):
                    exits.note_done(t, source, items)
                return *items[:first], t.placed(ListValue(items[first:end]), target), *items[end:]

            items = narrowed(t.each_type(unpacked, value, deep=False), tuple)
            if source is not None and not stars:
                exits.note_done(t, source, items)
            for part, item in zip(parts, items):
                assign(t, part.value if isinstance(part, ast.Starred) else part, item)
                _note_stored(t, part)


def _note_stored(t: Tracer, target: ast.expr) -> None:
    if isinstance(target, ast.Subscript | ast.Attribute):
        exits.note_done(t, target, None)


def _set_item(t: Tracer, owner: Value, key: Value, value: Value) -> None:
    if t.inputs.holds(owner, key, value):  # `layers[0] += 1` stores what is there already
        return

    def store(owner: Value, value: Value) -> None:
        if family_of(owner) is not None:
            t.split_outermost(lambda each: t.on(owner, "[]=", each, value), key)
        else:
            t.each_type(
                lambda *parts: subscripts.set_item(t, *parts), owner, key, wide.as_stored(owner, value)
            )

    t.each_type(store, owner, value, deep=False, exact=True)


def _update(t: Tracer, node: ast.AugAssign) -> None:
    target, name = node.target, UFUNC_NAMES[type(node.op)]

    def updated(old: Value, operate: Callable[..., Value] = operators.in_place) -> Value:
        exits.note_done(t, target, old)
        new = wide.operate(t, name, old, evaluate(t, node.value), operate)
        exits.note_done(t, node, new)
        return new

    if isinstance(target, ast.Subscript):
        owner, key = evaluate(t, target.value), evaluate(t, target.slice)
        _set_item(t, owner, key, updated(get_item(t, owner, key), operators.update_item))
    elif isinstance(target, ast.Name):
        _bind_name(t, target.id, updated(evaluate(t, target)))
    else:
        owner = evaluate(t, target.value)
        new = updated(t.split_outermost(lambda each: attributes.read(t, each, target.attr), owner))
        t.split_outermost(lambda *pair: attributes.assign(t, pair[0], target.attr, pair[1]), owner, new)


def _insist_on_plain_stop(t: Tracer) -> None:
    """Leave `StopIteration` to Python in a generator, which converts it, and in `map` etc., which it ends."""
    for frame in (t.frame, *t.callers[::-1]):
        if frame.source.is_generator:
            raise Unsupported("it raises `StopIteration` inside an iterator") if frame.is_borrowed else Raises


def _raise(t: Tracer, node: ast.expr | None) -> NoReturn:
    """A built-in exception with a fixed message is raised natively; Python words any other."""
    called = node if isinstance(node, ast.Call) else ast.Call(node or ast.Constant(None), [], [])
    plain = all(isinstance(each, ast.Constant) and type(each.value) is str for each in called.args)
    is_named = isinstance(called.func, ast.Name | ast.Constant | ast.Attribute)
    if plain and len(called.args) <= 1 and not called.keywords and is_named:
        kind = evaluate(t, called.func)
        if (
            isinstance(kind, type)
            and issubclass(kind, Exception)
            and kind.__module__ in ("builtins", "numpy.linalg")
        ):
            if issubclass(kind, StopIteration):
                _insist_on_plain_stop(t)
            message = "".join(narrowed(evaluate(t, argument), str) for argument in called.args)
            t.b.require(FALSE, kind, message.replace("{", "{{").replace("}", "}}"))
            raise PathEnds
    raise Raises
