"""Tells which lines of a function ran as compiled code."""

import copy
import linecache

from agreement import programs, python_runs


def kernel_lines(compiled):
    """The text of each line for which there is machine code."""
    places = {place for program in programs(compiled) for place, notes in program.notes.items() if notes}
    return [linecache.getline(*place).strip() for place in sorted(places)]


def assert_compiled(compiled, *fragments):
    lines = kernel_lines(compiled)
    for fragment in fragments:
        assert any(fragment in line for line in lines), f"{fragment!r} is not among {lines}"


def runs_in_python(compiled, *args):
    """Whether Python runs any of this call, as after an exit."""
    compiled(*copy.deepcopy(args))
    with python_runs(compiled.__wrapped__) as runs:
        compiled(*args)
    return bool(runs)
