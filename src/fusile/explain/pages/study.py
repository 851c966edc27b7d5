"""Watches one program go through the stages, and keeps what a page shows of it."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from fusile import pipeline
from fusile.analysis.aliasing import Aliases
from fusile.analysis.sizes import estimate
from fusile.analysis.steps import steps_in, sure_trips
from fusile.analysis.structure import host_function, loops_around
from fusile.analysis.traffic import bytes_moved, is_guessed
from fusile.dialects import snapshot
from fusile.dialects.poly import product
from fusile.explain.pages.flow import Flow, flow_of
from fusile.explain.pages.markup import in_lines
from fusile.options import Options
from fusile.passes.timers import device_kernels
from fusile.runtime.compiling import compiling
from fusile.runtime.profile import Line


class Traffic(NamedTuple):
    """The bytes that one run of a program moves, and in how many steps."""

    bytes: int
    steps: int
    is_rough: bool  # some size or number of trips depends on the data


def traffic_of(module: ModuleOp) -> Traffic:
    main = host_function(module)
    aliases, total, count, is_rough = Aliases(main), 0, 0, False
    trips_of = functools.cache(sure_trips)
    for op in steps_in(main.body.block):
        trips = list(map(trips_of, loops_around(op)))
        factors = [bytes_moved(op, aliases), *(each for each in trips if each is not None)]
        is_rough |= None in trips or any(map(is_guessed, factors))
        if all(estimate(each) > 0 for each in factors):
            total, count = total + estimate(product(factors)), count + 1
    return Traffic(total, count, is_rough)


class Study:
    def __init__(self, title: str) -> None:
        self.title = title
        self.stages: dict[str, str] = {}
        self.unfused: Traffic | None = None
        self.fused: Traffic | None = None
        self.flow: Flow | None = None
        self.failure = ""

    def after(self, stage: str, result: object) -> None:
        self.stages[stage] = str(result)
        if not isinstance(result, ModuleOp):
            return
        if stage == "represent":
            self.unfused = traffic_of(result)
        elif stage == "fuse":
            self.fused = traffic_of(result)
        elif stage == "ukernels":
            self.flow = flow_of(host_function(result), device_kernels(result))


def title_of(lines: Iterable[Line]) -> str:
    return in_lines(lines, gap=4) or "a program"


def studied(lines: Iterable[Line], traced: bytes, options: Options) -> Study:
    """Runs every stage on `traced`, a snapshot of what the front end has built, and keeps the results."""
    study, settings = Study(title_of(lines)), pipeline.settings_for(options)
    with compiling():
        module = snapshot.loads_with_names(traced)
        try:
            pipeline.run(module, settings, pipeline.CPU, study.after)
            for stage in pipeline.EMITTERS:
                study.after(stage, pipeline.emit(module, settings, stage))
        except Exception as error:  # the earlier stages are most wanted just then
            study.failure = f"The next stage fails. {type(error).__name__}: {error}"
    return study
