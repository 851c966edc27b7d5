"""Runs a function's IR in Python, as it is after any stage."""

import functools
import types

from fusile import pipeline
from fusile.driver.backends.interface import Entry
from fusile.driver.backends.reference import Reference
from fusile.driver.family import Family
from fusile.options import Options


def interpreted(function: types.FunctionType, options: Options, stage: str = "fuse") -> Entry:
    """Runs the IR as it is after `stage`. From `schedule` on, the kernels themselves are machine code."""
    if stage not in pipeline.STAGES:
        raise ValueError(f"there is no IR to run after {stage!r}; choose from {', '.join(pipeline.STAGES)}")
    return Family(function, options, functools.partial(Reference, stages=pipeline.through(stage))).entry
