"""Emits a host program, at any stage, as a Python function: `main(inputs) -> (status, results)`.

`inputs` holds one item for each input word, and a buffer among the results is a single item.

A jump sets the flag `jump` to its label. What follows is skipped until that scope or loop clears it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.structure import argument_note
from fusile.dialects import array
from fusile.dialects.array import Scalar
from fusile.dialects.host import position_of
from fusile.errors import Position
from fusile.targets.python_expressions import Expressions, tuple_of
from fusile.targets.reference import memory, microkernels
from fusile.targets.reference.namespace import NAMES

Host: TypeAlias = Callable[[Sequence[Any]], tuple[int, tuple[Any, ...]]]

# CPython refuses a function with 20 loops, or 100 statements of any kind, inside one another.
_DEEPEST_LOOP, _DEEPEST_INDENT = 16, 80


class Line(NamedTuple):
    text: str
    position: Position | None


def load_host(function: func.FuncOp, kernels: Mapping[str, Callable[..., None]], **replaced: Any) -> Host:
    """A kernel is called with a `Buffer` for each pointer, and NumPy scalars.

    `replaced` stand in for the modules that the program calls, such as `memory` and `statements`.
    """
    emitter = HostEmitter()
    with emitter.function("main(inputs)", function):
        for argument in function.args:
            emitter.line(f"{emitter.name(argument)} = inputs[{argument_note(argument, 'word')}]")
    namespace = {**NAMES, "memory": memory, "microkernels": microkernels, "kernels": kernels}
    namespace |= emitter.constants | replaced
    exec(compile(emitter.text, "<fusile host>", "exec"), namespace)
    main: Host = namespace["main"]
    return main


class HostEmitter(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self.position: Position | None = None
        self._indent = self._loops = 0
        self._merged: dict[int, Sequence[SSAValue]] = {}  # what the jumps to each label assign
        self._jumping: set[Operation] = set()  # those that may leave the flag set
        self._helpers: list[list[Line]] = []

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    def line(self, text: str) -> None:
        self.lines.append(Line("    " * self._indent + text, self.position))

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._indent, length = self._indent + 1, len(self.lines)
        yield
        if len(self.lines) == length:
            self.line("pass")
        self._indent -= 1

    def assign(self, targets: Sequence[SSAValue], values: Sequence[Scalar | None]) -> None:
        items = (
            self.placeholder(to) if value is None else self.item(value) for to, value in zip(targets, values)
        )
        if changed := [pair for pair in zip(map(self.name, targets), items) if pair[0] != pair[1]]:
            names, sources = zip(*changed)
            self.line(f"{', '.join(names)} = {', '.join(sources)}")

    @contextmanager
    def function(self, header: str, function: func.FuncOp) -> Iterator[None]:
        """The caller adds what comes before the body."""
        self._helpers = []
        self._find_jumps(function)
        with self.under(f"def {header}"):
            start = len(self.lines)
            self.line("jump = None")
            yield
            self.block(function.body.block)
            if self._helpers:
                self._define_helpers(start, list(dict.fromkeys(self.names.values())))

    def _find_jumps(self, op: Operation) -> set[int]:
        if isinstance(op, array.JumpOp):
            labels = {op.form.label}
        else:
            labels = {
                label for region in op.regions for inner in region.ops for label in self._find_jumps(inner)
            }
            if isinstance(op, array.ScopeOp | array.LoopOp):
                labels.discard(op.form.label)
        if labels:
            self._jumping.add(op)
        return labels

    # Code that is nested too deeply moves to a helper, which shares the function's variables.

    def _in_helper(self, op: Operation) -> None:
        outer = self.lines, self._indent, self._loops
        self.lines, self._indent, self._loops = [], 2, 0
        self.control(op)
        self._helpers.append(self.lines)
        self.lines, self._indent, self._loops = outer
        call = self.helper_call(f"helper{len(self._helpers) - 1}()", op)
        self.line(f"if (left := {call}) is not None: return left")

    def helper_call(self, call: str, op: Operation) -> str:
        return call

    def _define_helpers(self, start: int, variables: list[str]) -> None:
        # An annotation makes a variable the function's own, and leaves a parameter's value alone.
        lines = [Line(f"    {name}: object", None) for name in variables]
        for number, body in enumerate(self._helpers):
            lines.append(Line(f"    def helper{number}():", None))
            lines += [Line(f"        nonlocal {', '.join(['jump', *variables])}", None), *body]
        self.lines[start:start] = lines

    # Operations

    def block(self, block: Block) -> None:
        self.operations(block.ops)

    def operations(self, ops: Iterable[Operation]) -> None:
        for (op,) in self.unless_jumping([op] for op in ops):
            self.operation(op)

    def unless_jumping(self, steps: Iterable[Sequence[Operation]]) -> Iterator[Sequence[Operation]]:
        """Gives each step at a point where its code runs only if no earlier one has set the flag."""
        with ExitStack() as test:
            may_be_set = False
            for step in steps:
                if may_be_set:
                    test.close()
                    test.enter_context(self.under("if jump is None"))
                yield step
                may_be_set = self.may_jump(step)

    def may_jump(self, ops: Iterable[Operation]) -> bool:
        return not self._jumping.isdisjoint(ops)

    def operation(self, op: Operation) -> None:
        self.position = position_of(op) or self.position
        if (expression := self.expression(op)) is not None:
            self.line(f"{self.name(op.results[0])} = {expression}" if op.results else expression)
        elif op.regions and (self._loops >= _DEEPEST_LOOP or self._indent >= _DEEPEST_INDENT):
            self._in_helper(op)
        else:
            self.control(op)

    def control(self, op: Operation) -> None:
        match op:
            case array.CheckOp():
                self.line(
                    f"if not {self.item(op.form.condition)}: {self.leaving(op.form.exit, op.form.words)}"
                )
            case array.LeaveOp():
                self.line(self.leaving(op.form.exit, op.form.words))
            case array.IfOp():
                with self.under(f"if {self.item(op.form.condition)}"):
                    self.block(op.body)
            case array.JumpOp():
                self.assign(self._merged[op.form.label], op.form.values)
                self.line(f"jump = {op.form.label}")
            case array.ScopeOp():
                self._merged[op.form.label] = op.results
                self.block(op.body)
                self.line(f"if jump == {op.form.label}: jump = None")
            case array.LoopOp():
                carried = self._merged[op.form.label] = op.body.args[1:]
                self.names.update(zip(op.results, map(self.name, carried)))
                self.assign(carried, op.form.initial)
                self.loop(op)
            case _:
                raise ValueError(f"`{op.name}` cannot be emitted")

    def leaving(self, way_out: int, words: Sequence[Scalar]) -> str:
        return f"return {int(way_out)}, {tuple_of(map(self.item, words))}"

    def loop(self, op: array.LoopOp) -> None:
        label, trips, _ = op.form
        self._loops += 1
        count = 2**63 - 1 if trips is None else self.item(trips)
        with self.under(f"for {self.name(op.body.args[0])} in range({count})"):
            self.trip(op)
            self.line(f"if jump != {label}: break")
            self.line("jump = None")
        self._loops -= 1

    def trip(self, op: array.LoopOp) -> None:
        self.block(op.body)
