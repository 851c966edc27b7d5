"""Adds operations to a program: folding, sharing, checks and the tests on entry."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FileLineColLoc,
    IntAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue

from fusile import operations
from fusile.analysis import sizes
from fusile.dialects import array
from fusile.dialects.array import BufferType, Scalar, ScalarType, Shape, dtype_of
from fusile.dialects.forms import FormOp, Literal, rewritten
from fusile.dialects.poly import Poly
from fusile.frontends.shared.facts import WORD, Bounds, Facts
from fusile.frontends.shared.values import PathEnds
from fusile.frontends.shared.view_ids import ViewIds
from fusile.operations import BOOL, INT64, DType
from fusile.runtime import signature
from fusile.runtime.finish import Failure
from fusile.runtime.signature import Status

TRUE, FALSE = Literal(np.True_), Literal(np.False_)
Op = TypeVar("Op", bound=Operation)


class Place(NamedTuple):
    filename: str
    function: str
    line: int
    column: int = 0


@functools.lru_cache(maxsize=64)
def _location(place: Place) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(place.filename), IntAttr(place.line), IntAttr(place.column))


def literal(value: Any, dtype: DType) -> Literal:
    with np.errstate(all="ignore"):
        return Literal(dtype.type(value))


def constant_of(scalar: Scalar) -> Any:
    """The value as a NumPy scalar, or None if it is not a constant."""
    if isinstance(scalar, Poly):
        constant = scalar.constant
        return None if constant is None else np.int64((constant + WORD) % (2 * WORD) - WORD)
    return scalar.value if isinstance(scalar, Literal) else None


class Builder:
    def __init__(self, *, reassociate: bool = True) -> None:
        self.reassociate = reassociate
        self.is_for_cpu = False  # so constants are folded, and `array.contract` has an emitter
        self.constants: set[SSAValue] = set()  # the arguments that never change
        self.facts, self.view_ids = Facts(), ViewIds(self)
        self.entry = self.block = Block()
        self.place = Place("", "", 0)
        self.exits: list[signature.Exit] = []
        self.version = 0  # incremented whenever an existing array may have changed
        # The statement that computed each temporary, and the `version` at that time.
        self.recipes: dict[SSAValue, tuple[int, array.Map]] = {}
        self.labels = itertools.count()
        # For a condition and its outcome, the polynomials that are then non-negative.
        self.implied: dict[tuple[Scalar, bool], list[Poly]] = {}
        self._shared: dict[Any, Any] = {}
        self._shared_on_entry: dict[Any, SSAValue] = {}
        self._assumed: dict[Scalar, None] = {}
        self._discarded: list[Operation] = []
        self._built_after: dict[Operation, Operation] = {}  # anchor -> last op inserted by `after`
        self._notes: list[dict[str, int]] = []
        self._entry_end = self.add(array.CheckOp.of(TRUE, int(Status.MISS), ()))

    # Placement

    def add(self, op: Op, *, on_entry: bool = False) -> Op:
        op.location = _location(self.place)
        if on_entry:
            self.entry.insert_op_before(op, self._entry_end)
        else:
            self.block.add_op(op)
        for result in op.results:
            self.facts.stamp(result)
        return op

    def argument(self, kind: Attribute, hint: Any, name: str, **notes: int) -> SSAValue:
        value = self.entry.insert_arg(kind, len(self.entry.args))
        value.name_hint = name if name.isascii() and name.isidentifier() else None
        self.facts.stamp(value)
        self.facts.hints[value] = hint
        self._notes.append(notes | ({"hint": int(hint)} if isinstance(hint, np.int64) else {}))
        return value

    def anchor(self) -> Operation | None:
        """The operation after which the next one goes."""
        return self.block.last_op

    def end_of(self, anchor: Operation) -> Operation:
        """The anchor, or the last of the operations that have since been built at it."""
        while anchor in self._built_after:
            anchor = self._built_after[anchor]
        return anchor

    def discard(self, op: Operation) -> None:
        """Take an operation out. Its values stay intact until `finish`, so they can still be compared."""
        op.detach()
        self._discarded.append(op)

    def discard_detached(self, op: Operation) -> None:
        self._discarded.append(op)

    def note_estimate(self, value: SSAValue, estimate: int) -> None:
        """Record the likely size of a merged value, for `sizes.estimate`."""
        assert isinstance(value, OpResult | BlockArgument)
        op = value.op if isinstance(value, OpResult) else value.block.parent_op()
        assert op is not None
        op.attributes[f"hint{value.index - isinstance(value, BlockArgument)}"] = IntegerAttr(
            max(-WORD, min(estimate, WORD - 1)), 64
        )

    def note(self, argument: SSAValue, **notes: int) -> None:
        assert isinstance(argument, BlockArgument)
        self._notes[argument.index] |= notes

    def mark(self) -> tuple[int, int]:
        return len(self._shared), len(self.facts.path)

    def forget_since(self, mark: tuple[int, int]) -> None:
        """Drop the values and facts that held only in code that has now ended."""
        while len(self._shared) > mark[0]:
            self._shared.popitem()
        del self.facts.path[mark[1] :]

    @contextmanager
    def inside(self, block: Block, *, isolated: bool = False) -> Iterator[None]:
        """Build in another block. If `isolated`, it starts with no shared values and no path facts."""
        saved = self.block, self._shared, self.facts.path
        mark, self.block = self.mark(), block
        if isolated:
            self._shared, self.facts.path = {}, []
        try:
            yield
        finally:
            self.block, self._shared, self.facts.path = saved
            self.forget_since(mark)

    @contextmanager
    def after(self, anchor: Operation | None, place: Place) -> Iterator[None]:
        """Build at an earlier point, so that the result dominates later uses. None means on entry."""
        block, current, self.place = Block(), self.place, place
        self.version += 1
        with self.inside(block, isolated=True):
            try:
                yield
            finally:
                self.place, self.version = current, self.version + 1
                anchor = self.end_of(anchor or self._entry_end)
                assert anchor.parent is not None
                if block.last_op is not None:
                    self._built_after[anchor] = block.last_op
                anchor.parent.insert_ops_after([block.detach_op(op) for op in list(block.ops)], anchor)

    # Scalars

    def hint(self, scalar: Scalar) -> Any:
        """The value in this call, or None unless the inputs alone decide it."""
        if isinstance(scalar, Poly):
            hint = self.facts.hint(scalar)
            return None if hint is None else constant_of(Poly.of(hint))
        return scalar.value if isinstance(scalar, Literal) else self.facts.hints.get(scalar)

    def estimate(self, value: Poly) -> int:
        hints = self.facts.hints
        return value.evaluate(
            lambda atom: int(hints[atom]) if atom in hints else sizes.estimate(Poly.of(atom))
        )

    def apply(self, name: str, operands: Sequence[Scalar], dtype: DType) -> Scalar:
        operands = tuple(self.facts.simplify(each) if isinstance(each, Poly) else each for each in operands)
        if name == "where" and isinstance(operands[0], Literal):
            return operands[1] if operands[0].value else operands[2]
        hints = [self.hint(operand) for operand in operands]
        on_entry = all(hint is not None for hint in hints)
        hint: Any = operations.evaluate(name, hints, dtype) if on_entry else None
        if all(constant_of(operand) is not None for operand in operands):
            return Literal(hint)
        shared = self._shared_on_entry if on_entry else self._shared
        if (key := (name, operands, dtype)) not in shared:
            op = self.add(array.ApplyOp.of(name, operands, results=[ScalarType.of(dtype)]), on_entry=on_entry)
            shared[key] = op.results[0]
            if on_entry:
                self.facts.hints[op.results[0]] = hint
                if dtype == INT64:
                    op.attributes["hint0"] = IntegerAttr(int(hint), 64)
        return shared[key]

    def convert(self, scalar: Scalar, dtype: DType) -> Scalar:
        source = dtype_of(scalar)
        if source == dtype:
            return scalar
        result = self.apply("convert", [scalar], dtype)
        if dtype == INT64 and isinstance(result, SSAValue) and source.kind in "biu" and source.itemsize < 8:
            low, high = (0, 1) if source.kind == "b" else (np.iinfo(source).min, np.iinfo(source).max)
            self.facts.bounds[result] = Bounds(low, high)
        return result

    def test(self, name: str, *operands: Scalar) -> Scalar:
        return self.apply(name, operands, BOOL)

    def negation(self, condition: Scalar) -> Scalar:
        result = self.test("logical_not", condition)
        for outcome in (True, False):
            self.implied[result, outcome] = self.implied.get((condition, not outcome), [])
        return result

    def both(self, first: Scalar, second: Scalar) -> Scalar:
        return (
            second if first == TRUE else first if second == TRUE else self.test("logical_and", first, second)
        )

    def poly(self, scalar: Scalar) -> Poly:
        """An integer as a polynomial."""
        scalar = self.convert(scalar, INT64)
        return (
            Poly.of(int(scalar.value))
            if isinstance(scalar, Literal)
            else self.facts.simplify(Poly.of(scalar))
        )

    def at_least(self, left: Poly, right: Poly | int) -> Scalar:
        """`left >= right`, assuming nothing."""
        difference = left - right
        if self.facts.nonnegative(difference, assume=False):
            return TRUE
        if self.facts.nonnegative(-difference - 1, assume=False):
            return FALSE
        condition = self.test("greater_equal", left, Poly.of(right))
        self.implied[condition, True], self.implied[condition, False] = [difference], [-difference - 1]
        return condition

    # Buffers

    def allocate(self, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> SSAValue:
        # NumPy gives an empty array no strides, so what is reduced from one is in C order.
        if order is None or any(self.facts.simplify(extent) == 0 for extent in shape):
            order = range(len(shape))
        return self.add(array.AllocOp.of(tuple(shape), tuple(order), results=[BufferType.of(dtype)])).results[
            0
        ]

    def strided(
        self,
        memory: SSAValue,
        offset: Poly,
        shape: Shape,
        strides: Shape,
        *,
        same_array: bool = False,
        view_id: tuple[Poly, ...] = (),
        dtype: DType | None = None,
    ) -> SSAValue:
        kind = memory.type if dtype is None else BufferType.of(dtype)
        form = array.Strided(memory, offset, tuple(shape), tuple(strides), same_array, view_id)
        if memory in self.facts.hints:
            return self.add(array.StridedOp.of(*form, results=[kind]), on_entry=True).results[0]
        if (form, dtype) not in self._shared:
            self._shared[form, dtype] = self.add(array.StridedOp.of(*form, results=[kind])).results[0]
        buffer: SSAValue = self._shared[form, dtype]
        return buffer

    # Leaving

    def exit(self, way_out: signature.Exit) -> int:
        self.exits.append(way_out)
        return len(self.exits) - 1

    def assume(self, condition: Scalar) -> bool:
        """If the inputs decide the condition and it holds in this call, test it on entry."""
        if not self.hint(condition):
            return False
        if not isinstance(condition, Literal):
            self._assumed[condition] = None
        return True

    def require(self, condition: Scalar, error: type[Exception], message: str, *words: Poly) -> None:
        """Raise at the current line unless the condition holds. `message` is formatted with `words`."""
        self.raise_unless(condition, error, message, *words)

    def raise_unless(self, condition: Scalar, error: type[Exception], message: str, *words: Poly) -> None:
        """Like `require`, but always raises from machine code: it never leaves the case to Python."""
        if not self.is_settled(condition):
            leaves = (signature.Number(INT64, python=True),) * len(words)
            failure = Failure(error.__name__, message, *self.place[:3])
            self._check(condition, self.exit(signature.Exit(leaves, finish=failure)), words)

    def exit_unless(self, condition: Scalar) -> None:
        """Unless the condition holds, Python takes over. Only the Python front end can do that."""
        raise NotImplementedError

    def is_settled(self, condition: Scalar) -> bool:
        """Whether the condition needs no check: it is assumed on entry, or was checked on the way here."""
        return self.assume(condition) or ("checked", condition) in self._shared

    def _check(self, condition: Scalar, way_out: int, words: tuple[Scalar, ...]) -> None:
        if isinstance(condition, Literal):
            self.leave(way_out, words)
        self.add(array.CheckOp.of(condition, way_out, words))
        self._note_holding(condition)

    def _note_holding(self, condition: Scalar) -> None:
        self._shared["checked", condition] = None
        self.facts.path += self.implied.get((condition, True), [])

    def leave(self, way_out: int, words: Sequence[Scalar] = ()) -> NoReturn:
        self.add(array.LeaveOp.of(way_out, tuple(words)))
        raise PathEnds

    def finish(self) -> ModuleOp:
        """Add the entry tests, and apply the equalities that they establish."""
        for discarded in self._discarded:
            discarded.drop_all_references()
        facts = self.facts
        tests = [("equal", value, Poly.of(0)) for value in facts.assumed_zero]
        tests += [("greater_equal", value, Poly.of(floor)) for value, floor in facts.assumed_floors.items()]
        for name, *operands in tests:
            op = array.ApplyOp.of(name, tuple(operands), results=[ScalarType.of(BOOL)])
            self._assumed[self.add(op, on_entry=True).results[0]] = None
            facts.hints[op.results[0]] = np.True_  # or the equalities below would simplify their own tests
        for condition in self._assumed:
            self.add(array.CheckOp.of(condition, int(Status.MISS), ()), on_entry=True)
        self.entry.erase_op(self._entry_end)
        users = {
            use.operation: None
            for atom in facts.equalities
            if isinstance(atom, SSAValue)
            for use in atom.uses
        }
        for user in users:
            if isinstance(user, FormOp) and not (user.results and user.results[0] in facts.hints):
                user.form = rewritten(
                    user.form, lambda part: facts.simplify(part) if isinstance(part, Poly) else part
                )
                if (
                    isinstance(user, array.StridedOp)
                    and user.parent is self.entry
                    and user.form.memory in facts.hints
                ):
                    self._move_after_entry_values(user)
        notes = ArrayAttr(
            DictionaryAttr({key: IntegerAttr(n, 64) for key, n in note.items()}) for note in self._notes
        )
        return ModuleOp(
            [func.FuncOp("main", (self.entry.arg_types, ()), Region(self.entry), arg_attrs=notes)]
        )

    def _move_after_entry_values(self, op: Operation) -> None:
        later = [value.owner for value in op.operands if isinstance(value.owner, Operation)]
        for definition in later:
            if op.is_before_in_block(definition):
                op.detach()
                self.entry.insert_op_after(op, definition)
