"""Takes out of an innermost loop the checks that hold on every trip if they hold on the first and the last.

    for j in range(lo, hi):            if lo + k and hi - 1 + k are inside `a`:
        check(j + k is inside a)   ->      for j in range(lo, hi): a[j + k] += 1
        a[j + k] += 1                  else: the loop as it was

Entry assumptions cannot do this where a bound or an offset is read from memory.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.structure import is_inside
from fusile.dialects import array
from fusile.dialects.array import Scalar, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I1, Value
from fusile.operations import INT64, UINT64

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_MOST_OPERATIONS = 200  # of a loop that is worth compiling twice
_LIMIT = 2**31  # of trips and slopes, so that an index cannot wrap round the word between the ends
_HARMLESS = ("add", "subtract", "multiply", "positive", "convert", "less", "less_equal", "greater_equal")


class RangeTests:
    """A loop's tests of indices. A value's *slope* is what it gains on each trip, modulo 2**64."""

    def __init__(self, loop: array.LoopOp, aliases: Aliases) -> None:
        self._loop, self._aliases = loop, aliases
        self._slopes: dict[SSAValue, Poly] = {loop.body.args[0]: ONE}
        self._steps: list[Operation] = []  # what can be run ahead of the loop
        self._is_guarded = False  # what follows may rely on a check or a branch that cannot be run ahead
        self.passing: set[Operation] = set()  # conditions that are true on every trip, if `hold`
        if sum(1 for _ in walk(loop)) <= _MOST_OPERATIONS:
            for op in loop.body.ops:
                self._consider(op)

    def _consider(self, op: Operation) -> None:
        if isinstance(op, array.ApplyOp):
            if self._is_range_test(op):
                self.passing.add(op)
                self._steps.append(op)
            elif (slope := self._slope_of_result(op)) is not None:
                self._slopes[op.results[0]] = slope
                self._steps.append(op)
        elif isinstance(op, array.LoadOp):
            if not self._is_guarded and self._is_invariant_load(op):
                self._slopes[op.results[0]] = ZERO
                self._steps.append(op)
        elif isinstance(op, array.CheckOp):
            if self._slope(op.form.condition) == 0:
                self._steps.append(op)
            elif not self._passes(op.form.condition):
                self._is_guarded = True
        elif not isinstance(op, array.StoreOp | array.CheckpointOp):
            self._is_guarded = True

    def _slope(self, value: Scalar) -> Poly | None:
        if isinstance(value, Literal):
            return ZERO
        if not isinstance(value, Poly):
            return self._slopes.get(value) if is_inside(value, self._loop) else ZERO
        total = ZERO
        for atom in value.atoms():
            if not isinstance(atom, SSAValue) or (slope := self._slope(atom)) is None:
                return None
            factor = value.split(atom)[0]
            if slope != 0 and any(self._slope(each) != 0 for each in factor.atoms()):  # type: ignore[arg-type]
                return None
            total += factor * slope
        return total

    def _slope_of_result(self, op: array.ApplyOp) -> Poly | None:
        name, operands = op.form
        if array.LIKELY in op.attributes and self._passes(operands[0]):
            return self._slope(operands[1]) if self._slope(operands[2]) is not None else None
        slopes = [slope for each in operands if (slope := self._slope(each)) is not None]
        if len(slopes) < len(operands):
            return None
        if all(slope == 0 for slope in slopes):
            return None if self._is_guarded and name not in _HARMLESS else ZERO
        if any(dtype_of(each) not in (INT64, UINT64) for each in (*operands, *op.results)):
            return None
        match name, slopes:
            case "convert" | "positive", [slope]:
                return slope
            case "add", [left, right]:
                return left + right
            case "subtract", [left, right]:
                return left - right
            case "multiply", [left, right] if 0 in (left, right):
                factor = operands[0 if left == 0 else 1]
                return (left + right) * Poly.of(int(factor.value) if isinstance(factor, Literal) else factor)
        return None

    def _is_range_test(self, op: array.ApplyOp) -> bool:
        name, operands = op.form
        if name not in ("less", "less_equal") or any(dtype_of(each) != UINT64 for each in operands):
            return False
        position, limit = map(self._slope, operands)
        users = (use.operation for use in op.results[0].uses)
        is_checked = any(isinstance(each, array.CheckOp) or array.LIKELY in each.attributes for each in users)
        return is_checked and position not in (None, ZERO) and limit == 0

    def _passes(self, condition: Scalar) -> bool:
        if not isinstance(condition, SSAValue) or not isinstance(op := condition.owner, array.ApplyOp):
            return False
        is_either = op.form.operation == "logical_or"
        return op in self.passing or (is_either and any(map(self._passes, op.form.operands)))

    def _is_invariant_load(self, op: array.LoadOp) -> bool:
        source = op.form.source
        return (
            not is_inside(source.buffer, self._loop)
            and all(self._slope(index) == 0 for index in source.indices)
            and not any(self._aliases.may_alias(source.buffer, w.buffer) for w in effects(self._loop).writes)
        )

    def hold(self, emitter: HostEmitter, start: Value, stop: Value) -> Value:
        """Whether all the tests pass on the trips from `start` to `stop`. False if there are no trips."""
        code = emitter.code
        verdict, done = code.variable(code.const(I1, 0)), code.block()

        def require(condition: Value) -> None:
            with code.when(~condition, likely=False):
                code.jump(done)

        require((start < stop) & (stop - start < _LIMIT))
        for trip in (start, stop - 1):
            emitter.values[self._loop.body.args[0]] = trip
            for op in self._steps:
                if isinstance(op, array.CheckOp):
                    require(emitter.item(op.form.condition))
                    continue
                emitter.operations([op])
                if isinstance(op, array.ApplyOp) and op in self.passing:
                    position, limit = op.form.operands
                    slope = emitter.integer(self._slope(position) or ZERO)
                    is_gentle = (slope > -_LIMIT) & (slope < _LIMIT) & (emitter.item(limit) >= 0)
                    require(emitter.item(op.results[0]) & is_gentle)
        verdict.set(code.const(I1, 1))
        code.continue_at(done)
        return verdict.get()
