"""Runs a finite automaton over text, for `runtime/automata.py`."""

from typing import Any

from fusile.lowlevel.code import I8, I16, I64, PTR, Code, Value
from fusile.runtime.automata import COUNTED, LANES, START


def define(module: Any) -> None:
    """Defines `fusile_count_lines`.

    Each step must wait for the one before, so it takes two bytes, and several stretches are read side by
    side.
    """
    code = Code(module, "fusile_count_lines", I64, [PTR, PTR, PTR, PTR])
    kinds, table, text, cuts = code.arguments
    bounds = [cuts.at(lane, I64).load(I64) for lane in range(LANES + 1)]
    states = [code.variable(code.word(START)) for _ in range(LANES)]
    count, shared = code.variable(code.word(0)), bounds[-1]

    def step(lane: int, pair: Value) -> None:
        kind = kinds.at(pair.cast("zext", I64)).load(I8).cast("zext", I64)
        state = table.at(states[lane].get() + kind, I16).load(I16).cast("zext", I64)
        states[lane].set(state)
        count.set(count.get() + (state & COUNTED))

    for lane in range(LANES):
        shared = shared.min(bounds[lane + 1] - bounds[lane])
    shared = shared & -2
    with code.range(0, shared, 2) as offset:
        for lane in range(LANES):
            step(lane, text.at(bounds[lane] + offset).load(I16, 1))
    for lane in range(LANES):
        with code.range(bounds[lane] + shared, bounds[lane + 1] - 1, 2) as place:
            step(lane, text.at(place).load(I16, 1))
        step(lane, code.const(I16, 0x0A0A))  # for the last line feed, if it was left over
        with code.when(states[lane].get() < START):
            code.ret(-1)
    code.ret(count.get() / COUNTED)
