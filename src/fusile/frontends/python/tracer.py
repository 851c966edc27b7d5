"""Runs a function's statements on values that stand for run-time data, building the program as it goes."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from types import UnionType

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import Scalar, ScalarType
from fusile.frontends.python import (
    attributes,
    callouts,
    calls,
    exits,
    expressions,
    limits,
    operators,
    planning,
    registry,
    statements,
    wide,
)
from fusile.frontends.python.checkpoints import ResumableBuilder
from fusile.frontends.python.expressions import condition
from fusile.frontends.python.flow import Flow
from fusile.frontends.python.functions import Function
from fusile.frontends.python.heap.access import Heap
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.identity.nans import Nans
from fusile.frontends.python.identity.tuples import Tuples
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.objects import (
    EQUIVALENTS,
    Delegated,
    DictValue,
    Frame,
    Iteration,
    ListValue,
    LiveFunction,
    items_of,
    tuple_like,
)
from fusile.frontends.python.plans import Plan, Request, Retrace
from fusile.frontends.python.source import Source
from fusile.frontends.shared.builder import Place
from fusile.frontends.shared.facts import CHECKED
from fusile.frontends.shared.values import SERIALS, Raises, Union, Unsupported, Value, is_nan, narrowed
from fusile.operations import BOOL, DType
from fusile.runtime import signature as sig
from fusile.runtime.suspension import DONE


def _first_of(
    kinds: tuple[type, ...], value: Value, deep: bool
) -> tuple[Value, Callable[[Value], Value]] | None:
    """A part of the value that is of these kinds, and a way to rebuild it with that part replaced."""
    if isinstance(value, kinds):
        return value, lambda each: each
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else items_of(value)
    for place, part in enumerate(parts or ()):
        if (deep or isinstance(part, kinds)) and (found := _first_of(kinds, part, deep)):
            inner, rebuild = found

            def around(each: Value, place: int = place, rebuild: Callable[[Value], Value] = rebuild) -> Value:
                assert parts is not None
                new = (*parts[:place], rebuild(each), *parts[place + 1 :])
                if isinstance(value, slice):
                    return slice(*new)
                return replace(value, items=new) if isinstance(value, ListValue) else tuple_like(value, new)

            return inner, around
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
        self, b: ResumableBuilder, inputs: Inputs, frame: Frame, request: Request, plan: Plan
    ) -> None:
        super().__init__(b, inputs, frame)
        self.request, self.plan = request, plan
        self.root: exits.Root | None = None  # unless the whole function is compiled
        self.findings = planning.Findings()
        self.functions: list[Function] = []
        self.inlined: dict[Source, list[Block]] = {}  # the blocks that hold each large helper
        self.settled_tests: dict[ast.expr, bool] = {}  # periodic tests whose outcome is known here
        self.error_marks: list[exits.ErrorMark] = []
        self.is_watched_outside = False  # Python's own handlers or closures may look at the root's variables
        self.lines: set[tuple[str, int]] = set()
        self._splits = 0  # how deeply calls of `split` are nested
        self._sources: set[Source] = set()
        self.allow_for(frame.source)
        self.heap, self.tuples = Heap(self), Tuples(self)
        self.b.view_ids.are_given = self.tuples.are_followed
        self.nans = Nans(inputs, are_followed=self.tuples.are_followed)
        self.last_named = -1  # a list or a dict with a later serial is in none of the root's variables
        self.function_start = -1  # the timestamp at which the body of a called function began
        self.path: list[ast.AST] = []  # the statements and expressions that are under way, in all frames

    def allow_for(self, source: Source) -> None:
        """On the first visit to a function, raise the budget of visits in proportion to its size."""
        if source not in self._sources:
            self._sources.add(source)
            self.visits_left += limits.VISITS_PER_NODE * source.size

    def call(self, function: Value, *arguments: Value, **keywords: Value) -> Value:
        return calls.call(self, function, arguments, keywords)

    def binary(self, name: str, left: Value, right: Value) -> Value:
        apply = functools.partial(operators.binary, self, name)
        return self.each_type(apply, left, right, deep=False, exact=True)

    def truth(self, value: Value) -> Scalar:
        return expressions.truth(self, value)

    def item(self, source: Value, key: Value) -> Value:
        return expressions.get_item(self, source, key)

    def attribute(self, owner: Value, name: str) -> Value:
        return attributes.read(self, owner, name)

    def name(self, name: str) -> Value:
        return expressions.read_name(self, name)

    def rule(self, name: str) -> Value:
        return registry.prelude_function(name)

    def rule_for(self, owner: Value, operation: str) -> Value:
        if (found := registry.find(f"{family_of(owner)} {operation}")) is None:
            what = f"`{operation}` of" if operation[0] == "." or operation == "in" else "this operation on"
            raise Unsupported(f"{what} {operators.describe(owner)} is not compiled")
        return found

    def on(self, owner: Value, operation: str, *arguments: Value) -> Value:
        """An operation on a container, a string or an instance."""
        return self.call(self.rule_for(owner, operation), owner, *arguments)

    def call_for(self, function: Value, *arguments: Value, at: type | UnionType | tuple[()]) -> Value:
        """A call whose result is the current expression's value, if that node is of the type `at`."""
        node = self.path[-1]
        is_own = isinstance(node, at) and not self.frame.is_prelude
        return calls.call(
            self, function, arguments, {}, node if is_own and isinstance(node, ast.expr) else None
        )

    def delegate(self, call: Delegated, node: ast.expr | None = None) -> Value:
        return calls.call(self, self.inputs.read(sig.Named(EQUIVALENTS, call.name)), call.arguments, {}, node)

    def bound_arguments(
        self, function: LiveFunction, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        return calls.bind_without_source(self, function, arguments, keywords)

    def site(self) -> Hashable:
        """Where a container is made. It is the same in every attempt."""
        return tuple(self.path)

    def placed(self, value: Value, part: Hashable) -> Value:
        """A list or a dict that has just been made, though it is not the value of the current expression."""
        if (
            isinstance(value, ListValue | DictValue)
            and not value.sites
            and getattr(value, "slot", None) is None
        ):
            return self.heap.placed(value, (self.site(), part))
        return value

    def note_identity(self, value: Value) -> None:
        """Any tuple or NaN that has not been met yet is made here."""
        self.tuples.note(value)
        is_users_nan = is_nan(value) and not self.frame.is_prelude
        if is_users_nan and self.function_start < 0 and not self.b.has_looped_since(-1):
            self.nans.note_made_once(value)

    def kept(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        """Values that may be used twice. An `Iteration` would start afresh, where Python's is used up."""
        if _has_too_many_items(values):
            raise Unsupported("a long list is not compiled; use an array")
        if self.frame.is_prelude or self.frame.is_borrowed:
            return values
        return tuple(
            self.delegate(Delegated("each", one)) if isinstance(one, Iteration) else one for one in values
        )

    def split(self, value: Union, use: Callable[[Value], Value]) -> Value:
        """As `Flow.split`, but an alternative that is None or a huge integer exits if it does not compile."""

        def of_one(each: Value) -> Value:
            if not (each is None or (type(each) is int and abs(each) >= CHECKED)):
                first, made = next(SERIALS), use(each)
                is_new = isinstance(made, ListValue | DictValue) and made.serial > first
                return self.placed(made, "alternative") if is_new else made  # the join would hide its site
            if (key := (self.site(), self._splits, each)) in self.plan.left_to_python:
                raise Raises
            try:
                return use(each)
            except Unsupported as refusal:
                if str(refusal) in limits.WITHOUT_REGIONS or (each is None and refusal.trail):
                    raise
                self.plan.left_to_python.add(key)
                raise Retrace from None

        self._splits += 1
        try:
            return super().split(value, of_one)
        finally:
            self._splits -= 1

    def split_outermost(self, use: Callable[..., Value], *values: Value) -> Value:
        """`each_type`, but a tuple's items keep their several types."""
        return self.each_type(use, *values, deep=False)

    def each_type(
        self, use: Callable[..., Value], *values: Value, deep: bool = True, exact: bool = False
    ) -> Value:
        """`use(*values)`, built once for each combination of types that the values may have.

        Wide integers are narrowed to a word first, unless `exact` says that `use` handles them.
        """
        found = _first_of((Union,) if exact else (Union, *wide.KINDS), values, deep)
        if found is None:
            return use(*values)
        part, rebuild = found

        def with_part(each: Value) -> Value:
            narrower = self.refined(values, lambda _: narrowed(rebuild(each), tuple))
            return self.each_type(use, *narrower, deep=deep, exact=exact)

        return (
            self.split(part, with_part)
            if isinstance(part, Union)
            else with_part(wide.in_a_word(self.b, part))
        )

    def assign(self, target: ast.expr, value: Value) -> None:
        statements.assign(self, target, value)

    # Statements

    @property
    def is_at_root(self) -> bool:
        return self.root is not None and self.frame is self.root.frame

    @property
    def may_call_out(self) -> bool:
        return self.is_at_root and self.root is not None and self.root.site.watched is not None

    def is_root_loop(self, node: ast.stmt) -> bool:
        return self.may_call_out and self.root is not None and node is self.root.site.statement

    def run(self, block: Sequence[ast.stmt]) -> None:
        if self.frame.is_prelude:
            for node in block:
                statements.run(self, node)
            return
        for part in planning.parts_of(block, self.plan):
            self._run_part(part)
        if block and self.b.needs_checkpoint():
            self.checkpoint_after(block[-1])

    def _run_part(self, part: Sequence[ast.stmt]) -> None:
        """One statement, or several that Python runs together."""
        node, start, filename = part[0], planning.Start.of(self), self.frame.source.filename
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return  # a docstring
        self.lines |= {(filename, each.lineno) for each in part if not self.frame.is_borrowed}
        try:
            self.arrive_at(node)
            if node in self.plan.traps:
                self.findings.traps.add((filename, node))
                self.b.take_exit()
            if node in self.plan.callouts:
                callouts.run(self, part)
            else:
                statements.run(self, node)
                self.findings.note_weight(self, node, start)
        except Unsupported as refusal:
            if self.plan.knowledge.is_stale:  # it may come of a kind that was not known
                raise Retrace from None
            if self.frame.is_borrowed:
                raise
            refusal.place = refusal.place or (filename, node.lineno)
            planning.revise(self, node, refusal, start)
            if node not in self.plan.callouts or self.b.block is not start.block:
                raise Retrace from None
            # Going on finds the other callouts in this same attempt, though its code is of no use.
            self.findings.is_spoiled, self.frame.variables = True, start.variables
            self._run_part(part)

    def arrive_at(self, node: ast.stmt, *, head: bool = False, checkpoints: bool = True) -> None:
        """At the `head` of a loop, it is between two trips."""
        frame, source = self.frame, self.frame.source
        if frame.is_prelude:
            return
        frame.statement = node
        if not frame.is_borrowed:
            self.b.place = Place(source.filename, source.name, node.lineno)
        frame.variables.pop(DONE, None)
        exits.watch_for_errors(self, head=head)
        if checkpoints and self.b.needs_checkpoint():
            exits.checkpoint(self)

    def checkpoint_after(self, node: ast.stmt) -> None:
        if not self.frame.is_prelude:
            statement, self.frame.statement = self.frame.statement, node
            exits.checkpoint(self, "after")
            self.frame.statement = statement

    @contextlib.contextmanager
    def in_header(self, node: ast.stmt) -> Iterator[None]:
        """What does not compile here needs no more than a callout for the statement's header."""
        try:
            yield
        except Unsupported as refusal:
            refusal.trail += (planning.Header(node),)
            raise

    def test(self, node: ast.If | ast.While) -> Scalar:
        if node in self.plan.headers:
            return callouts.test(self, node)
        with self.in_header(node):
            return condition(self, node.test)

    def query(self, what: str, dtype: DType) -> Scalar:
        return self.b.add(array.QueryOp.of(what, results=[ScalarType.of(dtype)])).results[0]

    def unchanged(self) -> Scalar:
        return self.query("unchanged", BOOL)

    @contextlib.contextmanager
    def in_function(self, body: Block) -> Iterator[None]:
        b = self.b
        outer = self.callers, self.frame, self.error_marks, self.is_watched_outside, b.is_watched, b.place
        self.callers, self.error_marks, self.is_watched_outside = [], [], b.is_watched
        path, self.path = self.path, []
        start, self.function_start = self.function_start, b.facts.tick()
        try:
            with b.in_function(body):
                yield
        finally:
            self.callers, self.frame, self.error_marks, self.is_watched_outside, b.is_watched, b.place = outer
            self.path, self.function_start = path, start
