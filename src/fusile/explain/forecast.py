"""Foresees how a function that does not compile whole is cut into regions, without running any of it.

It offers each statement to the driver's compiler, as a hook would. After a region, variables hold stand-ins
of the right types. What Python computes is unknown.
"""

import ast
import inspect
import re
import types
from collections import ChainMap
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.analysis.line_notes import Line
from fusile.driver import compiler
from fusile.driver.backends.interface import Code
from fusile.explain.heat import runs_of
from fusile.explain.stand_ins import leave_region
from fusile.frontends.python.liveness import TEMPORARY, assigned, inner_blocks, used
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.frontends.python.sites import RETURNED, Site
from fusile.frontends.python.source import NoSource, is_users_helper, source_of
from fusile.frontends.python.splitting import Split, may_start_region
from fusile.options import Options

_ASSUMING_NOTHING: list[dict[str, Any]] = [{}, {}]  # after two compilations, the tracer follows both branches
_LEAVES_BLOCK = (ast.Return, ast.Raise, ast.Break, ast.Continue)


class InPython(NamedTuple):
    """Python runs the statement, or the header of a compound one. `place` is where the reason lies."""

    statement: ast.stmt
    filename: str
    reason: str
    place: Line


class Unprofitable(NamedTuple):
    """These lines would compile, but Python runs them."""

    lines: set[Line]


class Visited(NamedTuple):
    """Python comes to this line about so many times in a call."""

    line: Line
    heat: float


class Undecided(NamedTuple):
    """The line uses values whose types show only at run time."""

    line: Line
    origins: frozenset[Line]  # where Python computes them
    outlook: str | None  # what happens if they turn out to be arrays or numbers


class _Unknown(NamedTuple):
    origins: frozenset[Line]


Event: TypeAlias = Trace | InPython | Unprofitable | Undecided | Visited
Variables: TypeAlias = dict[str, Any]


def forecast(
    function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any], options: Options
) -> Iterator[Event]:
    """What is expected to become of each statement, in order. A `Trace` is a region that compiles."""
    return _Forecast(function, options, [function]).call(args, kwargs)


def is_native(options: Options) -> bool:
    """Whether the host program will be machine code."""
    return options.target in (None, "cpu")


def _guesses() -> list[Any]:
    return [np.ones(256), np.ones((256, 256)), np.zeros(256, np.int64), [np.ones(256)] * 2, 1.0, 1]


def _header_names(statement: ast.stmt) -> frozenset[str]:
    """The names that a statement reads before any block inside it runs."""
    if not inner_blocks(statement):
        return used(statement)
    parts = (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr | ast.withitem))
    return frozenset[str]().union(*map(used, parts))


def _kind(thing: Any) -> Any:
    if isinstance(thing, np.ndarray):
        return thing.dtype, thing.ndim
    return type(thing) if isinstance(thing, int | float | complex | np.generic) else id(thing)


def _first_item(statement: ast.stmt, variables: Variables) -> Variables:
    """A sample value for a loop's variable, if its type is evident."""
    match statement:
        case ast.For(ast.Name(name), ast.Call(ast.Name("range"))):
            return {name: 0}
        case ast.For(ast.Name(name), ast.Name(items)):
            found: Any = variables.get(items)
            if type(found) in (list, tuple) or (type(found) is np.ndarray and found.ndim):
                return {name: found[0]} if len(found) else {}
    return {}


class _Forecast:
    def __init__(
        self, function: types.FunctionType, options: Options, seen: list[types.FunctionType], heat: float = 1
    ) -> None:
        """`seen` starts with the decorated function, and gains each helper that is looked into."""
        self.function, self.options, self.seen = function, options, seen
        split = Split(source_of(function))
        self.source, self.names = split.source, split.cells
        self.arguments: Variables = {}
        self.heat = heat  # of the block that it is in

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[Event]:
        bound = inspect.signature(self.function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        self.arguments = bound.arguments
        return self._block(self.source.body, dict(self.arguments))

    def _block(self, block: list[ast.stmt], variables: Variables) -> Generator[Event, None, bool]:
        """Updates the variables. Gives whether control may reach the end of the block."""
        position = 0
        while position < len(block):
            statement, line = block[position], (self.source.filename, block[position].lineno)
            runs = [self._runs(statement, each, variables) for each in inner_blocks(statement)[:1]]
            yield Visited(line, self.heat * max([1, *(each / 2 for each in runs)]))  # a header is half a trip
            unknown = {name for name, each in variables.items() if isinstance(each, _Unknown)}
            limit = len(block) if may_start_region(statement) else position + 1
            end = next((n for n in range(position, limit) if used(block[n]) & unknown), limit)
            site = Site(self.source, statement, self.names, end=max(end, position + 1))
            verdict: InPython | Undecided
            if end == position:
                verdict = self._guess(site, variables, used(statement) & unknown)
            else:
                try:
                    position = yield from self._region(site, variables)
                    continue
                except Refusal as refusal:
                    reason = "it raises an exception" if isinstance(refusal, WillRaise) else str(refusal)
                    verdict = InPython(statement, line[0], reason, refusal.place)
            is_idle = isinstance(verdict, Undecided) or _is_temporary(statement)
            if may_start_region(statement) or not is_idle:
                yield verdict
            result = _Unknown(verdict.origins if isinstance(verdict, Undecided) else frozenset([line]))
            yield from self._helper(statement, variables, result)
            if not (yield from self._in_python(statement, variables, result)):
                return False
            position += 1
        return position < RETURNED

    def _runs(self, statement: ast.stmt, block: list[ast.stmt], variables: Variables) -> float:
        return runs_of(statement, block, ChainMap(variables, self.function.__globals__))

    def _inner_block(
        self, statement: ast.stmt, block: list[ast.stmt], variables: Variables
    ) -> Generator[Event, None, bool]:
        outer = self.heat
        self.heat *= self._runs(statement, block, variables)
        goes_on = yield from self._block(block, variables)
        self.heat = outer
        return goes_on

    def _code(self, site: Site) -> Code:
        return Code(self.function, site, self.options._replace(strict=False))

    def _trace(self, site: Site, variables: Variables) -> tuple[Trace, tuple[types.CellType, ...]]:
        cells = tuple(
            types.CellType(variables[name]) if name in variables else types.CellType() for name in self.names
        )
        read = frozenset[str]().union(*map(used, site.block[site.position : site.end])) & variables.keys()
        invented = any(
            isinstance(variables[name], int | float | np.generic)
            and variables[name] is not self.arguments.get(name)
            for name in read
        )
        earlier, native = _ASSUMING_NOTHING if invented else [], is_native(self.options)
        try:
            return compiler.trace(self._code(site), [cells], {}, earlier, native=native), cells
        except WillRaise:
            if site.end is None or site.end == site.position + 1:
                raise
            # A later statement may be the cause.
            return self._trace(site._replace(end=site.end - 1), variables)

    def _region(self, site: Site, variables: Variables) -> Generator[Event, None, int]:
        region, cells = self._trace(site, variables)
        position = leave_region(region)
        for name, cell in zip(self.names, cells):
            try:
                variables[name] = cell.cell_contents
            except ValueError:
                variables.pop(name, None)
        try:
            yield compiler.judged(self._code(site), region, native=is_native(self.options))
        except compiler.Unprofitable:
            yield Unprofitable(region.lines)
        return position

    def _guess(self, site: Site, variables: Variables, unknown: frozenset[str]) -> InPython | Undecided:
        """Traces a statement with guessed operands, since some are refused whatever those turn out to be."""
        statement, refusals = site.statement, list[Refusal]()
        origins = frozenset[Line]().union(*(variables[name].origins for name in unknown))
        undecided = Undecided((self.source.filename, statement.lineno), origins, None)
        for guess in _guesses():
            try:
                self._trace(site, variables | dict.fromkeys(unknown, guess))
            except WillRaise:
                continue
            except Refusal as refusal:
                # Or else an array or a record might be called a list or a number.
                if type(guess) is np.ndarray or not re.search(r"\ba (list|number)\b", str(refusal)):
                    refusals.append(refusal)
            else:
                return undecided._replace(outlook="it compiles")
        callees = {
            node.func.id
            for node in ast.walk(statement)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        }
        reasons = {str(refusal) for refusal in refusals}
        quoted = {name for reason in reasons for name in re.findall(r"`(\w+)", reason)}
        if not refusals or unknown & callees:
            return undecided
        if len(reasons) == 1 and unknown.isdisjoint(quoted):
            return InPython(statement, self.source.filename, str(refusals[0]), refusals[0].place)
        return undecided._replace(outlook=f"Python runs it: {refusals[0]}")

    def _helper(self, statement: ast.stmt, variables: Variables, unknown: _Unknown) -> Iterator[Event]:
        """The events inside a helper that Python calls here, which is cut into regions in turn."""

        def value_of(node: ast.expr) -> Any:
            if not isinstance(node, ast.Name):
                return node.value if isinstance(node, ast.Constant) else unknown
            if node.id in self.source.locals or node.id in self.function.__code__.co_freevars:
                return variables.get(node.id, unknown)
            return self.function.__globals__.get(node.id, unknown)

        call = getattr(statement, "value", None)
        if (
            not isinstance(call, ast.Call)
            or not is_users_helper(callee := value_of(call.func), self.seen[0])
            or callee in self.seen
        ):
            return
        self.seen.append(callee)
        named = {keyword.arg or "**": value_of(keyword.value) for keyword in call.keywords}
        try:
            events = _Forecast(callee, self.options, self.seen, self.heat).call(
                list(map(value_of, call.args)), named
            )
        except (NoSource, TypeError):  # the arguments do not bind, as when some are starred
            return
        yield from events

    def _in_python(
        self, statement: ast.stmt, variables: Variables, unknown: _Unknown
    ) -> Generator[Event, None, bool]:
        blocks, item = inner_blocks(statement), _first_item(statement, variables)
        inside = frozenset[str]().union(*(assigned(each) for block in blocks for each in block))
        changed = {
            name for name in _header_names(statement) if isinstance(variables.get(name), list | dict | set)
        }
        own = assigned(statement.target) if isinstance(statement, ast.For) else frozenset()
        variables.update(dict.fromkeys((assigned(statement) - inside) | own | changed, unknown), **item)
        if not isinstance(statement, ast.If | ast.Match):
            for block in blocks:
                yield from self._inner_block(statement, block, variables)
            return not isinstance(statement, _LEAVES_BLOCK)
        outcomes = [] if getattr(statement, "orelse", None) else [dict(variables)]
        for block in blocks:
            if (yield from self._inner_block(statement, block, branch := dict(variables))):
                outcomes.append(branch)
        for name in {name for outcome in outcomes for name in outcome}:
            values = [outcome[name] for outcome in outcomes if name in outcome]
            variables[name] = (
                values[-1] if all(_kind(each) == _kind(values[0]) for each in values) else unknown
            )
        return bool(outcomes)


def _is_temporary(statement: ast.stmt) -> bool:
    return any(name.startswith(TEMPORARY) for name in assigned(statement))
