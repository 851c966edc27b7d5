"""Checks lines of text against a finite automaton, in machine code."""

import ctypes
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fusile.runtime import loader

LANES = 4
# A state is the place of its row in the table, and those below `START` refuse. Each row has a twin, whose
# place has the bit `COUNTED`, for a step in which a line has counted.
COUNTED, START = 256, 512

Rules = Mapping[str, Mapping[bytes, str]]  # for each state, the next one after any of some bytes


@functools.cache
def _count_lines() -> Any:
    loader.leak(library := loader.load([loader.native_object("automata")], ["fusile_count_lines"]))
    kind = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)
    return kind(library["fusile_count_lines"])


class Automaton:
    """Counts the lines of a text that lead from the state "start" to "ended".

    The rules of "start" must pass over blank lines.
    """

    def __init__(self, rules: Rules) -> None:
        names = ["refused", "start", *(name for name in rules if name != "start"), "ended"]
        moves = np.zeros((len(names), 256), np.intp)
        for name, following in {**rules, "ended": rules["start"]}.items():
            for letters, target in following.items():
                moves[names.index(name), list(letters)] = names.index(target)
        moves, kinds = np.unique(moves, axis=1, return_inverse=True)  # bytes that act alike are of one kind
        count, ended = moves.shape[1], len(names) - 1
        assert count**2 <= COUNTED
        after = moves[moves]  # by the state, the first byte's kind and the second's
        places = START * after + COUNTED * ((moves == ended)[..., None] | (after == ended))
        self._table = np.zeros((len(names), 2, COUNTED), np.uint16)
        self._table[..., : count**2] = places.reshape(len(names), 1, -1)
        self._kinds = (kinds * count + kinds[:, None]).astype(np.uint8)  # by two bytes, the first one low
        self._run = _count_lines()

    def count(self, text: bytes, size: int) -> int | None:
        """The lines that count in the first `size` bytes; None if one is refused, or has no line feed."""
        if not text.endswith(b"\n", 0, size) or size > len(text):
            return None
        ends = (text.find(b"\n", size * lane // LANES) + 1 for lane in range(1, LANES))
        cuts = (ctypes.c_int64 * (LANES + 1))(0, *ends, size)
        found: int = self._run(self._kinds.ctypes.data, self._table.ctypes.data, text, cuts)
        return None if found < 0 else found
