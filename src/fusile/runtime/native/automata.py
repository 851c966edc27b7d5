"""Runs a finite automaton over text, for `runtime/automata.py`."""

from typing import Any

from fusile.lowlevel.code import I8, I16, I64, PTR, Code, Value
from fusile.runtime.automata import ENDED, LANES, REFUSED, START


def define(module: Any) -> None:
    """Each step waits for the one before, so several stretches of the text go side by side."""
    code = Code(module, "fusile_count_lines", I64, [PTR, PTR, PTR])
    table, text, cuts = code.arguments
    bounds = [cuts.at(lane, I64).load(I64) for lane in range(LANES + 1)]
    states = [code.variable(code.word(START)) for _ in range(LANES)]
    count, shared = code.variable(code.word(0)), bounds[-1]

    def step(lane: int, place: Value) -> None:
        byte = text.at(place).load(I8).cast("zext", I64)
        state = table.at(states[lane].get() + byte, I16).load(I16).cast("zext", I64)
        states[lane].set(state)
        count.set(count.get() + (state & ENDED))

    for lane in range(LANES):
        shared = shared.min(bounds[lane + 1] - bounds[lane])
    with code.range(0, shared) as offset:
        for lane in range(LANES):
            step(lane, bounds[lane] + offset)
    for lane in range(LANES):
        with code.range(bounds[lane] + shared, bounds[lane + 1]) as place:
            step(lane, place)
        with code.when(states[lane].get().eq(REFUSED)):
            code.ret(-1)
    code.ret(count.get() / ENDED)
