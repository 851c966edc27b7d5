"""Builds a part again for the arguments of a real call, as the Python front end would have built it.

Tiny extents and unit strides become constants, equal extents become one, and checks that the arguments
decide disappear. All that is tested on entry, and a call that fails gets another variant.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from fusile.analysis.sizes import UNKNOWN_EXTENT, estimate
from fusile.analysis.structure import argument_note, host_function, is_inside
from fusile.dialects import array
from fusile.dialects.array import BufferType, Scalar, ScalarType, View, dtype_of
from fusile.dialects.forms import FormOp, Literal, rewritten, values_in
from fusile.dialects.poly import ONE, Poly, axis
from fusile.frontends.shared.builder import FALSE, TRUE, Builder
from fusile.frontends.shared.elementwise import COMPARISONS, ORDERS
from fusile.frontends.shared.facts import ORDINARY, SMALL_EXTENT, WORD, Bounds
from fusile.frontends.shared.flow import begin_trip, where_true
from fusile.frontends.shared.observing import History, Observations, layout_values
from fusile.frontends.shared.values import PathEnds
from fusile.operations import BOOL, INT64
from fusile.runtime.signature import TINY_EXTENT

T = TypeVar("T")

_BOLD_VARIANTS = 2  # later ones assume only what all calls so far have in common


def specialised(module: ModuleOp, calls: Sequence[Sequence[Any]]) -> ModuleOp:
    """`calls` has the arguments of each call that needed a variant. The result is for the last."""
    main = host_function(module)
    layouts, varying = layout_values(main), set[SSAValue]()
    while True:  # each round finds more carried extents that do change
        replay, known = _Replay(main.body.block, layouts, varying, calls), len(varying)
        result = replay.function(main.body.block)
        if len(varying) == known:
            host_function(result).attributes = dict(main.attributes)
            return result


class _Replay:
    def __init__(
        self, entry: Block, layouts: set[SSAValue], varying: set[SSAValue], calls: Sequence[Sequence[Any]]
    ) -> None:
        self.b, self.layouts, self.varying = Builder(), layouts, varying
        self.observed = Observations(entry.args, calls)
        self.bold = len(calls) <= _BOLD_VARIANTS
        self.copies: dict[SSAValue, Scalar] = {}
        self.of_shapes: set[SSAValue] = set()  # what the extents alone decide
        self.extents: dict[History, Poly] = {}
        self.likely: dict[Any, int] = {}
        self.jumps: dict[int, list[array.JumpOp]] = {}
        self.shaped: dict[tuple[Any, ...], SSAValue] = {}

    def function(self, entry: Block) -> ModuleOp:
        for value in entry.args:
            notes = {name: argument_note(value, name) for name in ("word", "slot", "group")}
            history = self.observed.history(value)
            self.copies[value] = self.b.argument(
                value.type, history and history[-1], "", **{k: n for k, n in notes.items() if n is not None}
            )
            self._decide(value)
        self.of_shapes |= self.layouts & set(entry.args)
        self._block(entry, self.b.entry)
        return self.b.finish()

    # What the arguments decide

    def _decide(self, value: SSAValue) -> None:
        history, copy = self.observed.history(value), self.copies[value]
        if history is None or dtype_of(value) != INT64 or not isinstance(copy, SSAValue):
            return
        b, number, poly = self.b, int(history[-1]), Poly.of(copy)
        steady, is_layout = len(set(history)) == 1, value in self.layouts
        if steady and (-1 <= number <= TINY_EXTENT if is_layout else number == 0 and _is_start(value)):
            self.copies[value] = self._assume_equal(poly, Poly.of(number))
        elif is_layout and history in self.extents:
            self.copies[value] = self._assume_equal(poly, self.extents[history])
        else:
            if all(abs(int(each)) < ORDINARY for each in history) and b.facts.within(
                poly, -ORDINARY, ORDINARY
            ):
                b.facts.bounds[copy] = Bounds(-ORDINARY, ORDINARY)
            if is_layout:
                self.extents[history] = poly
                if max(history) < SMALL_EXTENT:
                    b.facts.nonnegative(SMALL_EXTENT - 1 - poly)

    def _assume_equal(self, value: Poly, other: Poly) -> Poly:
        self.b.assume(self.b.test("equal", value, other))
        return other

    def _assumed(self, condition: Scalar) -> Scalar:
        """A constant, if the condition has come out the same in every call."""
        copy, history = self._renamed(condition), self.observed.history(condition)
        if history is None or len(set(history)) > 1 or isinstance(copy, Literal):
            return copy
        holds = self.b.assume(copy if history[-1] else self.b.negation(copy))
        return Literal(history[-1]) if holds else copy

    def _estimate(self, value: Poly) -> int:
        hints = self.b.facts.hints
        return value.evaluate(
            lambda atom: int(hints.get(atom, self.likely.get(atom) or estimate(Poly.of(atom))))
        )

    # Operations

    def _renamed(self, form: T) -> T:
        def leaf(part: object) -> object:
            if isinstance(part, Poly):
                return part.substitute({atom: self.b.poly(self.copies[atom]) for atom in values_in(part, {})})
            return self.copies[part] if isinstance(part, SSAValue) else part

        return rewritten(form, leaf)

    def _add(self, op: FormOp[Any], form: Sequence[Any]) -> Any:
        body = Block(arg_types=op.body.arg_types) if op.regions else None
        copy = self.b.add(type(op).of(*form, results=op.result_types, body=body))
        copy.attributes, copy.location = dict(op.attributes), op.location
        self.copies.update(zip(op.results, copy.results))
        return copy

    def _block(self, block: Block, copy: Block, condition: Scalar | None = None) -> None:
        shaped = dict(self.shaped)
        inside = self.b.inside(copy) if condition is None else where_true(self.b, condition, copy)
        with inside, contextlib.suppress(PathEnds):
            self._operations(block)
        self.shaped = shaped

    def _operations(self, block: Block) -> NoReturn:
        for op in block.ops:
            match op:
                case array.ApplyOp():
                    self._apply(op)
                case array.StridedOp():
                    self._strided(op)
                case array.MatmulOp():
                    self._product(op)
                case array.CheckOp():
                    self._check(op)
                case array.IfOp():
                    self._if(op)
                case array.ScopeOp():
                    self._scope(op)
                case array.LoopOp():
                    self._loop(op)
                case FormOp():
                    copy = self._add(op, self._renamed(op.form))
                    if isinstance(copy, array.JumpOp):
                        self.jumps[copy.form.label].append(copy)
        raise PathEnds

    def _apply(self, op: array.ApplyOp) -> None:
        b, (result,), (name, operands) = self.b, op.results, self._renamed(op.form)
        self.copies[result] = copy = self._folded(name, operands) or b.apply(name, operands, dtype_of(result))
        self.observed.follow(op)
        if self.observed.history(result) is not None:
            self._decide(result)
            if result in self.layouts or self.of_shapes.issuperset(op.operands):
                self.of_shapes.add(result)
        elif name in ("where", "minimum", "maximum") and isinstance(copy, SSAValue) and copy not in operands:
            self._note_likely(copy, operands[1])

    def _folded(self, name: str, operands: tuple[Scalar, ...]) -> Scalar | None:
        b = self.b
        if name in ("logical_and", "logical_or") and dtype_of(operands[0]) == BOOL:
            return (
                b.both(*operands)
                if name == "logical_and" and FALSE not in operands
                else _either(name, operands)
            )
        if name not in COMPARISONS or any(dtype_of(each) != INT64 for each in operands):
            return None
        left, right = map(b.poly, operands)
        if left == right:
            return TRUE if name.endswith("equal") and name != "not_equal" else FALSE
        if name not in ORDERS or b.hint(left - right) is not None or not self._cannot_wrap(left, right):
            return None
        sign, least = ORDERS[name]
        claim = (left - right) * sign - least
        if b.facts.nonnegative(claim, assume=self.bold):
            return TRUE
        if b.facts.nonnegative(-claim - 1, assume=self.bold):
            return FALSE
        condition = b.test(name, left, right)
        b.implied[condition, True], b.implied[condition, False] = [claim], [-claim - 1]
        return condition

    def _cannot_wrap(self, *values: Poly) -> bool:
        return all(value.atom is not None or self.b.facts.magnitude(value) < WORD for value in values)

    def _note_likely(self, value: SSAValue, *alike: Scalar) -> None:
        if alike and value.type == ScalarType.of(INT64):
            self.likely[value] = max(self._estimate(self.b.poly(each)) for each in alike)
            self.b.note_estimate(value, self.likely[value])

    def _strided(self, op: array.StridedOp) -> None:
        """Equal layouts of one memory become one buffer, whose views the passes can then compare."""
        form, (result,) = self._renamed(op.form), op.results
        while (
            isinstance(inner := form.memory.owner, array.StridedOp)
            and inner.form.memory.type == result.type == form.memory.type
        ):
            whole = form.same_array and inner.form.same_array
            view_id = inner.form.view_id if form.same_array else form.view_id
            offset = form.offset + inner.form.offset
            form = form._replace(memory=inner.form.memory, offset=offset, same_array=whole, view_id=view_id)
        if (form, result.type) not in self.shaped:
            self.shaped[form, result.type] = self._add(op, form).results[0]
        self.copies[result] = self.shaped[form, result.type]

    def _product(self, op: array.MatmulOp) -> None:
        """A matrix product whose operand turns out to be a vector becomes a map and a sum, which fuse."""
        b, (target, left, right) = self.b, self._renamed(op.form)
        dtype, shape = dtype_of(target), (*target.shape, left.shape[-1])
        if len(shape) != 3 or ONE not in target.shape or not dtype == dtype_of(left) == dtype_of(right):
            self._add(op, (target, left, right))
            return
        row, column, term = map(axis, range(3))
        factors = left.through(shape, (row, term)), right.through(shape, (term, column))
        previous = b.block.last_op
        terms = View.whole(b.allocate(shape, dtype))
        b.add(array.MapOp.of(terms, "multiply", factors)).location = op.location
        if previous is not None and previous is target.buffer.owner:  # it must stay just before its writer
            b.block.add_op(b.block.detach_op(previous))
        sums = target.through(shape, (row, column))
        b.add(array.ReduceOp.of(sums, "add", terms, (2,))).location = op.location

    # Control flow

    def _check(self, op: array.CheckOp) -> None:
        condition, way_out, words = self._renamed(op.form)
        if all(self.observed.history(op.form.condition) or [False]):
            condition = self._assumed(op.form.condition)
        if condition != TRUE:
            self._add(op, (condition, way_out, words))
            self.b.facts.path += self.b.implied.get((condition, True), [])

    def _if(self, op: array.IfOp) -> None:
        decided = self.of_shapes.issuperset(op.operands)
        condition = (self._assumed if decided else self._renamed)(op.form.condition)
        if condition == TRUE:
            self._operations(op.body)
        if condition != FALSE:
            self._block(op.body, self._add(op, (condition,)).body, condition)

    def _scope(self, op: array.ScopeOp) -> None:
        copy, jumps = self._add(op, op.form), self.jumps.setdefault(op.form.label, [])
        self._block(op.body, copy.body)
        if not jumps or jumps == [copy.body.last_op]:
            self._dissolve(op, copy, jumps)
            return
        for place, result in enumerate(op.results):
            passed = [value for jump in jumps if (value := jump.form.values[place]) is not None]
            self._note_likely(copy.results[place], *passed)
            is_inner = any(is_inside(each, copy) for each in values_in(tuple(passed), {}))
            if len(set(map(self._plain, passed))) == 1 and not is_inner:
                self.copies[result] = passed[0]

    def _dissolve(self, op: array.ScopeOp, copy: array.ScopeOp, jumps: list[array.JumpOp]) -> None:
        """Inline a scope that nothing leaves early, so that its operations may fuse with their neighbours."""
        values = [value for jump in jumps for value in jump.form.values if value is not None]
        if jumps and len(values) < len(op.results):
            return
        self.b.discard(copy)
        self.b.block.add_ops([copy.body.detach_op(each) for each in list(copy.body.ops) if each not in jumps])
        if not jumps:
            raise PathEnds
        self.copies.update(zip(op.results, values))

    def _plain(self, value: Scalar) -> Scalar:
        is_integer = not isinstance(getattr(value, "type", None), BufferType) and dtype_of(value) == INT64
        return self.b.poly(value) if is_integer else value

    def _loop(self, op: array.LoopOp) -> None:
        label, trips, initial = self._renamed(op.form)
        copy, jumps = self._add(op, (label, trips, initial)), self.jumps.setdefault(label, [])
        self.copies.update(zip(op.body.args, copy.body.args))
        begin_trip(self.b, copy.body, trips if trips is not None and self._cannot_wrap(trips) else None)
        steady = {}  # extents that are taken to stay as they start
        for place, (carried, start) in enumerate(zip(op.body.args[1:], initial)):
            if start is None:
                continue
            grown = [Poly.of(UNKNOWN_EXTENT)] if carried in self.varying else []
            self._note_likely(copy.body.args[place + 1], start, *grown)
            self._note_likely(copy.results[place], start, *grown)
            if carried in self.layouts and carried not in self.varying:
                steady[place] = self.copies[carried] = self.copies[op.results[place]] = self.b.poly(start)
        self._block(op.body, copy.body)
        for place, start in steady.items():
            if any(self._plain(jump.form.values[place] or start) != start for jump in jumps):
                self.varying.add(op.body.args[place + 1])


def _either(name: str, operands: tuple[Scalar, ...]) -> Scalar | None:
    """A conjunction or a disjunction, if a constant operand decides it."""
    if name == "logical_and" or TRUE in operands:
        return FALSE if name == "logical_and" else TRUE
    return operands[operands[0] == FALSE] if FALSE in operands else None


def _is_start(value: SSAValue) -> bool:
    """Whether the argument is a buffer's offset in its memory, or the count of trips already made."""
    return argument_note(value, "start") is not None
