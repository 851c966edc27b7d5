"""Copies some operations of a host program into a module of their own: a *part*.

y = x * a  # x has n elements    ->    func @main(x_memory, x_offset, n, a, ...):
                                           y = strided(x_memory, x_offset)[:n] * a
                                           leave y

Its `main` takes a buffer as flat memory and an offset, and each scalar as itself. Extents and strides are
among the scalars, so what was equal outside stays equal inside. `runtime/parts.py` calls it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.liveness import Liveness, defined_in, sources_of
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import function_of, labels_in
from fusile.dialects import array, host
from fusile.dialects.array import BufferType, Scalar, ScalarType, dtype_of
from fusile.dialects.forms import FormOp, rewritten
from fusile.dialects.host import position_of
from fusile.dialects.poly import ONE, ZERO, Poly, product
from fusile.dialects.walking import walk
from fusile.errors import Position
from fusile.operations import INT64
from fusile.runtime import parts
from fusile.runtime import signature as sig
from fusile.runtime.parts import Interface, Kind

T = TypeVar("T")


class WayOut(NamedTuple):
    op: Operation | None  # a jump or a return that the caller must still make; None if the code has ended
    values: tuple[SSAValue, ...]  # what the caller needs of the part


class Boundary(NamedTuple):
    """The operations of a part, with the values that go in and the ways out."""

    ops: tuple[Operation, ...]
    arguments: tuple[SSAValue, ...]
    ways_out: tuple[WayOut, ...]  # the first is the end
    resumes: bool = False  # `ops` is one loop, and the first arguments are its counter and carried values

    @property
    def position(self) -> Position | None:
        return next(filter(None, (position_of(each) for op in self.ops for each in walk(op))), None)


def boundary_of(ops: Sequence[Operation], liveness: Liveness) -> Boundary:
    """`ops` follow one another, and do not include their block's terminator."""
    assert ops[0].parent is not None
    inner, own, last_users = defined_in(ops), set(ops), liveness.last_users(ops[0].parent)
    arguments = {value: None for op in ops for value in liveness.needs(op) if value not in inner}
    results = (value for op in ops for value in op.results if last_users.get(value, op) not in own)
    return Boundary(tuple(ops), tuple(arguments), (WayOut(None, tuple(results)), *_jumps_out(ops, inner)))


def boundary_of_trips(loop: array.LoopOp, liveness: Liveness) -> Boundary:
    """The boundary of a loop's remaining trips, from the start of any one."""
    inner, trips = defined_in([loop]), loop.form.trips or ZERO
    needed = (*trips.atoms(), *liveness.last_users(loop.body))
    outer = {value: None for value in needed if isinstance(value, SSAValue) and value not in inner}
    ways_out = WayOut(None, tuple(loop.results)), *_jumps_out([loop], inner)
    return Boundary((loop,), (*loop.body.args, *outer), ways_out, resumes=True)


def _jumps_out(ops: Sequence[Operation], inner: set[SSAValue]) -> list[WayOut]:
    nested = [each for op in ops for each in walk(op)]
    labels = set[int]().union(*map(labels_in, ops))
    return [
        WayOut(op, tuple(dict.fromkeys(value for value in sources_of(op.operands) if value in inner)))
        for op in nested
        if isinstance(op, host.ReturnOp) or (isinstance(op, array.JumpOp) and op.form.label not in labels)
    ]


def outline(boundary: Boundary, exits: Sequence[sig.Exit], aliases: Aliases) -> tuple[ModuleOp, Interface]:
    """`exits` and `aliases` are those of the whole program, which is left as it is."""
    return _Outliner(boundary, exits).outline(aliases)


def _kind(value: SSAValue) -> Kind:
    if not isinstance(value.type, BufferType):
        return Kind.SCALAR
    return Kind.ALLOCATION if isinstance(value.owner, array.AllocOp) else Kind.BUFFER


def _groups(buffers: list[SSAValue], aliases: Aliases) -> dict[SSAValue, int]:
    groups: dict[SSAValue, int] = {}
    for number, buffer in enumerate(buffers):
        joined = {group for other, group in groups.items() if aliases.may_alias(buffer, other)}
        groups = {other: number if group in joined else group for other, group in groups.items()}
        groups[buffer] = number
    return groups


class _Outliner:
    def __init__(self, boundary: Boundary, exits: Sequence[sig.Exit]) -> None:
        self.boundary, self.outer_exits = boundary, exits
        self.entry = Block()
        self.copies: dict[SSAValue, SSAValue] = {}
        self.notes: list[dict[str, int]] = []
        self.guards: list[sig.Guard] = []
        self.exits: list[sig.Exit] = []
        self.ways_out = {way.op: number for number, way in enumerate(boundary.ways_out)}
        self.counter: dict[SSAValue, Poly] = {}  # of a resumed loop, whose copy counts from zero
        self._words = 0

    def outline(self, aliases: Aliases) -> tuple[ModuleOp, Interface]:
        ops, arguments, ways_out, resumes = self.boundary
        self._add_parameters(arguments, aliases)
        if resumes:
            assert isinstance(ops[0], array.LoopOp)
            self._resume(ops[0])
        else:
            self._copy(ops, self.entry)
        self._leave(0, self.entry)
        notes = ArrayAttr(
            DictionaryAttr({key: IntegerAttr(number, 64) for key, number in note.items()})
            for note in self.notes
        )
        main = func.FuncOp("main", (self.entry.arg_types, ()), Region(self.entry), arg_attrs=notes)
        main.attributes = dict(function_of(ops[0]).attributes)
        slots = tuple(sig.Slot(sig.Argument(place), guard) for place, guard in enumerate(self.guards))
        results = tuple(tuple(map(_kind, way.values)) for way in ways_out)
        return ModuleOp([main]), Interface(sig.Signature(len(slots), (), slots), tuple(self.exits), results)

    # Arguments

    def _parameter(self, kind: Attribute, guard: sig.Guard, **notes: int) -> SSAValue:
        self.notes.append({"word": self._words, **notes})
        self.guards.append(guard)
        self._words += sig.word_count(guard)
        return self.entry.insert_arg(kind, len(self.entry.args))

    def _add_parameters(self, arguments: Sequence[SSAValue], aliases: Aliases) -> None:
        groups = _groups([value for value in arguments if isinstance(value.type, BufferType)], aliases)
        buffers = {}
        for value in arguments:
            dtype = dtype_of(value)
            if value in groups:
                guard = sig.Array(dtype, (0,), (sig.Stride.DENSE,))
                memory = self._parameter(value.type, guard, slot=len(self.guards), group=groups[value])
                buffers[value] = (
                    memory,
                    self._parameter(ScalarType.of(INT64), parts.number(INT64), hint=0, start=1),
                )
            else:
                hint = {"hint": max(-(2**62), min(estimate(Poly.of(value)), 2**62))} if dtype == INT64 else {}
                first = {"start": 1} if self.boundary.resumes and value is arguments[0] else {}
                self.copies[value] = self._parameter(value.type, parts.number(dtype), **hint, **first)
        for value, (memory, start) in buffers.items():
            layout = (
                self._renamed(array.layout(value)) if isinstance(value.owner, array.AllocOp) else ((), ())
            )
            op = array.StridedOp.of(memory, Poly.of(start), *layout, False, results=[value.type])
            self.entry.add_op(op)
            self.copies[value] = op.results[0]

    # Operations

    def _value(self, value: SSAValue) -> SSAValue:
        if value not in self.copies:  # it was shaped outside the part
            op = value.owner
            assert isinstance(op, array.StridedOp)
            copy = self._copy_of(op)
            memory = copy.operands[0].owner
            assert isinstance(memory, array.StridedOp)
            self.entry.insert_op_after(copy, memory)
        return self.copies[value]

    def _renamed(self, form: T) -> T:
        def leaf(part: object) -> object:
            if isinstance(part, Poly):
                atoms = (atom for atom in part.atoms() if isinstance(atom, SSAValue))
                return part.substitute(
                    {atom: self.counter.get(atom) or Poly.of(self.copies[atom]) for atom in atoms}
                )
            return (self.counter.get(part) or self._value(part)) if isinstance(part, SSAValue) else part

        return rewritten(form, leaf)

    def _copy_of(self, op: FormOp[Any], form: Any = None) -> Operation:
        body = Block(arg_types=op.body.arg_types) if op.regions else None
        copy = type(op).of(*(form or self._renamed(op.form)), results=op.result_types, body=body)
        copy.attributes, copy.location = dict(op.attributes), op.location
        self.copies.update(zip(op.results, copy.results))
        if body is not None:
            self.copies.update(zip(op.body.args, body.args))
        return copy

    def _copy(self, ops: Iterable[Operation], block: Block) -> None:
        for op in ops:
            assert isinstance(op, FormOp)
            if op in self.ways_out:
                self._leave(self.ways_out[op], block)
                continue
            block.add_op(copy := self._copy_of(op))
            if isinstance(copy, array.CheckOp | array.LeaveOp) and copy.form.exit >= 0:
                failure = self.outer_exits[copy.form.exit]
                self.exits.append(
                    sig.Exit(failure.leaves, finish=parts.Failing(failure.finish, position_of(op)))
                )
                copy.form = copy.form._replace(exit=len(self.exits) - 1)
            elif op.regions:
                self._copy(op.body.ops, copy.regions[0].block)

    def _resume(self, loop: array.LoopOp) -> None:
        label, trips, _ = loop.form
        done, *carried = (self.copies[value] for value in loop.body.args)
        left = None if trips is None else self._renamed(trips) - Poly.of(done)
        self.entry.add_op(copy := self._copy_of(loop, (label, left, tuple(carried))))
        body = copy.regions[0].block
        self.counter[loop.body.args[0]] = Poly.of(done) + Poly.of(body.args[0])
        self._copy(loop.body.ops, body)

    # Results

    def _leave(self, way: int, block: Block) -> None:
        leaves: list[sig.Leaf] = [sig.Constant(way)]
        words: list[Scalar] = []
        for value in self.boundary.ways_out[way].values:
            kind, copy = _kind(value), self.counter.get(value) or self.copies[value]
            leaves += parts.leaves_of(kind, dtype_of(value))
            if kind is Kind.SCALAR:
                words.append(copy)
            elif kind is Kind.ALLOCATION:
                words += [copy, product(array.layout(self.copies[value]).shape), ONE]
            else:
                block.add_op(view := array.StridedOp.of(copy, ZERO, (), (), False, results=[value.type]))
                words += [view.results[0]] * 2
        self.exits.append(sig.Exit(tuple(leaves), as_tuple=True))
        block.add_op(array.LeaveOp.of(len(self.exits) - 1, tuple(words)))
