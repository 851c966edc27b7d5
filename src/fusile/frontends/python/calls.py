"""Calls: rules for library functions, and inlining for everything written in Python."""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.frontends.python import bfloat16, exits, functions, registry
from fusile.frontends.python.encoded import functions as encoded
from fusile.frontends.python.flow import Target
from fusile.frontends.python.objects import Closure, DictValue, Frame, LiveFunction, Method, Opaque, Unread
from fusile.frontends.python.plans import Retrace
from fusile.frontends.python.registry import Rule
from fusile.frontends.python.source import NoSource, Source, source_of
from fusile.frontends.python.sparse import dispatch
from fusile.frontends.shared.values import (
    Array,
    Bfloat16Array,
    Raises,
    Union,
    Unsupported,
    Value,
    settled_items,
)
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_DEEPEST_INLINING, _DEEPEST_RECURSION = 24, 9
_LARGEST_BRANCH = 200  # values
_MOST_COPIES, _LARGE_STATEMENTS, _LARGE_VALUES = 2, 24, 600  # of a helper that has so many of either


class UnknownCallee(Unsupported):
    """The caller knows the name that the user wrote."""


def call(
    t: Tracer,
    function: Value,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
    node: ast.Call | None = None,
) -> Value:
    """`node` is the user's expression whose value this is."""
    if isinstance(function, Union):
        return t.split(function, lambda each: call(t, each, arguments, keywords, node))
    if isinstance(function, Method):
        return call(t, function.function, (function.receiver, *arguments), keywords, node)
    if isinstance(function, Closure) or (isinstance(function, LiveFunction) and function.slot is not None):
        return _call_python(t, function, arguments, keywords, node)
    if isinstance(function, Opaque):
        return call(t, _callable_in(t, function), arguments, keywords, node)
    if isinstance(function, np.ufunc):
        return call(t, registry.prelude_function("ufunc"), (function, *arguments), keywords)
    if isinstance(function, type) and issubclass(function, np.generic) and function.__module__ == "numpy":
        return call(t, registry.prelude_function("scalar_type"), (function, *arguments), keywords)
    known = function if isinstance(function, Rule | LiveFunction) else registry.function_rule(function)
    if known is None:
        raise UnknownCallee("is not a function that Fusile compiles")

    def apply(*values: Value) -> Value:
        if not (isinstance(known, Rule) and known.lazy):
            values = settled_items(values)
        positional, named = values[: len(arguments)], dict(zip(keywords, values[len(arguments) :]))
        if any(isinstance(each, Bfloat16Array) for each in values):
            return bfloat16.call(t, known, positional, named)
        if encoded.concerns(known, values):
            return encoded.call(t, known, settled_items(positional), named)
        wrapper = dispatch.leading(values)
        chosen, given = (
            (known, positional) if wrapper is None else dispatch.redirected(known, positional, wrapper)
        )
        if isinstance(chosen, LiveFunction):
            return _call_python(t, chosen, given, named)
        try:
            chosen.signature.bind(t, *given, **named)
        except TypeError:
            raise UnknownCallee("is not compiled with these arguments") from None
        return chosen.build(t, *given, **named)

    return t.each_type(apply, *arguments, *keywords.values())


def _callable_in(t: Tracer, holder: Opaque) -> Value:
    """The function behind a decorated function or a callable object."""
    ours = type(holder.thing).__module__ == "fusile.jit"
    found = (
        t.inputs.read(sig.Attribute(holder.slot, "__wrapped__" if ours else "__call__"))
        if ours or _has_call(holder)
        else UNBOUND
    )
    if not isinstance(found, LiveFunction | Method):
        raise UnknownCallee("is not a function that Fusile compiles")
    if ours:
        _adopt_options(t, holder)
    return found


def _adopt_options(t: Tracer, helper: Opaque) -> None:
    """The whole program keeps to the limits that a decorated helper asks for."""
    own, theirs = t.plan.options, helper.thing._options
    t.inputs.pinned(sig.Attribute(helper.slot, "_options"))
    is_elsewhere = theirs.target not in (None, own.target or "cpu")
    if is_elsewhere or theirs.schedule not in (None, own.schedule) or theirs.profile > own.profile:
        raise UnknownCallee("has a target, a schedule or a profile of its own")
    threads = min(filter(None, (own.threads, theirs.threads)), default=None)
    t.plan.options = own._replace(threads=threads, reassociate=own.reassociate and theirs.reassociate)
    t.plan.may_trap &= not theirs.strict
    if own.reassociate and not theirs.reassociate:
        raise Retrace


def _has_call(holder: Opaque) -> bool:
    method = next(
        (vars(kind)["__call__"] for kind in type(holder.thing).__mro__ if "__call__" in vars(kind)), None
    )
    return isinstance(method, types.FunctionType) and "__call__" not in getattr(holder.thing, "__dict__", ())


def _default(t: Tracer, function: LiveFunction | Closure, name: str, from_end: int | None) -> Value:
    """The default of a keyword-only parameter, or of the positional one this far from the end."""
    if isinstance(function, Closure) or function.slot is None:
        live = function.function if isinstance(function, LiveFunction) else None
        positional = (live.__defaults__ if live else function.defaults) or ()  # type: ignore[union-attr]
        named = (live.__kwdefaults__ if live else function.keyword_defaults) or {}  # type: ignore[union-attr]
        if from_end is None:
            return named.get(name, UNBOUND)
        return positional[-from_end] if from_end <= len(positional) else UNBOUND
    slot = t.inputs.container(
        sig.Attribute(function.slot, "__kwdefaults__" if from_end is None else "__defaults__")
    )
    defaults = t.inputs.objects[slot] or ()
    if from_end is None:
        return Unread(sig.Item(slot, name), name) if name in defaults else UNBOUND
    return Unread(sig.Item(slot, len(defaults) - from_end), name) if from_end <= len(defaults) else UNBOUND


def bind_parameters(
    t: Tracer,
    function: LiveFunction | Closure,
    source: Source,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
) -> dict[str, Value]:
    spec = source.node.args
    positional = [parameter.arg for parameter in spec.posonlyargs + spec.args]
    by_name = {parameter.arg for parameter in spec.args + spec.kwonlyargs}
    variables = dict(zip(positional, arguments))
    extra = {name: value for name, value in keywords.items() if name not in by_name}
    too_many = len(arguments) > len(positional) and not spec.vararg
    if (
        too_many
        or (extra and not spec.kwarg)
        or any(name in variables for name in keywords if name not in extra)
    ):
        raise Raises
    variables |= {name: value for name, value in keywords.items() if name not in extra}
    places = {name: len(positional) - place for place, name in enumerate(positional)}
    for name in (*positional, *(parameter.arg for parameter in spec.kwonlyargs)):
        if name not in variables:
            variables[name] = _default(t, function, name, places.get(name))
            if variables[name] is UNBOUND:
                raise Raises

    def read(value: Value) -> Value:
        return t.inputs.read(value.source) if isinstance(value, Unread) else value

    if spec.vararg:
        variables[spec.vararg.arg] = tuple(map(read, arguments[len(positional) :]))
    if spec.kwarg:
        variables[spec.kwarg.arg] = DictValue({name: read(value) for name, value in extra.items()})
    return variables


def _call_python(
    t: Tracer,
    function: LiveFunction | Closure,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
    node: ast.Call | None = None,
) -> Value:
    if isinstance(function, Closure):
        source, owner, parent = function.source, function.frame.owner, function.frame
    else:
        try:
            source, owner, parent = (
                source_of(function.function, trusted=function.slot is None),
                function,
                None,
            )
        except NoSource as reason:
            raise UnknownCallee(f"cannot be inlined: {reason}") from None
    if owner.slot is not None:
        t.kept((*arguments, *keywords.values()))
    if source.is_generator:
        raise UnknownCallee("is a generator")
    try:
        frame = Frame(source, owner, bind_parameters(t, function, source, arguments, keywords), parent)
    except Raises:
        if owner.slot is None:
            raise UnknownCallee("is not compiled with these arguments") from None
        raise
    if frame.is_prelude:
        return _inlined(t, frame)
    frame.function, frame.call, frame.decisions = function, node, t.decisions
    t.allow_for(source)
    if source not in t.plan.called and _is_better_called(t, frame):
        t.plan.called.add(source)
        raise Retrace
    if source in t.plan.called:
        return _called(t, frame)
    block, statements, values = t.b.block, t.b.array_statements, len(t.b.facts.births)
    result = _inlined(t, frame)
    if (
        t.b.array_statements - statements >= _LARGE_STATEMENTS
        or len(t.b.facts.births) - values >= _LARGE_VALUES
    ):
        t.inlined.setdefault(source, []).append(block)
    exits.watch_for_errors(t)  # the helper's own handlers no longer hold
    return result


def _is_better_called(t: Tracer, frame: Frame) -> bool:
    """Recursion is inlined only while constants decide it, and a large helper only twice."""
    source = frame.source
    if not t.request.native or source in t.plan.uncallable:
        return False
    if (first := next((each for each in (*t.callers, t.frame) if each.source is source), None)) is not None:
        return t.decisions > first.decisions or _recurses_too_much(t, source)
    copies = sum(map(t.b.entry.is_ancestor, t.inlined.get(source, ())))
    is_shareable = not any(isinstance(each, Opaque | Closure) for each in frame.variables.values())
    arrays = (each for each in frame.variables.values() if isinstance(each, Array))
    is_shareable &= not any(
        memory_of(each.view.buffer) in t.b.constants for each in arrays
    )  # it would not be packed
    return copies >= _MOST_COPIES and is_shareable and frame.parent is None and not t.plan.options.profile


def _called(t: Tracer, frame: Frame) -> Value:
    try:
        return functions.call(t, frame)
    except Unsupported as refusal:
        t.plan.called.discard(frame.source)
        t.plan.uncallable[frame.source] = str(refusal)
        raise Retrace from None


def _inlined(t: Tracer, frame: Frame) -> Value:
    if len(t.callers) >= _DEEPEST_INLINING or _recurses_too_much(t, frame.source):
        why = t.plan.uncallable.get(frame.source)
        raise UnknownCallee(
            f"is recursive, and {why}" if why else "is recursive, or its calls nest too deeply to inline"
        )

    def body(target: Target) -> None:
        frame.on_return = target
        t.run(frame.source.body)

    place = t.b.place
    t.callers.append(t.frame)
    t.frame = frame
    try:
        return t.scope(body)
    finally:
        t.frame, t.b.place = t.callers.pop(), place


def _recurses_too_much(t: Tracer, source: Source) -> bool:
    """A function that calls itself twice doubles with each level, so it is inlined only while it is small."""
    running, now = [frame for frame in (*t.callers, t.frame) if frame.source is source], len(t.b.facts.births)
    if not running or running[-1].is_prelude:
        return False
    if running[-1].recursed_at is None:
        running[-1].recursed_at = now
        return len(running) > _DEEPEST_RECURSION
    return now - running[-1].recursed_at > _LARGEST_BRANCH


def prelude_global(function: types.FunctionType, name: str) -> Value:
    found = function.__globals__.get(name, vars(builtins).get(name))
    if isinstance(found, types.FunctionType) and registry.function_rule(found) is None:
        return LiveFunction(found, None)
    return found
