"""Runs several stretches of a recurrence side by side, with the same bits as in order.

A filter forgets where it began: after enough trips, two runs from different states agree exactly. So later
stretches start early, from a guess. One is kept only if, by its first real trip, it has reached the very
state in which the stretch before it ends. All that follows a miss is computed again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fusile.codegen.recurrences import lags_in
from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.lowlevel.code import F64, I1, I32, I64, Value, Variable
from fusile.targets.cpu import memory
from fusile.targets.cpu.emitter import Slot

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_STRETCHES = 4
_FIRST_LEAD, _LONGEST_LEAD = 256, 16384  # trips in which a guess may be forgotten
_TRIPS_PER_LEAD = 32  # bounds the time lost on a loop that never forgets
_STRETCH_LEADS = 24  # once a lead has proved long enough
LEAST_TRIPS = _FIRST_LEAD * _TRIPS_PER_LEAD


class Speculation:
    def __init__(self, emitter: HostEmitter, loop: array.LoopOp, carried: Sequence[Variable]) -> None:
        self.emitter, self.code, self.loop, self.carried = emitter, emitter.code, loop, carried
        self.lags = lags_in(loop)
        # The state is the carried values, and then what each store wrote one, two and more trips ago.
        self.history = {
            lag.store: max(each.trips for each in self.lags.values() if each.store is lag.store)
            for lag in self.lags.values()
        }
        dtypes = [array.dtype_of(each) for each in loop.results]
        dtypes += [array.dtype_of(op.form.target) for op, depth in self.history.items() for _ in range(depth)]
        self.states, self.guesses = (
            [[Slot(self.code, dtype) for dtype in dtypes] for _ in range(_STRETCHES)] for _ in range(2)
        )

    def run(self, start: Value, stop: Value) -> Value:
        """Runs some of the trips, and gives the number of the next."""
        code = self.code
        position, lead, leads = (code.variable(code.word(each)) for each in (start, _FIRST_LEAD, 1))
        with code.forever() as done:
            # A little more, so that the stretches do not compete for the same sets of the cache.
            length = (lead.get() * leads.get() + 40).min((stop - position.get() - lead.get()) / _STRETCHES)
            is_hopeless = lead.get() > ((stop - start) / _TRIPS_PER_LEAD).min(_LONGEST_LEAD)
            with code.when(is_hopeless | (length < lead.get())):
                code.jump(done)
            self._start(position.get())
            self._advance(position.get(), lead.get(), length)
            kept = self._keep()
            position.set(position.get() + lead.get() + kept * length)
            lead.set(
                lead.get() * kept.eq(_STRETCHES).select(code.word(1), kept.eq(1).select(code.word(4), 2))
            )
            leads.set(kept.eq(_STRETCHES).select(code.word(_STRETCH_LEADS), 1))
        return position.get()

    def _start(self, position: Value) -> None:
        emitter, counter = self.emitter, self.loop.body.args[0]
        emitter.values[counter], parts = position, [each.get() for each in self.carried]
        for store, depth in self.history.items():
            target = store.form.target
            for age in range(1, depth + 1):
                address = target.address().substitute({counter: Poly.of(counter) - age})
                parts += memory.parts_of(
                    memory.load(emitter.pointer(target.buffer, address), array.dtype_of(target))
                )
        for state in self.states:
            _assign(_variables(state), parts)

    def _advance(self, position: Value, lead: Value, length: Value) -> None:
        """What a stretch stores during its lead, the one before it overwrites later."""
        code = self.code
        with code.range(0, 2) as is_real:
            for guess, state in zip(self.guesses, self.states):
                _assign(_variables(guess), [each.get() for each in _variables(state)])
            first = position + is_real * lead
            with code.range(first, first + is_real.eq(0).select(lead, length)) as trip:
                for number, state in enumerate(self.states):
                    self._trip(trip + length * number, state)

    def _trip(self, trip: Value, state: list[Slot]) -> None:
        emitter, body, old = self.emitter, self.loop.body, iter([slot.get() for slot in state])
        emitter.values[body.args[0]] = trip
        emitter.values.update(zip(body.args[1:], old))
        written = {store: [next(old) for _ in range(depth)] for store, depth in self.history.items()}
        emitter.values.update(
            (op.results[0], written[store][age - 1]) for op, (store, age) in self.lags.items()
        )
        jump = body.last_op
        assert isinstance(jump, array.JumpOp)
        emitter.block(body, skip=[*self.lags, jump])
        new = [
            slot.get() if each is None else emitter.item(each) for each, slot in zip(jump.form.values, state)
        ]
        for store, values in written.items():
            new += [emitter.item(store.form.value), *values[:-1]]
        for slot, value in zip(state, new):
            slot.set(value)

    def _keep(self) -> Value:
        """How many stretches are right. The loop goes on from the last of those."""
        kept, is_right = self.code.word(0), self.code.const(I1, 1)
        for before, guess, state in zip([[], *self.states], self.guesses, self.states):
            for reached, guessed in zip(_variables(before), _variables(guess)):
                is_right &= _bits(reached.get()).eq(_bits(guessed.get()))
            kept += is_right.cast("zext", I64)
            for variable, value in zip(self.carried, _variables(state)):
                variable.set(is_right.select(value.get(), variable.get()))
        return kept


def _variables(state: Sequence[Slot]) -> list[Variable]:
    return [part for slot in state for part in slot.parts]


def _assign(variables: Sequence[Variable], values: Sequence[Value]) -> None:
    for variable, value in zip(variables, values):
        variable.set(value)


def _bits(value: Value) -> Value:
    return value.cast("bitcast", I64 if value.type == F64 else I32) if value.is_float else value
