"""Tells which lines of a function ran as compiled code."""

import copy
import linecache

from agreement import python_runs

from fusile.runtime.program import Program


def programs(compiled):
    records = (record for specialiser in compiled._specialisers for record in specialiser.records)
    return [record for record in records if isinstance(record, Program)]


def kernel_lines(compiled):
    """The text of each line for which there is machine code."""
    places = {place for program in programs(compiled) for place, notes in program.notes.items() if notes}
    return [linecache.getline(*place).strip() for place in sorted(places)]


def assert_compiled(compiled, *fragments):
    lines = kernel_lines(compiled)
    for fragment in fragments:
        assert any(fragment in line for line in lines), f"{fragment!r} is not among {lines}"


def runs_in_python(compiled, *args):
    """Whether this call is handed to the plain function, as after a restart."""
    compiled(*copy.deepcopy(args))
    with python_runs(compiled.__wrapped__) as runs:
        compiled(*args)
    return bool(runs)
