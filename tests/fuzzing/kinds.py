"""The kinds of program that a campaign runs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from fuzzing.search import examine, examine_drawn

GUARDED, SWEPT = "guarded", "swept"


class Kind(NamedTuple):
    examine: Callable  # as in `search.py`
    verdicts: Callable  # of a program and its number


def _short(mode, options):
    from fuzzing.judging import Judge

    def verdicts(program, number):
        sees_opencl = bool(options.opencl_every and number % options.opencl_every == 0)
        return judge.verdicts(program, ["reference", "cpu"] + ["opencl"] * sees_opencl)

    judge = Judge(guards_scratch=mode == GUARDED)
    return Kind(examine, verdicts)


def _long(mode, options):
    from fuzzing.long.judging import LongJudge
    from fuzzing.long.programs import draw

    return Kind(functools.partial(examine_drawn, draw), LongJudge(mode).verdicts)


def _graph(mode, options):
    from fuzzing.graphs.drawing import draw
    from fuzzing.graphs.judging import GraphJudge

    return Kind(functools.partial(examine_drawn, draw), GraphJudge(mode).verdicts)


KINDS = {"short": _short, "long": _long, "graph": _graph}
BATCHES = {"short": 400, "long": 100, "graph": 200}  # each has a process of its own


def mode_of(batch, options):
    def is_due(every):
        return every and (batch + 1) % every == 0

    if options.kind == "long" and is_due(options.sweep_every):
        return SWEPT
    return GUARDED if is_due(options.guard_every) else None
