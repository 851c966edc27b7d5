"""Traces a whole function, as long a run of its statements as will compile, or the trips of one loop."""

import ast
import weakref
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis import costs
from fusile.analysis.line_notes import Line
from fusile.analysis.saving import trip_saving
from fusile.analysis.structure import host_function
from fusile.dialects import array, heap
from fusile.dialects.walking import walk
from fusile.frontends.python import (
    calls,
    exits,
    finishing,
    handlers,
    ledger,
    lifting,
    limits,
    planning,
    statements,
)
from fusile.frontends.python.callouts import NeedsWatching
from fusile.frontends.python.checkpoints import ResumableBuilder, Unboxable
from fusile.frontends.python.heap import variables
from fusile.frontends.python.heap.kinds import Knowledge
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.liveness import assigned, used
from fusile.frontends.python.objects import Frame, Unread
from fusile.frontends.python.outline import yields
from fusile.frontends.python.plans import Plan, Request, Retrace
from fusile.frontends.python.sites import BROKE, CALLOUTS, CELLS, LEDGER, Site
from fusile.frontends.python.source import MODEL, NoSource, source_of
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.python.watching import OBJECT
from fusile.frontends.shared.builder import Place
from fusile.frontends.shared.values import Unsupported
from fusile.options import Options
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import Failure

__all__ = ["Refusal", "Request", "Trace", "Unwatched", "WillRaise", "trace"]

# Python runs one statement of a region that is refused, and offers the rest again. So that this does not take
# quadratic time, a region is kept short if it starts where several others have been traced already.
_MOST_OVERLAPS, _SHORT_REGION = 3, 8
# For each statement, the numbers of the sites whose regions have reached it.
_traced_from: weakref.WeakKeyDictionary[ast.stmt, set[int]] = weakref.WeakKeyDictionary()
_MOST_ATTEMPTS = 40
_WATCHED_TRIPS, _LONGEST_WATCH = 32, 20 * costs.MILLISECOND  # in the hope of seeing every callout


@dataclass
class Trace:
    module: ModuleOp
    signature: sig.Signature
    objects: list[Any]
    exits: tuple[sig.Exit, ...]
    shapes: dict[str, Any]
    lines: set[Line]
    options: Options
    remarks: list[tuple[Line, str]]  # why Python runs each of these lines
    has_traps: bool
    trip_gain: int | None  # of a loop with callouts: what a trip saves, at least


class Refusal(Exception):
    """Python must run this. Every call that passes `signature` would be refused for the same reason."""

    def __init__(self, reason: str, place: Line, signature: sig.Signature, objects: list[Any]) -> None:
        super().__init__(reason)
        self.place, self.signature, self.objects = place, signature, objects


class WillRaise(Refusal):
    """This call ends in an exception, which Python words best, or is a rare case. Other calls may not."""


class Unwatched(Refusal):
    """Python must make some trips first, to see what the callouts give."""


def trace(request: Request) -> Trace:
    site = request.site
    plan = Plan(request.options, may_trap=site is not None and not site.generation)
    if site is not None and site.watched is None:
        plan.end = _end_of_region(site)
    first: Unsupported | None = None  # the cause, where unrolling is only a second try
    for _ in range(_MOST_ATTEMPTS):
        attempt = _Attempt(request, plan)
        try:
            return attempt.trace()
        except Retrace:
            continue
        except NeedsWatching:
            raise attempt.refusal("Python has yet to run it", kind=Unwatched) from None
        except (NoSource, Unsupported) as refusal:
            if plan.knowledge.is_stale:
                continue
            if attempt.inputs.was_eager and plan.knowledge.is_eager:
                plan.knowledge, plan.general = Knowledge(is_eager=False), set()
                first = refusal if isinstance(refusal, Unsupported) else None
                continue
            if first is not None and str(refusal) == limits.GROWS_TOO_MUCH:
                refusal = first
            if not (isinstance(refusal, Unsupported) and attempt.shortens_region(refusal)):
                raise attempt.refusal(str(refusal), getattr(refusal, "place", None)) from None
    raise attempt.refusal("too many of its statements do not compile")


def _end_of_region(site: Site) -> int:
    end = len(site.block) if site.end is None else site.end
    if len(_traced_from.get(site.statement, set()) - {site.number}) >= _MOST_OVERLAPS:
        end = min(end, site.position + _SHORT_REGION)
    return next((n for n in range(site.position, end) if yields([site.block[n]])), end)


class _Attempt:
    def __init__(self, request: Request, plan: Plan) -> None:
        function, _, args, kwargs, earlier, *_ = self.request = request
        self.plan, self.b = (
            plan,
            ResumableBuilder(reassociate=plan.options.reassociate, resumes=not request.standalone),
        )
        self.b.is_for_cpu = request.native
        knowledge = plan.knowledge if request.native else None
        self.inputs = Inputs(self.b, function, [*args, *kwargs.values()], earlier, knowledge)
        plan.knowledge.begin_attempt()
        self.inputs.takes_encoded, self.inputs.is_strict = request.native, plan.options.strict
        self.inputs.keeps_identity = request.for_python and MODEL not in function.__globals__
        code = function.__code__
        self.b.place = Place(code.co_filename, code.co_name, code.co_firstlineno)
        self.b.begin(lambda: (int(sig.Status.RESTART), ()))
        self.owner = self.inputs.function(sig.Argument(0) if request.takes_callee else sig.Callee())
        self._position = -1  # of the statement that a region has come to

    def refusal(self, reason: str, place: Line | None = None, kind: type[Refusal] = Refusal) -> Refusal:
        _, site, args, kwargs, *_ = self.request
        # Python's sites remember what they decline, so other kinds of argument need sites of their own.
        for position in range(len(args) + len(kwargs)) if site is None and kind is Refusal else ():
            self.inputs.guard_type(sig.Argument(position))
        slots = tuple(map(_for_any_text, self.inputs.slots))
        signature = sig.Signature(len(args), tuple(kwargs), slots)
        return kind(
            reason, place or (self.b.place.filename, self.b.place.line), signature, self.inputs.objects
        )

    def shortens_region(self, refusal: Unsupported) -> bool:
        site, end, stop = self.request.site, self.plan.end, self._position
        if site is None or end is None:
            return False
        if isinstance(refusal, Unboxable):
            assigners = (
                n for n in range(site.position, stop + 1) if refusal.variable in assigned(site.block[n])
            )
            stop = max(assigners, default=stop)
        self.plan.end = min(stop, end - 1)
        return self.plan.end > site.position

    def trace(self) -> Trace:
        site = self.request.site
        source = source_of(self.request.function) if site is None else site.source
        if site is None and source.is_generator:
            raise NoSource("it is a generator")
        t = Tracer(self.b, self.inputs, Frame(source, self.owner, {}), self.request, self.plan)
        self.b.catch = lambda condition, error: handlers.catch(t, condition, error)
        try:
            t.follow(lambda: self._function(t) if site is None else self._site(t, site))
        except RecursionError:
            raise Unsupported(limits.TOO_DEEP) from None
        finally:
            is_waiting_anew = not t.findings.waiting <= self.plan.waiting
            self.plan.waiting |= t.findings.waiting
        t.tuples.promote_clashing()
        if (
            planning.join_callouts(t)
            or t.findings.is_spoiled
            or is_waiting_anew
            or self.plan.knowledge.is_stale
        ):
            raise Retrace
        return self._finished(t)

    def _function(self, t: Tracer) -> None:
        first = int(self.request.takes_callee)
        source, count, keywords = t.frame.source, len(self.request.args) - first, self.request.kwargs
        names = [*source.parameters[:count], *["argument"] * count][:count] + list(keywords)
        given = [Unread(sig.Argument(position), name) for position, name in enumerate(names, first)]
        t.frame.variables = calls.bind_parameters(
            t, self.owner, source, given[:count], dict(zip(keywords, given[count:]))
        )
        variables.open_cells(t, t.frame)
        t.run(source.body)
        statements.finish(t, None)

    def _site(self, t: Tracer, site: Site) -> None:
        inputs, liveness, end = self.inputs, site.source.liveness, self.plan.end
        block = [site.statement] if end is None else site.block[site.position : end]
        cells, changed = (
            inputs.container(sig.Argument(CELLS)),
            site.source.locals & frozenset[str]().union(*map(assigned, block)),
        )
        sources = {name: sig.Cell(cells, cell) for cell, name in enumerate(site.cells)}
        t.root, t.is_watched_outside = (
            exits.Root(site, t.frame, cells, changed),
            site.handled or bool(changed & liveness.captured),
        )
        t.frame.variables = {name: Unread(source, name) for name, source in sources.items()}
        inputs.repeated = site.repeated
        inputs.steady |= {
            source for name, source in sources.items() if name not in site.source.rebound_elsewhere
        }
        variables.open_cells(t, t.frame)
        if end is None:
            self._loop(t, site, changed)
        if not block:
            raise Unsupported("`yield` is not compiled")
        for self._position, statement in enumerate(block, site.position):
            _traced_from.setdefault(statement, set()).add(site.number)
            inputs.rebound |= assigned(statement) & liveness.captured
            t.run([statement])
            if t.findings.releases is not None and statement is not block[-1]:
                self.plan.end = self._position + 1
                raise Retrace
        exits.leave_site(t, site.position + len(block), liveness.after[block[-1]])

    def _loop(self, t: Tracer, site: Site, changed: frozenset[str]) -> None:
        inputs, plan, numbers = self.inputs, self.plan, site.source.outline.numbers
        assert site.watched is not None
        inputs.steady |= {sig.Argument(CELLS), sig.Argument(CALLOUTS), sig.Argument(LEDGER)}
        inputs.reentered, inputs.volatile = True, frozenset[str]().union(*map(used, plan.callouts))
        inputs.rebound |= changed & site.source.liveness.captured
        by_python = {numbers[each] for each in (*plan.callouts, *plan.headers, site.statement)}
        for (number, name), kinds in site.watched.kinds.items():
            if number in by_python and OBJECT in kinds:
                t.frame.variables |= exits.left_in_cells(t.frame.variables, [name])
        ledger.open_account(t)
        t.run([site.statement])
        exits.leave_site(t, BROKE, site.source.liveness.after[site.statement])

    def _finished(self, t: Tracer) -> Trace:
        inputs, b, (_, site, args, kwargs, *_) = self.inputs, self.b, self.request
        classes, gain = t.heap.finish(), None
        if self.plan.knowledge.is_stale:
            raise Retrace
        if site is not None and site.watched is not None:
            gain = self._trip_gain(t, site)
            ledger.add_credits(ledger.open_account(t), b.entry)
        world = inputs.world if t.functions and t.heap.holds_arrays else None
        finishing.note_groups(inputs)
        module = b.finish()
        if t.functions:
            lifting.lift(module, {each.name: each.holder for each in t.functions}, world)
        ops = list(walk(module))
        calls_out = any(isinstance(op, array.CalloutOp) for op in ops)
        if not (calls_out or self.plan.waiting or t.findings.traps or any(map(self._returns, ops))):
            raise self.refusal(
                "it raises an exception, never ends, or is a rare case that does not compile", kind=WillRaise
            )
        for reason, raises in finishing.guard_writes(host_function(module), inputs):
            raise self.refusal(reason, kind=WillRaise if raises else Refusal)
        if not self.request.native:
            finishing.branch_to_exits(host_function(module))
        uses_heap = any(isinstance(op, heap.OPERATIONS) for op in ops)
        slots, probes = tuple(inputs.slots), tuple(inputs.probes)
        signature = sig.Signature(
            len(args), tuple(kwargs), slots, probes, bool(self.plan.waiting), calls_out, uses_heap, classes
        )
        known = inputs.objects, tuple(b.exits), inputs.shapes, t.lines, self.plan.options
        return Trace(module, signature, *known, self._remarks(t), bool(t.findings.traps), gain)

    def _returns(self, op: object) -> bool:
        if not isinstance(op, array.LeaveOp) or op.form.exit < 0:
            return False
        return not (
            self.b.exits[op.form.exit].suspends or isinstance(self.b.exits[op.form.exit].finish, Failure)
        )

    def _trip_gain(self, t: Tracer, site: Site) -> int:
        assert site.watched is not None
        loop = next(
            (op for top in self.b.entry.ops for op in walk(top) if isinstance(op, array.LoopOp)), None
        )
        if loop is None:
            return 0
        wanted = min(_WATCHED_TRIPS, _LONGEST_WATCH // max(1, trip_saving(loop)))
        if t.findings.has_unwatched and site.watched.trips < wanted:
            site.watched.wanted = wanted
            raise NeedsWatching
        return ledger.trip_gain(loop, self.inputs)

    def _remarks(self, t: Tracer) -> list[tuple[Line, str]]:
        filename, plan = t.frame.source.filename, self.plan
        found = [
            ((filename, node.lineno), f"callout: {why}")
            for node, why in (plan.callouts | plan.headers).items()
        ]
        return found + [
            ((name, node.lineno), f"exit to Python: {plan.traps[node]}") for name, node in t.findings.traps
        ]


def _for_any_text(slot: sig.Slot) -> sig.Slot:
    """A refusal seldom depends on a string's text, and a log message would otherwise be traced every time."""
    text = slot.guard.value if isinstance(slot.guard, sig.Equal) else None
    is_long = isinstance(text, str) and len(text) > 16
    return replace(slot, guard=sig.Instance(matching.type_fingerprint(str))) if is_long else slot
