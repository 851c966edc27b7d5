"""Calls: rules for library functions, and inlining for everything written in Python."""

from __future__ import annotations

import ast
import builtins
import random
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard, cast

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.frontends.python import bfloat16, exits, functions, generators, registry
from fusile.frontends.python.encoded import functions as encoded
from fusile.frontends.python.flow import Target
from fusile.frontends.python.heap import classes, instances, variables
from fusile.frontends.python.heap.values import Ref, class_of, family_of, is_on_heap
from fusile.frontends.python.objects import (
    BORROWED_MODULES,
    Closure,
    Delegated,
    DictValue,
    Frame,
    Generator,
    LiveFunction,
    Method,
    Opaque,
    Unread,
    is_decorated,
)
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
from fusile.runtime import c_functions, matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND
from fusile.runtime.suspension import MADE

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_DEEPEST_INLINING, _DEEPEST_RECURSION = 24, 9
_LARGEST_BRANCH = 200  # values
_LARGE_STATEMENTS, _LARGE_VALUES = 24, 600  # a helper that reaches either count is large
_MOST_COPIES = 2  # how often a large helper is inlined


class UnknownCallee(Unsupported):
    """The message lacks its subject. The call's expression adds the name that the user wrote."""


def call(
    t: Tracer,
    function: Value,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
    node: ast.expr | None = None,
) -> Value:
    """Build a call of any callable. `node` is the user's expression that receives the result."""
    if isinstance(function, Union):
        return t.split(function, lambda each: call(t, each, arguments, keywords, node))
    if (place := _place_of_collected(function, arguments)) is not None:
        return t.delegate(
            Delegated("call_with_list", function, place, tuple(arguments), DictValue(keywords)), node
        )
    if isinstance(function, Method):
        return call(t, function.function, (function.receiver, *arguments), keywords, node)
    if isinstance(function, LiveFunction) and classes.is_generated(function.function):
        return classes.call_generated(t, function, arguments, keywords)
    if (own := _in_place_of(function, arguments)) is not None:
        return call(t, own, arguments, keywords, node)
    if _is_of_the_heap(function):
        return _call_python(t, function, t.refined(tuple(arguments), settled_items), keywords)
    if isinstance(function, Ref) and (special := instances.special(t, function, "call")) is not None:
        return call(t, special, (function, *arguments), keywords, node)
    if isinstance(function, Closure) or (isinstance(function, LiveFunction) and function.slot is not None):
        return _call_python(t, function, arguments, keywords, node)
    if isinstance(function, Opaque) and c_functions.is_one(function.thing):
        return call(
            t, registry.prelude_function("C function"), (cast(Value, node), function, *arguments), keywords
        )
    if isinstance(function, Opaque):
        return call(t, _callable_in(t, function), arguments, keywords, node)
    if isinstance(function, np.ufunc) and not (function.signature and registry.function_rule(function)):
        return call(t, registry.prelude_function("ufunc"), (function, *arguments), keywords)
    if isinstance(function, type) and issubclass(function, np.generic) and function.__module__ == "numpy":
        return call(t, registry.prelude_function("scalar_type"), (function, *arguments), keywords)
    known = function if isinstance(function, Rule | LiveFunction) else registry.function_rule(function)
    if known is None and isinstance(function, type) and classes.can_be_made(function):
        return _made(t, function, arguments, keywords, node)
    if _is_of_the_heap(known):
        return call(t, known, arguments, keywords, node)
    if known is None:
        raise UnknownCallee("is not a function that Fusile compiles")

    def apply(*values: Value) -> Value:
        if not (isinstance(known, Rule) and known.lazy):
            values = t.refined(values, settled_items)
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
        if chosen.splits is None and any(family_of(each) == "text" and is_on_heap(each) for each in values):
            raise UnknownCallee("is given a string that is no constant")
        try:
            chosen.signature.bind(t, *given, **named)
        except TypeError:
            raise UnknownCallee("is not compiled with these arguments") from None
        result = chosen.build(t, *given, **named)
        return t.delegate(result, node) if isinstance(result, Delegated) else result

    values = *arguments, *keywords.values()
    if isinstance(known, Rule) and (count := known.splits) is not None:
        return t.split_outermost(lambda *first: apply(*first, *values[count:]), *values[:count])
    return t.each_type(apply, *values)


def _in_place_of(function: Value, arguments: Sequence[Value]) -> Rule | LiveFunction | None:
    """The rule that replaces a method of `random.Random`, if the function is one."""
    if not (isinstance(function, LiveFunction) and function.function.__module__ == "random"):
        return None
    if not arguments or class_of(arguments[0]) is not random.Random:
        raise UnknownCallee("is not compiled for this class of generator")
    return registry.builtin_rule(function.function)


def _is_of_the_heap(function: Value) -> TypeGuard[LiveFunction]:
    """Whether `heap/` defines it. Such functions take unions whole, and split them as late as they can."""
    return isinstance(function, LiveFunction) and str(function.function.__module__).startswith(
        f"{__package__}.heap"
    )


def _place_of_collected(function: Value, arguments: Sequence[Value]) -> int | None:
    """The position of a generator among the arguments, if the function would first make a list of it."""
    place = next((n for n, each in enumerate(arguments) if isinstance(each, Generator)), None)
    if place is None:
        return None
    inner = function.function if isinstance(function, Method) else function
    known = inner if isinstance(inner, Rule | LiveFunction) else registry.function_rule(inner)
    return (
        place
        if (known.function if isinstance(known, LiveFunction) else known) in registry.COLLECTING
        else None
    )


def _made(
    t: Tracer, kind: type, arguments: Sequence[Value], keywords: dict[str, Value], node: ast.expr | None
) -> Value:
    instance, initialiser = classes.make(t, kind, arguments, keywords)
    if not isinstance(initialiser, LiveFunction):
        return instance
    if classes.is_generated(initialiser.function):
        classes.call_generated(t, initialiser, (instance, *arguments), keywords)
        return instance
    return _call_python(t, initialiser, (instance, *arguments), keywords, node, {MADE: instance})


def _callable_in(t: Tracer, holder: Opaque) -> Value:
    """The function behind a decorated function, a generator's method or a callable object."""
    if _is_of_a_generator(holder.thing) and (rule := registry.builtin_rule(holder.thing)) is not None:
        t.inputs.pinned(sig.Attribute(holder.slot, "__qualname__"))
        is_bound = isinstance(holder.thing, types.BuiltinMethodType)
        return Method(rule, t.inputs.read(sig.Attribute(holder.slot, "__self__"))) if is_bound else rule
    if isinstance(holder.thing, types.BuiltinMethodType) and isinstance(holder.thing.__self__, np.ufunc):
        t.inputs.pinned(sig.Attribute(holder.slot, "__name__"))
        if (rule := registry.method_rule(f"ufunc.{holder.thing.__name__}")) is not None:
            return Method(rule, t.inputs.read(sig.Attribute(holder.slot, "__self__")))
    if type(holder.thing) is np.vectorize:
        return t.call(t.rule("made by vectorize"), holder)
    if matching.type_fingerprint(type(holder.thing)) == "numba.core.registry.CPUDispatcher":
        twin = t.inputs.read(sig.Made(holder.slot, "fusile.numba.twins", "entry_of", "fusile's twin"))
        if not isinstance(twin, LiveFunction):
            raise UnknownCallee("is Numba's, and uses something that only Numba can compile in the same way")
        return twin
    ours = is_decorated(holder.thing)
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


def _is_of_a_generator(method: object) -> bool:
    if isinstance(method, types.BuiltinMethodType):
        return type(method.__self__) is random.Random
    return matching.is_of_cython(method) and str(method.__module__).startswith("numpy.random")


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
    bound = dict(zip(positional, arguments))
    extra = {name: value for name, value in keywords.items() if name not in by_name}
    too_many = len(arguments) > len(positional) and not spec.vararg
    if too_many or (extra and not spec.kwarg) or any(name in bound for name in keywords if name not in extra):
        raise Raises
    bound |= {name: value for name, value in keywords.items() if name not in extra}
    places = {name: len(positional) - place for place, name in enumerate(positional)}
    for name in (*positional, *(parameter.arg for parameter in spec.kwonlyargs)):
        if name not in bound:
            bound[name] = _default(t, function, name, places.get(name))
            if bound[name] is UNBOUND:
                raise Raises

    def read(value: Value) -> Value:
        return t.inputs.read(value.source) if isinstance(value, Unread) else value

    if spec.vararg:
        bound[spec.vararg.arg] = tuple(map(read, arguments[len(positional) :]))
        t.tuples.note(bound[spec.vararg.arg])
    if spec.kwarg:
        bound[spec.kwarg.arg] = t.placed(
            DictValue({name: read(value) for name, value in extra.items()}), spec
        )
    return bound


def bind_without_source(
    t: Tracer, function: LiveFunction, arguments: Sequence[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    """Bind arguments by the code object alone. The function must have no `*args` or `**kwargs`."""
    code = function.function.__code__
    names, count = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], code.co_argcount
    spec = ast.arguments(
        [], list(map(ast.arg, names[:count])), None, list(map(ast.arg, names[count:])), [], None, []
    )
    bound = bind_parameters(
        t, function, Source(ast.Lambda(spec, ast.Constant(None)), ""), arguments, keywords
    )
    return {
        name: t.inputs.read(each.source) if isinstance(each := bound[name], Unread) else each
        for name in names
    }


def _call_python(
    t: Tracer,
    function: LiveFunction | Closure,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
    node: ast.expr | None = None,
    hidden: dict[str, Value] | None = None,
) -> Value:
    if isinstance(function, Closure):
        source, owner, parent = function.source, function.frame.owner, function.frame
    else:
        try:
            source, owner, parent = (
                source_of(function.function, trusted=function.slot is None or _is_borrowed(function)),
                function,
                None,
            )
        except NoSource as reason:
            raise UnknownCallee(f"cannot be inlined: {reason}") from None
    if owner.slot is not None and not _is_borrowed(owner) and source.span is None:
        arguments, keywords = t.kept(tuple(arguments)), dict(zip(keywords, t.kept(tuple(keywords.values()))))
    try:
        frame = Frame(
            source, owner, bind_parameters(t, function, source, arguments, keywords) | (hidden or {}), parent
        )
    except Raises:
        if owner.slot is None:
            raise UnknownCallee("is not compiled with these arguments") from None
        raise
    if frame.is_prelude:
        return _inlined(t, frame)
    frame.function, frame.call, frame.decisions = function, node, t.decisions
    t.allow_for(source)
    if source.is_generator:
        return generators.unstarted(t, frame)
    if source not in t.plan.called and _is_better_called(t, frame):
        t.plan.called.add(source)
        raise Retrace
    if source in t.plan.called:
        return _called(t, frame)
    block, statements, values = t.b.block, t.b.array_statements, t.b.facts.now
    result = _inlined(t, frame)
    if t.b.array_statements - statements >= _LARGE_STATEMENTS or t.b.facts.now - values >= _LARGE_VALUES:
        t.inlined.setdefault(source, []).append(block)
    exits.watch_for_errors(t)  # the helper's own handlers no longer hold
    return result


def _is_borrowed(function: LiveFunction) -> bool:
    return function.function.__module__ in BORROWED_MODULES


def _is_better_called(t: Tracer, frame: Frame) -> bool:
    """Recursion is inlined only while constants decide it, and a large helper only twice."""
    source = frame.source
    if not t.request.native or source in t.plan.uncallable or frame.is_borrowed or source.span:
        return False
    if (first := next((each for each in (*t.callers, t.frame) if each.source is source), None)) is not None:
        return t.decisions > first.decisions or _recurses_too_much(t, source)
    copies = sum(map(t.b.entry.is_ancestor, t.inlined.get(source, ())))
    is_shareable = not any(isinstance(each, Opaque | Closure) for each in frame.variables.values())
    arrays = (each for each in frame.variables.values() if isinstance(each, Array))
    # A constant array that is passed to a function could no longer be packed.
    is_shareable &= not any(memory_of(each.view.buffer) in t.b.constants for each in arrays)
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

    def body(target: Target) -> Value:
        frame.on_return = target
        variables.open_cells(t, frame)
        t.run(frame.source.body)
        return frame.variables.get(MADE)

    place = t.b.place
    t.callers.append(t.frame)
    t.frame = frame
    try:
        return t.scope(body)
    finally:
        t.frame, t.b.place = t.callers.pop(), place


def _recurses_too_much(t: Tracer, source: Source) -> bool:
    """A function that calls itself twice doubles with each level, so it is inlined only while it is small."""
    running, now = [frame for frame in (*t.callers, t.frame) if frame.source is source], t.b.facts.now
    if not running or running[-1].is_prelude or running[-1].is_borrowed:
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
