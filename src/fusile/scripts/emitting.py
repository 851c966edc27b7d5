"""Emits a whole script as Python. Before each run of operations and each trip, a part may take over.

A function that calls others is a generator, which yields what each call gives. So recursion takes no stack.
"""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.liveness import Liveness
from fusile.dialects import array, host
from fusile.dialects.array import BufferType, Scalar, dtype_of
from fusile.dialects.host import OBJECT, position_of
from fusile.dialects.poly import ONE, Poly
from fusile.dialects.walking import walk
from fusile.operations import INT64
from fusile.passes.split import estimates
from fusile.passes.split.outlining import Boundary, boundary_of, boundary_of_trips
from fusile.passes.split.recursion import scalar_call_graph
from fusile.passes.split.runs import Forecast, can_join_run, forecast, runs_of
from fusile.scripts.settings import Mode, Settings
from fusile.scripts.stored import Routine
from fusile.scripts.tiers import NEVER_WORTHWHILE
from fusile.targets.python_expressions import tuple_of
from fusile.targets.python_host import HostEmitter


class _Open(NamedTuple):
    """A block that is being emitted, and its variables that keep memory alive."""

    block: Block
    held: dict[SSAValue, None]


class ScriptEmitter(HostEmitter):
    def __init__(self, module: ModuleOp, settings: Settings) -> None:
        super().__init__()
        self.boundaries: list[Boundary] = []
        self._settings, self._liveness = settings, Liveness()
        self._open: list[_Open] = []
        self._inherited: dict[SSAValue, None] = {}  # for the next block: what nothing after it needs
        self._repeats = False  # the current code may run many times
        self._promising: set[array.LoopOp] = set()
        self._aliases = functools.cache(Aliases)
        functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self._symbols = {name: "main" if name == "main" else f"f{n}" for n, name in enumerate(functions)}
        for name, function in functions.items():
            self.names, self._repeats = {}, name != "main"
            self._function = function
            with self.function(
                f"{self._symbols[name]}({', '.join(map(self.name, function.args))})", function
            ):
                if settings.mode is not Mode.PYTHON and (family := scalar_call_graph(function, functions)):
                    self._hand_over(family)

    # Values

    def name(self, value: SSAValue) -> str:
        if not isinstance(op := value.owner, array.StridedOp):
            return super().name(value)
        memory, offset = op.form[:2]
        if offset == 0 and memory.type == value.type:
            return self.name(memory)
        return f"{self.name(memory)}.moved({self.integer(offset)}, {self.dtype(value)})"

    def _element(self, view: array.View) -> str:
        if self._settings.options.is_for_device:
            return f"{self.view(view)}[()]"
        buffer = self.name(view.buffer)
        return f"{buffer}.memory[{buffer}.start + {self.integer(view.address())}]"

    def expression(self, op: Operation) -> str | None:
        match op:
            case array.LoadOp():
                element = self._element(op.form.source)
                return f"int({element})" if dtype_of(op.results[0]) == INT64 else element
            case array.CallOp() if op.form.routine.partition(".")[0] not in ("numpy", "scipy", "lapack"):
                return self._call(op.form.routine, (*op.form.targets, *op.form.operands), op.form.options)
        return super().expression(op)

    def _call(self, routine: str, operands: Iterable[array.View | Scalar], options: str) -> str:
        return f"{self.constant(Routine(routine, options))}({', '.join(map(self.argument, operands))})"

    def leaving(self, way_out: int, words: Sequence[Scalar]) -> str:
        return f"fail({way_out}, {tuple_of(map(self.item, words))})"

    def helper_call(self, call: str, op: Operation) -> str:
        return f"(yield from {call})" if any(isinstance(each, host.InvokeOp) for each in walk(op)) else call

    # Releasing memory

    def _hold(self, values: Iterable[SSAValue]) -> None:
        holding = (each for each in values if isinstance(each.type, BufferType) or each.type == OBJECT)
        self._open[-1].held.update(dict.fromkeys(holding))

    def _dying(self, ops: Iterable[Operation]) -> dict[SSAValue, None]:
        block, held = self._open[-1]
        last_users = self._liveness.last_users(block)
        return {
            value: None
            for op in ops
            for value in (*self._liveness.needs(op), *op.results)
            if value in held and last_users.get(value, op) is op
        }

    def _clear(self, names: Iterable[str], after: Sequence[Operation] = ()) -> None:
        """Sets variables to None, but not after a jump, which clears what it leaves and may assign them."""
        if (listed := " = ".join(dict.fromkeys(names))) and self._settings.releases:
            self.line(f"{'if jump is None: ' if self.may_jump(after) else ''}{listed} = None")

    def _release(self, values: Collection[SSAValue], after: Sequence[Operation] = ()) -> None:
        self._clear(map(self.name, values), after)
        for value in values:
            del self._open[-1].held[value]

    def _jump(self, op: array.JumpOp) -> None:
        super().control(op)
        left: list[SSAValue] = []
        for block, held in reversed(self._open):
            left += held
            target = block.parent_op()
            if isinstance(target, array.ScopeOp | array.LoopOp) and target.form.label == op.form.label:
                assigned = set(map(self.name, target.results))
                self._clear(name for name in map(self.name, left) if name not in assigned)
                return

    # Operations

    def block(self, block: Block) -> None:
        self._open.append(_Open(block, self._inherited))
        self._inherited = {}
        self._hold(block.args)
        self._release(
            [value for value in self._open[-1].held if value not in self._liveness.last_users(block)]
        )
        for ops in self.unless_jumping(runs_of(block, self._liveness)):
            if self._settings.mode is not Mode.PYTHON and can_join_run(ops[0]):
                self._run(ops)
            else:
                self.operations(ops)
        self._open.pop()

    def operation(self, op: Operation) -> None:
        if self._settings.options.is_for_device and not op.regions:
            for write in effects(op).writes:
                self.line(f"{self.name(write.buffer)}.mirror.change_on_host()")
        self.position = position_of(op) or self.position
        timed = self._settings.options.profile and self._start_timer(op)
        if isinstance(op, array.StoreOp):
            self.line(f"{self._element(op.form.target)} = {self.item(op.form.value)}")
        elif not isinstance(op, array.StridedOp):
            super().operation(op)
            self._hold(op.results)
        if timed:
            self.line(self.stopping())
        if op.next_op is not None:
            self._release(self._dying([op]), after=[op])

    def _start_timer(self, op: Operation) -> bool:
        from fusile.analysis import arithmetic, steps, traffic

        if (step := steps.step_in_python(op)) is not None:
            size = traffic.bytes_moved(op, self._aliases(self._function))
            self.line(self.counting(size, arithmetic.operations_of(op)))
            self.line(self.starting(step, size))
        return step is not None

    def control(self, op: Operation) -> None:
        results = "".join(f"{self.name(result)}, " for result in op.results if not op.regions)
        match op:
            case host.CallOp():
                self._host_call(op, results)
            case host.InvokeOp():
                call = f"{self._symbols[op.form.function]}({', '.join(map(self.item, op.form.operands))})"
                self.line(f"({results}) = yield {call}")
            case host.ReturnOp():
                self.line(f"return {tuple_of(map(self.item, op.form.values))}")
            case array.JumpOp():
                self._jump(op)
            case array.ScopeOp() | array.IfOp():
                self._inherited = self._dying([op])
                super().control(op)
            case _:
                super().control(op)

    def _host_call(self, op: host.CallOp, results: str) -> None:
        def kind(value: SSAValue) -> str:
            if value.type == OBJECT or isinstance(value.type, BufferType):
                return "None" if value.type == OBJECT else self.dtype(value)
            return "int" if dtype_of(value) == INT64 else f"{self.dtype(value)}.type"

        call = self._call(*op.form)
        if len(op.results) > 1 or any(isinstance(each.type, BufferType) for each in op.results):
            self.line(f"{results}= memory.received({call}, {tuple_of(map(kind, op.results))})")
        elif op.results:
            (result,) = op.results
            self.line(f"{self.name(result)} = {call if result.type == OBJECT else f'{kind(result)}({call})'}")
        else:
            self.line(call)

    # Parts

    def _run(self, ops: Sequence[Operation]) -> None:
        expected = forecast(ops)
        if not self._may_pay(expected.time):
            self.operations(ops)
            return
        block, held = self._open[-1]
        boundary = boundary_of(ops, self._liveness)
        self._open[-1] = _Open(block, dict(held))
        with self._taken_over(boundary, expected):
            self._hold(boundary.ways_out[0].values)
            self._release(self._dying(ops), after=ops)
        self._open[-1] = _Open(block, held)
        with self.under("else"):
            self.operations(ops)

    def _hand_over(self, family: Sequence[func.FuncOp]) -> None:
        """Lets a part take over a whole call of a recursive function, with the calls that it makes."""
        body, part = family[0].body.block, f"p{len(self.boundaries)}"
        self.boundaries.append(Boundary(tuple(family), body.args, ()))
        self.position = self.boundaries[-1].position
        arguments, time = ", ".join(map(self.name, body.args)), forecast(list(body.ops)).time.terms.get((), 0)
        self.line(f"if {part}.is_cold: {part}.warm({time + costs.HOSTED_CALL}, 1)")
        with self.under(f"if {part}.is_hot"):
            timed = self._settings.options.profile and self._start_timer(family[0])
            self.line(f"left = {part}({arguments})")
            if timed:
                self.line(self.stopping())
            self.line("if left and left[0] == 0: return tuple(left[1:])")
            self.line(f"{part}.is_hot = False")

    def _may_pay(self, time: Poly) -> bool:
        least = costs.PART_CALL if self._repeats else NEVER_WORTHWHILE
        return time.constant is None or time.constant > (-1 if self._settings.mode is Mode.NATIVE else least)

    def loop(self, op: array.LoopOp) -> None:
        needed_inside = self._liveness.last_users(op.body)
        self._release([value for value in self._dying([op]) if value not in needed_inside])
        if self._settings.mode is not Mode.PYTHON and host.is_native(op):
            time = estimates.python_time([op]) if all(map(_is_counted, walk(op))) else None
            if time is None or self._may_pay(time):
                self._promising.add(op)
        repeats, self._repeats = self._repeats, op in self._promising or not host.is_native(op)
        super().loop(op)
        self._repeats = repeats

    def trip(self, op: array.LoopOp) -> None:
        if op in self._promising:
            counter, trips = op.body.args[0], op.form.trips
            left = ONE * estimates.UNKNOWN_TRIPS if trips is None else trips - Poly.of(counter)
            self._open.append(_Open(op.body, {}))
            self._hold(op.body.args)
            with self._taken_over(boundary_of_trips(op, self._liveness), forecast(list(op.body.ops)), left):
                self.line("break")
            self._open.pop()
        super().trip(op)

    @contextmanager
    def _taken_over(
        self, boundary: Boundary, expected: Forecast, trips: Poly | None = None
    ) -> Iterator[None]:
        """Emits the offer to a part, and its ways out.

        The caller adds what follows, whichever it has taken.
        """
        part = f"p{len(self.boundaries)}"
        self.boundaries.append(boundary)
        self.position = boundary.position or self.position
        with self.under(f"if {part}.is_cold"):
            for early in expected.setup:
                self.line(f"{self.name(early.results[0])} = {self.expression(early)}")
            time = expected.time - (costs.PART_CALL if trips is None else 0)
            self.line(f"{part}.warm({self.integer(time)}, {self.integer(trips or ONE)})")
        arguments = ", ".join(map(self.name, boundary.arguments))
        with self.under(f"if {part}.is_hot and (left := {part}({arguments}))"):
            for way, (op, values) in enumerate(boundary.ways_out):
                with self.under(f"if left[0] == {way}"):
                    self.line(f"{tuple_of(['_', *map(self.name, values)])} = left")
                    if op is not None:
                        self._open.append(_Open(Block(), {}))
                        self._hold(values)
                        self.control(op)
                        self._open.pop()
            self.line("left = None")
            yield


def _is_counted(op: Operation) -> bool:
    return not isinstance(op, array.LoopOp) or op.form.trips is not None
