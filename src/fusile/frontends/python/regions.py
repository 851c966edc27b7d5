"""Traces a whole function, or as long a run of its statements as will compile, for one call's values."""

import ast
import types
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.structure import host_function
from fusile.dialects import array
from fusile.frontends.python import calls, limits, outputs
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.liveness import assigned
from fusile.frontends.python.objects import Frame, LiveFunction, Unread
from fusile.frontends.python.sites import RETURNED, Site
from fusile.frontends.python.source import NoSource, Source, source_of
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.builder import Builder, Place
from fusile.frontends.shared.values import Unsupported, Value
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND, Failure
from fusile.runtime.program import Earlier

# Python runs one statement of a region that is refused, and offers the rest again. So that this does not take
# quadratic time, a region is kept short if it starts where several others have been traced already.
_MOST_PASSERS, _SHORT_REGION = 3, 8
_passers: weakref.WeakKeyDictionary[ast.stmt, set[int]] = weakref.WeakKeyDictionary()


@dataclass
class Trace:
    module: ModuleOp
    signature: sig.Signature
    objects: list[Any]
    exits: tuple[sig.Exit, ...]
    shapes: dict[str, Any]
    lines: set[tuple[str, int]]


class Refusal(Exception):
    """Python must run this. Every call that passes `signature` would be refused for the same reason."""

    def __init__(
        self, reason: str, place: tuple[str, int], signature: sig.Signature, objects: list[Any]
    ) -> None:
        super().__init__(reason)
        self.place, self.signature, self.objects = place, signature, objects


class WillRaise(Refusal):
    """This call ends in an exception, which Python words best. Other calls may not."""


class _Tracing:
    def __init__(
        self,
        function: types.FunctionType,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        earlier: Earlier,
        b: Builder,
    ) -> None:
        self.b = b
        self.inputs = Inputs(self.b, function, [*args, *kwargs.values()], earlier)
        self.call = len(args), tuple(kwargs)
        code = function.__code__
        self.b.place = Place(code.co_filename, code.co_name, code.co_firstlineno)
        self.owner = LiveFunction(
            function, self.inputs.guard(sig.Callee(), sig.Function(matching.code_fingerprint(code)))
        )

    def refusal(
        self, reason: str, place: tuple[str, int] | None = None, kind: type[Refusal] = Refusal
    ) -> Refusal:
        # A refusal seldom depends on a string's text, and a log message would otherwise be traced every time.
        text = sig.Instance(matching.type_fingerprint(str))
        slots = [
            replace(slot, guard=text)
            if isinstance(slot.guard, sig.Equal)
            and isinstance(slot.guard.value, str)
            and len(slot.guard.value) > 16
            else slot
            for slot in self.inputs.slots
        ]
        place = place or (self.b.place.filename, self.b.place.line)
        return kind(reason, place, sig.Signature(*self.call, tuple(slots)), self.inputs.objects)

    def trace(
        self, source: Source, body: Callable[[Tracer], None], on_return: Callable[[Value], NoReturn]
    ) -> Trace:
        tracer = Tracer(self.b, self.inputs, Frame(source, self.owner, {}), on_return)
        try:
            tracer.follow(lambda: body(tracer))
        except RecursionError:
            raise Unsupported(limits.TOO_DEEP) from None
        for buffer, slot in self.inputs.buffers.items():
            self.b.note(buffer, group=self._array_guard(slot).group)
        module = self.b.finish()
        exits = {op.form.exit for op in module.walk() if isinstance(op, array.LeaveOp)}
        if all(number < 0 or isinstance(self.b.exits[number].finish, Failure) for number in exits):
            raise self.refusal("it raises an exception, or never ends", kind=WillRaise)
        self._guard_writes(module)
        signature = sig.Signature(*self.call, tuple(self.inputs.slots))
        return Trace(
            module, signature, self.inputs.objects, tuple(self.b.exits), self.inputs.shapes, tracer.lines
        )

    def _array_guard(self, slot: int) -> sig.Array:
        guard = self.inputs.slots[slot].guard
        assert isinstance(guard, sig.Array)
        return guard

    def _guard_writes(self, module: ModuleOp) -> None:
        """Mark the inputs that are written, and those that must be restored if the program restarts."""
        main = host_function(module)
        aliases = Aliases(main)

        def written_by(op: Operation) -> set[int]:
            origins = {origin for access in effects(op).writes for origin in aliases.origins(access.buffer)}
            return {self.inputs.buffers[origin] for origin in origins if origin in self.inputs.buffers}

        for op in (op for op in main.walk() if not op.regions) if self.inputs.frozen else ():
            for write in effects(op).writes:
                for memory, builders in self.inputs.frozen.items():
                    if op not in builders and aliases.may_alias(write.buffer, memory):
                        raise Unsupported("it writes to the index arrays of a sparse matrix")
        written: set[int] = set()
        undone: set[int] = set()
        for op in main.body.block.ops:
            written |= written_by(op)
            if any(
                isinstance(each, array.CheckOp | array.LeaveOp) and each.form.exit == sig.Status.RESTART
                for each in op.walk()
            ):
                undone |= written
        for slot in written:
            guard, thing = (
                replace(self._array_guard(slot), written=True, undo=slot in undone),
                self.inputs.objects[slot],
            )
            if not thing.flags.writeable:
                raise self.refusal("it writes to a read-only array", kind=WillRaise)
            if not matching.passes(guard, thing):
                raise self.refusal("it writes to an array whose elements overlap")
            self.inputs.slots[slot] = replace(self.inputs.slots[slot], guard=guard)


def trace_function(
    function: types.FunctionType,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    earlier: Earlier,
    *,
    reassociate: bool = True,
) -> Trace:
    tracing = _Tracing(function, args, kwargs, earlier, Builder(reassociate=reassociate))

    def on_return(value: Value) -> NoReturn:
        outputs.leave(tracing.b, tracing.inputs, value)

    def body(t: Tracer) -> None:
        names = [*source.parameters[: len(args)], *["argument"] * len(args)][: len(args)] + list(kwargs)
        given = [Unread(sig.Argument(position), name) for position, name in enumerate(names)]
        t.frame.variables = calls.bind_parameters(
            t, tracing.owner, source, given[: len(args)], dict(zip(kwargs, given[len(args) :]))
        )
        t.run(source.body)
        on_return(None)

    try:
        if (source := source_of(function)).is_generator:
            raise NoSource("it is a generator")
        return tracing.trace(source, body, on_return)
    except NoSource as reason:
        raise tracing.refusal(str(reason)) from None
    except Unsupported as refusal:
        # Python's sites remember what they decline, so other kinds of argument need sites of their own.
        for position in range(len(args) + len(kwargs)):
            tracing.inputs.guard_type(sig.Argument(position))
        raise tracing.refusal(str(refusal), refusal.place) from None


def trace_region(
    function: types.FunctionType,
    site: Site,
    cells: tuple[Any, ...],
    earlier: Earlier,
    *,
    reassociate: bool = True,
) -> Trace:
    """The program takes the frame's cells, and returns the position of the next statement to run."""
    end, captured = len(site.block), site.source.liveness.captured
    if len(_passers.get(site.block[site.position], set()) - {site.number}) >= _MOST_PASSERS:
        end = min(end, site.position + _SHORT_REGION)
    while True:
        # A handler or a closure could look at the variables after an error, so only Python may raise it.
        rest = site.block[site.position : end] if captured else []
        watched = site.handled or any(assigned(each) & captured for each in rest)
        builder = Builder(restart_on_error=watched, reassociate=reassociate)
        tracing = _Tracing(function, [cells], {}, earlier, builder)
        tracing.inputs.repeated = site.repeated
        progress = [site.position]
        try:
            return _trace_statements(tracing, site, end, progress)
        except Unsupported as refusal:
            stop = progress[0]
            if isinstance(refusal, outputs.Unboxable) and refusal.variable in site.source.locals:
                stop = max(
                    n for n in range(site.position, end) if refusal.variable in assigned(site.block[n])
                )
            if stop <= site.position:
                raise tracing.refusal(str(refusal), refusal.place) from None
            end = min(stop, end - 1)


def _trace_statements(tracing: _Tracing, site: Site, end: int, progress: list[int]) -> Trace:
    inputs, source = tracing.inputs, site.source
    frame = inputs.container(sig.Argument(0))
    statements: list[ast.stmt] = site.block[site.position : end]
    changed: set[str] = set()
    tracers: list[Tracer] = []

    def leave(position: int, live: frozenset[str], extra: dict[str, Value]) -> NoReturn:
        variables = tracers[0].frame.variables
        deleted = {name for name in changed if variables.get(name) is UNBOUND}
        known = (name for name in sorted(changed & live | deleted) if name in variables)
        values = {name: variables[name] for name in known if not isinstance(variables[name], Unread)}
        stores = {site.cells.index(name): (name, value) for name, value in (values | extra).items()}
        outputs.leave(tracing.b, inputs, position, frame, stores)

    def on_return(value: Value) -> NoReturn:
        leave(RETURNED, source.liveness.on_return(site.handled), {site.result: value})

    def body(t: Tracer) -> None:
        tracers.append(t)
        t.frame.variables = {
            name: Unread(sig.Cell(frame, cell), name) for cell, name in enumerate(site.cells)
        }
        for position, statement in enumerate(statements, site.position):
            progress[0] = position
            _passers.setdefault(statement, set()).add(site.number)
            changed.update(assigned(statement))
            inputs.rebound |= assigned(statement) & source.liveness.captured
            t.run([statement])
        leave(end, source.liveness.after[statements[-1]], {})

    return tracing.trace(source, body, on_return)
