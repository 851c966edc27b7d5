"""Says what Python needs to go on from a point: the frames, their variables, and the parts that are done."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from fusile.dialects import array
from fusile.frontends.python import outputs
from fusile.frontends.python.checkpoints import Unboxable, WayOut
from fusile.frontends.python.heap.variables import is_cell
from fusile.frontends.python.identity.tuples import Sight
from fusile.frontends.python.liveness import TEMPORARY, assigned
from fusile.frontends.python.objects import (
    Closure,
    DictValue,
    Done,
    Frame,
    Generator,
    Iteration,
    Preexisting,
    Unread,
)
from fusile.frontends.python.outline import part_number
from fusile.frontends.python.sites import CALLOUTS, RESULT, Site
from fusile.frontends.python.source import code_number
from fusile.frontends.python.sparse.values import Sparse
from fusile.frontends.shared.values import Unsupported, Value, is_number
from fusile.runtime import signature as sig
from fusile.runtime.finish import IN_CELL, UNBOUND
from fusile.runtime.matching import MISSING
from fusile.runtime.suspension import DONE, HELD, LEAVING, MADE, RUNNING, TRIPS, Point

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


class Root(NamedTuple):
    """The frame of a site, whose variables Python keeps in cells."""

    site: Site
    frame: Frame
    cells: int  # the slot of the tuple of cells
    changed: frozenset[str]  # the variables that the program may assign


class State(NamedTuple):
    """One frame, at one moment."""

    frame: Frame
    variables: dict[str, Value]
    statement: ast.stmt
    when: str  # as a `Point` has it
    call: ast.expr | None


@dataclass(frozen=True, eq=False)
class Paused(Preexisting):
    """The state of a loop over a generator: that generator, stopped at the `yield` of the current item."""

    state: State


def states(t: Tracer, when: str = "at", call: ast.expr | None = None) -> list[State] | None:
    """Every frame's state, innermost first. None in the prelude or a comprehension: Python cannot resume."""
    found: list[State] = []
    for frame in [t.frame, *t.callers[::-1]]:
        loop = found[-1].frame.consumer if found else None
        if (
            frame.is_prelude
            or frame.statement is None
            or not frame.is_resumable
            or (found and not (call or loop))
        ):
            return None
        where = (frame.statement, when, call) if loop is None else (loop.loop.body[-1], "after", None)
        found.append(State(frame, dict(frame.variables), *where))
        when, call = "at", frame.call
    return found


def checkpoint(t: Tracer, when: str = "at", in_cells: Iterable[str] = ()) -> None:
    """Make a checkpoint here, if Python could resume. `in_cells` are variables just stored in their cells."""
    if (now := states(t, when)) is not None:
        now[0].variables.update(left_in_cells(now[0].variables, in_cells))
        timestamp = t.b.facts.now
        t.b.checkpoint(lambda: _Suspending(t, now, timestamp=timestamp).suspension(pending=False))


def left_in_cells(variables: dict[str, Value], names: Iterable[str]) -> dict[str, Value]:
    """What these variables become once Python has assigned them. One that is read from its cell stays so."""
    return {name: IN_CELL for name in names if not is_cell(variables.get(name))}


def while_calling(t: Tracer, call: ast.expr | None) -> WayOut | None:
    """The exit that the caller takes when a function that it has called exits."""
    now = None if call is None else states(t, call=call)
    return None if now is None else _Suspending(t, now).suspension(pending=True)


def note_done(t: Tracer, node: ast.AST, value: Value) -> None:
    """Note a subexpression's value. Python must not redo it: it may have written, or read before a write."""
    frame = t.frame
    if frame.statement is not None and hasattr(node, "lineno"):  # or else the tracer has made the node up
        earlier = frame.variables.get(DONE)
        frame.variables[DONE] = Done(node, value, earlier if isinstance(earlier, Done) else None)
        if t.b.needs_checkpoint():
            checkpoint(t)


# Errors


def watch_for_errors(t: Tracer, *, head: bool = False) -> None:
    """Mark the exit that the current statement takes if it raises, unless the previous mark still serves."""
    t.b.is_in_try = any(each.cleanups for each in (t.frame, *t.callers))
    handled = _state_for_handlers(t) if t.b.is_in_try or t.is_watched_outside else []
    t.b.is_watched = handled is None or bool(handled) or t.is_watched_outside
    if handled is None:
        raise Unsupported(
            "a `try` in a function that a comprehension or a library function calls is not compiled"
        )
    if handled and not t.request.native:
        raise Unsupported("a handler could look at variables that are assigned just before")
    key = [_identity(each) for each in handled]
    marks = [each for each in t.error_marks if t.b.recall(each.op)]
    if key == (marks[-1].key if marks else []):
        return
    way_out = _Suspending(t, handled, Sight.ON_ERROR).suspension(pending=True) if handled else (None, ())
    op = t.b.add(array.CheckpointOp.of(*way_out))
    op.attributes |= {array.HEAD: UnitAttr()} if head else {}
    t.b.remember(op, True)
    t.error_marks = [*marks, ErrorMark(op, key, handled)]


class ErrorMark(NamedTuple):
    op: array.CheckpointOp
    key: list[object]
    states: list[State]  # kept alive, so that the ids in `key` are not reused


def _identity(state: State) -> object:
    place = state.frame.source.outline.positions[state.statement]
    names = _needed(state)
    return id(place.block) if state.when == "raising" else (state.statement, state.call), [
        (name, id(state.variables[name])) for name in names
    ]


def _state_for_handlers(t: Tracer) -> list[State] | None:
    """The frames from the innermost that has a handler outwards. Empty if no state is needed."""
    frames, root = [*t.callers, t.frame], t.root
    for depth in reversed(range(len(frames))):
        frame = frames[depth]
        if frame.is_prelude or frame.names is not None or frame.statement is None:
            continue
        is_root = root is not None and frame is root.frame
        within = frame.source.outline.within_handler(
            frame.statement, root.site.block if root and is_root else None
        )
        if within is None and not (is_root and t.is_watched_outside):
            continue
        statement = within or frame.source.outline.within(frame.statement, root.site.block if root else [])
        found, call = [State(frame, dict(frame.variables), statement, "raising", None)], frame.call
        if within is None and root and not any(name in root.changed for name in _needed(found[0])):
            return []
        for caller in frames[:depth][::-1]:
            if caller.is_prelude or caller.names is not None or caller.statement is None or call is None:
                return None
            found.append(State(caller, dict(caller.variables), caller.statement, "at", call))
            call = caller.call
        return found
    return []


def _needed(state: State) -> list[str]:
    """The names that Python needs to resume a frame: its live variables, and then the hidden ones."""
    source, statement = state.frame.source, state.statement
    liveness, numbers = source.liveness, source.outline.numbers
    if state.when == "at":
        live = liveness.before[statement] | (liveness.after[statement] if DONE in state.variables else set())
    else:
        live = (liveness.after if state.when == "after" else liveness.on_error)[statement]
    around = [each for each, _ in source.outline.around(statement)]
    extras = [f"{TRIPS}{numbers[each]}" for each in source.outline.loops_around(statement)]
    for each in [statement, *around] if state.when == "after" else around:
        for way in ("break", "continue", "return") if isinstance(each, ast.Try | ast.With) else ():
            extras.append(leaving := f"{LEAVING}{numbers[each]}_{way}")
            if leaving in state.variables:  # what the jump needs may be dead on the way past the statement
                live = live | source.locals
    return [name for name in (*sorted(live), *extras, MADE) if name in state.variables]


class _Suspending(outputs.Results):
    def __init__(
        self, t: Tracer, frames: Sequence[State], sight: Sight = Sight.LAST, timestamp: int | None = None
    ) -> None:
        super().__init__(t, sight, timestamp)
        self.python_goes_on, self._states = True, {each.frame: each for each in frames}
        self._cells: dict[Frame, int] = {}
        self._unfilled: list[Frame] = []
        self._generators: list[int] = []

    def suspension(self, *, pending: bool) -> WayOut:
        waited_for = self.leaf(sig.Passed(sig.PENDING)) if pending else self.constant(None)
        frames = [self._frame(each) for each in list(self._states.values())]
        while self._unfilled:
            self._fill(self._unfilled.pop())
        generators = self.part("tuple", *self._generators)
        return self.way_out(self.part("suspension", waited_for, generators, *frames), suspends=True)

    def _generator(self, state: State) -> int:
        self._states[state.frame] = state
        self._generators.append(made := self.part("generator", self._frame(state)))
        return made

    def _frame(self, state: State) -> int:
        frame, statement, root = state.frame, state.statement, self._t.root
        site = root.site if root is not None and frame is root.frame else None
        extras = {
            name: self._extra(name, state)
            for name in _needed(state)
            if name.startswith((TRIPS, LEAVING, MADE))
        }
        extras |= dict(self._done(state)) if state.when == "at" else {}
        if site is not None and site.watched is not None:
            extras[HELD] = self.add(
                Unread(sig.Item(self.inputs.unguarded(sig.Argument(CALLOUTS)), HELD), HELD)
            )
        point = Point(
            frame.source.outline.numbers[statement],
            state.when,
            tuple(extras),
            None if state.call is None else part_number(statement, state.call),
            None if site is None else site.number,
            None if site is None else self._t.plan.end,
            frame.source.text,
        )
        function, cells = self.add(frame.function or frame.owner), self._cells_of(frame)
        return self.part("frame", self.constant(point), function, cells, self.part("tuple", *extras.values()))

    def _extra(self, name: str, state: State) -> int:
        value = state.variables[name]
        if isinstance(value, Paused):
            return self._generator(value.state)
        if not name.startswith(TRIPS) or value is RUNNING:
            return self.add(value)
        assert isinstance(value, tuple)
        if value[0] is None:
            raise Unboxable("a loop is over a generator")
        return self.part("trips", *map(self.add, value))

    def _done(self, state: State) -> Iterator[tuple[str, int]]:
        """The outermost evaluated subexpressions, and the parts of a `+=` target, which its store needs."""
        done, statement = state.variables.get(DONE), state.statement
        covered = set(ast.walk(state.call)) if state.call else set()
        while isinstance(done, Done):
            node, value, done = done.node, done.value, done.earlier
            if node not in covered:
                is_updated = isinstance(statement, ast.AugAssign) and node in (statement, statement.target)
                covered |= {node} if is_updated else set(ast.walk(node))
                covered |= set(ast.walk(statement.value)) if node is statement else set()  # type: ignore[attr-defined]
                yield f"{DONE}{part_number(statement, node)}", self.add(value)

    def _cells_of(self, frame: Frame) -> int:
        """A frame's cells. They are filled last, since a function among its variables may refer to them."""
        if frame not in self._cells:
            root = self._t.root
            is_root = root is not None and frame is root.frame
            self._cells[frame] = self.leaf(sig.Passed(root.cells)) if root and is_root else self.part("cells")
            self._unfilled.append(frame)
            for name, value in () if is_root else self._states.get(frame, frame).variables.items():
                if is_cell(value):
                    self.part("share", self._cells[frame], self.constant(name), self.add(value))
        return self._cells[frame]

    def _fill(self, frame: Frame) -> None:
        root, state, cells = self._t.root, self._states.get(frame), self._cells[frame]
        variables = frame.variables if state is None else state.variables
        names = sorted(frame.source.liveness.captured & variables.keys()) if state is None else _needed(state)
        if root is not None and frame is root.frame:
            stored = cell_stores(self._t, variables, frozenset(names))
            self.stores += [(cells, cell, self.add_variable(*variable)) for cell, variable in stored.items()]
        else:
            bound = (name for name in names if frame.owns(name) and variables[name] is not UNBOUND)
            plain = (name for name in bound if not is_cell(variables[name]))
            self.stores += [(cells, name, self.add_variable(name, variables[name])) for name in plain]

    def new(self, value: Value) -> int:
        if (
            isinstance(value, Sparse)
            and value.slot is None
            and (value.pending_sort or self._t.b.is_elsewhere)
        ):
            raise Unboxable("a sparse matrix that Python needs may change meanwhile")
        if isinstance(value, Generator):
            frame = value.frame
            return self._generator(State(frame, frame.variables, frame.source.body[0], "at", None))
        if isinstance(value, Iteration) and value.recipe is not None:
            return self.part("trips", self.add(value.recipe))
        return self._function(value) if isinstance(value, Closure) else super().new(value)

    def _function(self, closure: Closure) -> int:
        owner = closure.frame.owner
        if closure.source.span is not None:
            scopes = self.part("tuple", *map(self._scope, closure.frame.with_parents()))
            return self.part("comprehension", self.add(owner), self.constant(closure.source.span), scopes)
        if owner.slot is None or (number := code_number(closure.source, owner.function.__code__)) is None:
            return super().new(closure)
        named = self.add(DictValue(closure.keyword_defaults))
        scopes = self.part("tuple", *map(self._scope, closure.frame.with_parents()))
        return self.part(
            "function", self.add(owner), self.constant(number), self.add(closure.defaults), named, scopes
        )

    def _scope(self, frame: Frame) -> int:
        cells, root = self._cells_of(frame), self._t.root
        if root is not None and frame is root.frame:
            cells = self.part("named cells", self.constant(root.site.cells), cells)
        return self.part(
            "tuple", self.constant(frame.source.locals if frame.names is None else frame.names), cells
        )


def cell_stores(t: Tracer, variables: dict[str, Value], live: frozenset[str]) -> dict[int, tuple[str, Value]]:
    """The stores that bring the root's cells up to date. A dead variable's old object is released."""
    assert t.root is not None
    site, stores = t.root.site, dict[int, tuple[str, Value]]()
    for name in sorted(t.root.changed.intersection(site.cells)):
        value, cell = variables.get(name), site.cells.index(name)
        if name in variables and (isinstance(value, Unread) or value is IN_CELL or is_cell(value)):
            continue
        if name in variables and (name in live or value is UNBOUND):
            stores[cell] = name, value
        elif name not in live and not name.startswith(TEMPORARY) and _holds_object(t, cell):
            stores[cell] = name, None
    return stores


def _holds_object(t: Tracer, cell: int) -> bool:
    assert t.root is not None
    thing = t.inputs.peek(sig.Cell(t.root.cells, cell))
    return not (thing is None or thing is MISSING or is_number(thing) or isinstance(thing, np.generic))


def note_release(t: Tracer, name: str) -> None:
    """The root's variable is deleted, or set to None. Only Python can let go of the object in its cell."""
    assert t.root is not None and t.frame.statement is not None
    if t.may_call_out and any(name in assigned(each) for each in (*t.plan.callouts, *t.plan.headers)):
        raise Unsupported("it lets go of an object, which may have a finaliser")
    if not t.may_call_out and _holds_object(t, t.root.site.cells.index(name)):
        t.findings.releases = t.findings.releases or t.frame.statement


def leave_site(t: Tracer, signal: int, live: frozenset[str], result: Sequence[Value] = ()) -> NoReturn:
    """End the program, and give Python the position of the next statement, or a signal."""
    assert t.root is not None
    stores = cell_stores(t, t.root.frame.variables, live)
    stores |= {t.root.site.cells.index(RESULT): (RESULT, value) for value in result}
    outputs.leave(t, signal, t.root.cells, stores)
