"""Builds a helper as a function of its own, for recursion, or so that a large one is compiled once.

Its parameters and results are patterns, as at a join. It may use what the program reads on entry as it likes;
`lifting.py` then turns those values into further parameters.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import UNREACHABLE, ScalarType
from fusile.frontends.python import exits
from fusile.frontends.python.checkpoints import Unboxable
from fusile.frontends.python.flow import Target
from fusile.frontends.python.heap import variables
from fusile.frontends.python.heap.values import Ref, has_own_class
from fusile.frontends.python.identity.joining import IdentityGeneraliser
from fusile.frontends.python.objects import Closure, Frame
from fusile.frontends.python.operators import is_constant
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import CARRIED, Bounds
from fusile.frontends.shared.flow import Edge
from fusile.frontends.shared.joining import kind_of
from fusile.frontends.shared.patterns import Bindings, Join
from fusile.frontends.shared.values import Union, Unsupported, Value, settled
from fusile.operations import BOOL, INT64
from fusile.runtime.finish import UNBOUND
from fusile.runtime.suspension import MADE

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_MOST_ATTEMPTS, _MOST_FUNCTIONS = 10, 24
_CAPTURED = "captured "  # begins the names of the variables that an inner function takes from its parent


class _Generaliser(IdentityGeneraliser):
    """For parameters and results. Only entry values may stay fixed, and ints get a loop's widest bounds."""

    def __init__(self, t: Tracer, frame: Frame) -> None:
        super().__init__(t.b, t.tuples, t.nans, 0, loop=False, widens=frame.follows_numba)

    def _range(self, samples: Sequence[Value]) -> Bounds:
        return Bounds(-CARRIED, CARRIED)


@dataclass(eq=False)
class Function:
    name: str
    key: Hashable
    calls: list[Edge[Value]]  # the samples of its parameters
    returns: list[Edge[Value]] = field(default_factory=list)  # and of its result
    writes: bool = False  # to memory that it has not allocated
    is_open: bool = True  # its body is being built
    is_recursive: bool = False
    holds: bool = True  # whether all that this attempt assumed of the recursive calls is true
    parameters: Join[Builder, Value] = field(init=False)
    results: Join[Builder, Value] | None = field(init=False)
    holder: array.ScopeOp = field(init=False)  # of the body, until it is lifted


def call(t: Tracer, frame: Frame) -> Value:
    """Call the helper, building it first if no earlier version fits. `frame` has the arguments bound."""
    b, edge = t.b, Edge(Target(-1), t.b.block, _arguments(t, frame), t.b.facts.now)
    kinds = tuple((name, _kind_of(b, value)) for name, value in edge.values.items())
    key = frame.source, frame.owner.slot, b.is_watched, kinds
    alike = [each for each in t.functions if each.key == key]
    for function in alike[::-1]:
        if (bindings := _bound(t, function, edge)) is not None:
            return _invoke(t, function, bindings, frame)
        if function.is_open:  # so it must be built again, for this call too
            function.calls.append(edge)
            function.holds = False
            b.leave(UNREACHABLE)
    if len(t.functions) >= _MOST_FUNCTIONS:
        raise Unsupported("a recursive function is called with too many kinds of argument")
    name = f"{frame.source.name.strip('<>')}.{len(t.functions)}"
    function = Function(name, key, [*(alike[-1].calls if alike else ()), edge])
    _build(t, function, frame)
    bindings = _bound(t, function, edge)
    assert bindings is not None
    return _invoke(t, function, bindings, frame)


def _kind_of(b: Builder, value: Value) -> Hashable:
    """Calls with arguments of equal kinds share a function. A node that may be None is of one kind."""
    is_linked = value is None or (isinstance(value, Ref) and has_own_class(value))
    return Union if is_linked or isinstance(value, Union) else kind_of(b, value)


def _arguments(t: Tracer, frame: Frame) -> dict[str, Value]:
    values = {name: t.refined(t.variable(frame, name), settled) for name in frame.variables}
    if (parent := frame.parent) is not None:
        if parent.parent is not None:
            raise Unsupported("a recursive inner function is nested too deeply")
        for name in sorted(parent.source.liveness.captured & parent.variables.keys()):
            value = t.refined(t.variable(parent, name), settled)
            is_sibling = isinstance(value, Closure) and value.frame is parent
            values |= {} if is_sibling or value is UNBOUND else {_CAPTURED + name: value}
    return values


def _bound(t: Tracer, function: Function, edge: Edge[Value]) -> Bindings[Builder] | None:
    bindings = Bindings[Builder](t.b, t.b.exit_unless, edge.timestamp)
    return bindings if function.parameters.bind(edge.values.values(), bindings) else None


def _invoke(t: Tracer, function: Function, bindings: Bindings[Builder], frame: Frame) -> Value:
    b, results = t.b, function.results
    function.is_recursive |= function.is_open
    types = [ScalarType.of(BOOL), *(results.types if results else ())]
    op = b.add(array.InvokeOp.of(function.name, function.parameters.operands(bindings), (), results=types))
    if function.writes:
        b.version += 1
        b.spoil()
    try:
        way_out = exits.while_calling(t, frame.call)
    except Unboxable:
        way_out = None
    b.add(array.CheckOp.of(op.results[0], *way_out or b.way_back()))
    if results is None:  # it has not been seen to return
        b.leave(UNREACHABLE)
    return results.receive(b, op.results[1:])[0]


def _build(t: Tracer, function: Function, model: Frame) -> None:
    """Build the body repeatedly, until its recursive calls agree with its parameters, results and writes."""
    known = len(t.functions)
    for _ in range(_MOST_ATTEMPTS):
        t.functions[known:] = [function]
        function.parameters = _Generaliser(t, model).join(function.calls)
        function.results = _Generaliser(t, model).join(function.returns) if function.returns else None
        function.holds, was_recursive = True, function.is_recursive
        function.holder = array.ScopeOp.of(0, body=Block(arg_types=function.parameters.types))
        with t.in_function(function.holder.body):
            _attempt(t, function, model)
        if function.holds and function.is_recursive == was_recursive:
            function.is_open = False
            return
        for each in t.functions[known:]:
            t.b.discard_detached(each.holder)
    raise Unsupported("the arguments or the result of a recursive function keep changing their type or shape")


def _attempt(t: Tracer, function: Function, model: Frame) -> None:
    b, body = t.b, function.holder.body
    t.frame = frame = _frame(
        model, dict(zip(function.calls[0].values, function.parameters.receive(b, body.args)))
    )
    frame.on_return, writes = Target(next(b.labels)), b.outside_writes

    def run() -> None:
        t.arrive_at(frame.source.body[0])
        if function.is_recursive:
            levels, stack = t.query("levels", INT64), t.query("stack", BOOL)
            b.raise_unless(b.at_least(b.poly(levels), 1), RecursionError, "maximum recursion depth exceeded")
            b.insist(stack)
        variables.open_cells(t, frame)
        t.run(frame.source.body)
        t.jump(frame.on_return, frame.variables.get(MADE))

    scope = b.add(array.ScopeOp.of(frame.on_return.label, body=Block()))
    with b.inside(scope.body):
        t.follow(run)
    edges = t.take_edges(frame.on_return)
    if b.outside_writes > writes and not function.writes:
        function.writes, function.holds = True, function.holds and not function.is_recursive
    if edges and not function.is_recursive:
        function.results = _Generaliser(t, model).join(edges)
    sent = [function.results and t.send(function.results, each) for each in edges]
    if not all(sent):
        function.returns, function.holds = function.returns + edges, False
    elif function.results is None:
        b.add(array.LeaveOp.of(UNREACHABLE, ()))
    else:
        typed = array.ScopeOp.of(
            *scope.form, results=function.results.types, body=scope.regions[0].detach_block(0)
        )
        body.erase_op(scope)
        b.add(array.ReturnOp.of(tuple(b.add(typed).results)))


def _frame(model: Frame, values: dict[str, Value]) -> Frame:
    """An inner function gets a copy of its parent's frame, in which the functions refer to that copy."""
    own = {name: value for name, value in values.items() if not name.startswith(_CAPTURED)}
    if model.parent is None:
        return Frame(model.source, model.owner, own, function=model.function)
    taken = {name.removeprefix(_CAPTURED): value for name, value in values.items() if name not in own}
    parent = Frame(model.parent.source, model.owner, taken)
    for name, value in model.parent.variables.items():
        if isinstance(value, Closure) and value.frame is model.parent:
            if not all(map(is_constant, [*value.defaults, *value.keyword_defaults.values()])):
                raise Unsupported(
                    "an inner function beside a recursive one has a default that is no constant"
                )
            taken[name] = dataclasses.replace(value, frame=parent)
    assert isinstance(model.function, Closure)
    return Frame(
        model.source, model.owner, own, parent, function=dataclasses.replace(model.function, frame=parent)
    )
