"""Which buffers may share memory, and which views of them may overlap."""

import functools
from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from fusile.analysis.structure import argument_note, counted_loop
from fusile.dialects import array, heap, host
from fusile.dialects.array import Access, Table, View
from fusile.dialects.poly import Poly, axis_atom
from fusile.dialects.walking import walk

_KEEPERS = (
    *(array.JumpOp, array.LoopOp, array.InvokeOp, array.ReturnOp, *array.LEAVING),
    *(host.CallOp, host.InvokeOp, host.ReturnOp, heap.KeepOp),
)
_NOTED = frozenset(
    {heap.KeepOp, heap.TakeOp, array.InvokeOp, array.CallOp, array.JumpOp}
    | {array.CalloutOp, array.CheckpointOp, array.ProbeOp}
)


def memory_of(buffer: SSAValue) -> SSAValue:
    """The allocation, argument or merged value that a buffer points into."""
    while isinstance(op := buffer.owner, array.StridedOp):
        buffer = op.form.memory
    return buffer


def allocation_of(buffer: SSAValue) -> SSAValue:
    """As `memory_of`, but it tells apart the buffers in an arena."""
    while isinstance(op := buffer.owner, array.StridedOp) and array.PLACED not in op.attributes:
        buffer = op.form.memory
    return buffer


def users_of(buffer: SSAValue) -> list[Operation]:
    """The operations that use the buffer, in any shape."""
    found = [use.operation for use in buffer.uses]
    reshapes = (op for op in found if isinstance(op, array.StridedOp))
    return found + [user for op in reshapes for user in users_of(op.results[0])]


def _only_suspends(op: Operation) -> bool:
    return isinstance(op, array.CheckpointOp) or array.SUSPENDS in op.attributes


def carriers(buffer: SSAValue) -> list[Operation]:
    """The jumps, loops, calls and ordinary ends that the buffer, in any shape, is passed to."""
    return [op for op in users_of(buffer) if isinstance(op, _KEEPERS) and not _only_suspends(op)]


def escapes(buffer: SSAValue) -> bool:
    """Whether the buffer is passed to anything that may keep it, even to Python after a rare exit."""
    return any(isinstance(op, _KEEPERS) for op in users_of(buffer))


def buffers_among(values: Iterable[object]) -> list[SSAValue]:
    return [each for each in values if isinstance(each, SSAValue) and isinstance(each.type, array.BufferType)]


def _arrays_among(values: Iterable[object]) -> list[SSAValue]:
    return [each for each in buffers_among(values) if not heap.is_object(each)]


class Aliases:
    """Which buffers of one function may share memory."""

    def __init__(self, function: func.FuncOp) -> None:
        self.entry = function.body.block
        self._jumps: dict[int, list[array.JumpOp]] = {}
        self._answers: dict[tuple[SSAValue, SSAValue], bool] = {}
        self._origins: dict[SSAValue, frozenset[SSAValue]] = {}
        self._classes: dict[frozenset[SSAValue], set[SSAValue | int | None]] = {}
        self._world: SSAValue | None = None  # the `WORLD` argument, if anything uses it
        self._shown: list[SSAValue] = []  # the buffers that Python or C may see while the program runs
        self.kept: list[SSAValue] = []  # the arrays that the heap may hold, beside those that Python gives it
        self._taken: SSAValue | None = None  # the first array from the heap, which stands for them all
        self._inputs = {argument_note(each, "group") for each in buffers_among(self.entry.args)}
        for op in walk(function):
            if type(op) not in _NOTED:
                continue
            if isinstance(op, heap.KeepOp):
                self.kept.append(op.form.buffer)
            elif isinstance(op, heap.TakeOp) and _arrays_among(op.results):
                self._taken = self._taken or op.results[0]
            elif isinstance(op, array.InvokeOp) and array.SHARES in op.attributes:
                self.kept += _arrays_among((*op.operands, *op.results))
                self._world = op.form.operands[-1] if isinstance(op.form.operands[-1], SSAValue) else None
            elif isinstance(op, array.CallOp) and op.form.routine == array.C_FUNCTION:
                *tables, self._world = (each.buffer for each in op.form.targets[1:])
                self._shown += tables
            elif isinstance(op, array.JumpOp):
                self._jumps.setdefault(op.form.label, []).append(op)
            elif isinstance(op, array.CalloutOp | array.CheckpointOp | array.ProbeOp):
                self._shown += buffers_among((*op.operands, *op.results))
                self._world = op.form.world.buffer if isinstance(op, array.CalloutOp) else self._world

    def _merge(self, memory: SSAValue) -> array.ScopeOp | array.LoopOp | None:
        """The scope or loop at which paths meet to give this value, if there is one."""
        op = memory.owner.parent_op() if isinstance(memory.owner, Block) else memory.owner
        return op if isinstance(op, array.ScopeOp | array.LoopOp) else None

    def passed_to(self, memory: SSAValue) -> list[SSAValue | None]:
        """What each edge passes to a merged value; None where it passes no buffer."""
        op = self._merge(memory)
        assert op is not None and isinstance(memory, OpResult | BlockArgument)
        edges = [jump.form.values for jump in self._jumps.get(op.form.label, [])]
        edges += [op.form.initial] if isinstance(op, array.LoopOp) else []
        passed = [edge[memory.index - isinstance(memory, BlockArgument)] for edge in edges]
        return [value if isinstance(value, SSAValue) else None for value in passed]

    def incoming(self, memory: SSAValue) -> list[SSAValue | None]:
        return [None if buffer is None else memory_of(buffer) for buffer in self.passed_to(memory)]

    def origins(self, buffer: SSAValue) -> frozenset[SSAValue]:
        """The allocations and arguments that may hold the buffer."""
        start = memory_of(buffer)
        if start not in self._origins:
            for memory in reversed(self._trace_back(start)[0]):  # so that each finds those before it known
                self._origins[memory] = self._trace_back(memory)[1]
        return self._origins[start]

    def _trace_back(self, start: SSAValue) -> tuple[list[SSAValue], frozenset[SSAValue]]:
        """The values that `start` comes from whose origins are not known yet, and the origins of `start`."""
        way, seen, origins = [start], {start}, set[SSAValue]()
        for memory in way:  # which grows meanwhile
            if isinstance(call := memory.owner, array.InvokeOp):
                origins.add(buffers_among(call.results)[0])  # its results may be one and the same
                given = [] if array.FRESH in call.attributes else buffers_among(call.operands)
                incoming: list[SSAValue | None] = list(map(memory_of, given))
                if array.SHARES in call.attributes and not heap.is_object(memory):
                    origins.add(self._taken or memory)
                    incoming += map(memory_of, self.kept)
            elif isinstance(call, heap.TakeOp) and not heap.is_object(memory):
                origins.add(self._taken or memory)
                incoming = list(map(memory_of, self.kept))
            elif self._merge(memory) is None:
                origins.add(memory)
                continue
            else:
                incoming = self.incoming(memory)
            for value in incoming:
                if value in self._origins:
                    origins |= self._origins[value]
                elif value is not None and value not in seen:
                    seen.add(value)
                    way.append(value)
        return way, frozenset(origins)

    def classes(self, buffer: SSAValue) -> set[SSAValue | int | None]:
        """The buffer's alias classes. Buffers with no class in common never alias."""
        if (origins := self.origins(buffer)) not in self._classes:
            self._classes[origins] = {
                argument_note(origin, "group") if origin.owner is self.entry else origin for origin in origins
            } | (self._inputs if self.is_from_heap(buffer) else set())
        return self._classes[origins]

    def is_from_heap(self, buffer: SSAValue) -> bool:
        """Whether it may come from an object. It may then be any input, as a container may hold those."""
        owners = (each.owner for each in self.origins(buffer))
        return any(
            isinstance(op, heap.TakeOp) or array.SHARES in getattr(op, "attributes", ()) for op in owners
        )

    @functools.cached_property
    def _known_to_python(self) -> frozenset[SSAValue]:
        taken = [self._taken] if self._taken else []
        return frozenset().union(*map(self.origins, (*self._shown, *self.kept, *taken)))

    def is_visible(self, buffer: SSAValue) -> bool:
        """Whether Python may see writes to the buffer even if the program fails."""
        return any(each.owner is self.entry or each in self._known_to_python for each in self.origins(buffer))

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        if self._world is first or self._world is second:
            return self.is_visible(first) and self.is_visible(second)
        first, second = memory_of(first), memory_of(second)
        if (first, second) not in self._answers:
            self._answers[first, second] = self._may_alias((first, second))
        return self._answers[first, second]

    def _may_alias(self, start: tuple[SSAValue, SSAValue]) -> bool:
        seen, pending = {start}, [start]
        while pending:
            first, second = pending.pop()
            if first is second or self._answers.get((first, second)):
                return True
            if (first, second) in self._answers or self.classes(first).isdisjoint(self.classes(second)):
                continue
            merge = self._merge(first)
            if merge is not None and merge is self._merge(second) and type(first) is type(second):
                # By induction over the edges, so that two buffers that swap places stay apart.
                pairs = zip(self.incoming(first), self.incoming(second))
                fresh = {(a, b) for a, b in pairs if a is not None and b is not None} - seen
                seen |= fresh
                pending += fresh
            elif not (_allocated_after(first, second) or _allocated_after(second, first)):
                return True
        self._answers.update(dict.fromkeys(seen, False))
        return False

    def may_overlap(self, first: Access, second: Access) -> bool:
        if first.buffer is not second.buffer:
            return self.may_alias(first.buffer, second.buffer)
        if isinstance(first, Table) or isinstance(second, Table):
            return True
        for a, b in zip(first.indices, second.indices):
            if a == b and first.shape == second.shape:
                continue
            span_a, span_b = index_span(a, first), index_span(b, second)
            if (
                span_a
                and span_b
                and (is_nonnegative(span_b[0] - span_a[1] - 1) or is_nonnegative(span_a[0] - span_b[1] - 1))
            ):
                return False
        return True


def _allocated_after(fresh: SSAValue, older: SSAValue) -> bool:
    """An allocation is distinct from every buffer that exists when it is made."""
    if not isinstance(op := fresh.owner, array.AllocOp):
        return False
    if isinstance(older.owner, Block):
        return older.owner.is_ancestor(op)
    assert older.owner.parent is not None
    holder = older.owner.parent.find_ancestor_op_in_block(op)
    return holder is not None and holder is not older.owner and older.owner.is_before_in_block(holder)


def index_span(index: Poly, view: View) -> tuple[Poly, Poly] | None:
    """The least and the greatest value of an index over a view that is not empty."""
    low = high = index.origin()
    for number in index.axes():
        step = index.split(axis_atom(number))[0].constant
        if step is None:
            return None
        reach = (view.shape[number] - 1) * step
        low, high = (low, high + reach) if step > 0 else (low + reach, high)
    return low, high


def is_nonnegative(value: Poly) -> bool:
    """True only for a sum of positive constants and positive multiples of loop counters or their products."""
    return all(factor > 0 and all(map(counted_loop, monomial)) for monomial, factor in value.terms.items())
