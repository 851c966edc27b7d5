"""Counts the entries of a Matrix Market file quickly, if all are written in the usual way."""

import functools
import os

from fusile.library.files.sharing import in_shares
from fusile.runtime.automata import Automaton

_DIGITS, _SPACES = b"0123456789", b" \t"
_BLOCK = 1 << 19  # bytes


@functools.cache
def _automaton(has_indices: bool, field: str) -> Automaton:
    end = {_SPACES + b"\r": "after", b"\n": "ended"}
    exponent = {b"eE": "e"}
    value = {_DIGITS: "whole"} | ({} if field == "unsigned-integer" else {b"-": "sign"})
    rules = {"after": end, "sign": {_DIGITS: "whole"}, "whole": {_DIGITS: "whole"} | end}
    if field in ("real", "double"):
        rules["whole"] |= {b".": "fraction"} | exponent
        rules["fraction"] = {_DIGITS: "fraction"} | exponent | end
        rules["e"] = {b"+-": "exponent's sign", _DIGITS: "exponent"}
        rules["exponent's sign"] = {_DIGITS: "exponent"}
        rules["exponent"] = {_DIGITS: "exponent"} | end
        if not has_indices:  # SciPy would lose the sign of -0.0
            rules["sign"] |= {b"0": "-0"}
            rules["-0"] = {_DIGITS: "whole", b"0": "-0", b".": "-0."}
            rules["-0."] = {_DIGITS: "fraction", b"0": "-0."}
    if has_indices:
        rules["row"] = {_DIGITS: "row", _SPACES: "after row"}
        rules["after row"] = {_SPACES: "after row", _DIGITS: "column"}
        rules["column"] = {_DIGITS: "column"} | (end if field == "pattern" else {_SPACES: "after column"})
        rules["after column"] = {_SPACES: "after column"} | value
    rules["start"] = {_SPACES + b"\n": "start"} | ({_DIGITS: "row"} if has_indices else value)
    return Automaton(rules)


def count(path: str, start: int, form: str, field: str) -> int | None:
    """The number of entries from byte `start` on, or None if any needs a closer look."""
    automaton, size = _automaton(form == "coordinate", field), os.path.getsize(path) - start

    def among(low: int, high: int) -> int | None:
        """The lines that begin within these bytes of the entries."""
        total = 0
        with open(path, "rb") as file:
            file.seek(start + low - 1)
            file.readline()
            while (left := start + high - file.tell()) > 0:
                block = file.read(min(left, _BLOCK))
                whole = block.rfind(b"\n") + 1
                if whole and len(block) < left:
                    file.seek(whole - len(block), os.SEEK_CUR)
                    found = automaton.count(block, whole)
                else:
                    block += b"" if whole == len(block) else file.readline()
                    found = automaton.count(block, len(block))
                if found is None or not block:
                    return None
                total += found
        return total

    counts = in_shares(among, size, size)
    return None if None in counts else sum(filter(None, counts))
