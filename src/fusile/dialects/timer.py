"""The `timer` dialect, which only a profiled host program holds. Timers do not nest."""

from typing import NamedTuple

from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition

from fusile.dialects.forms import FormOp, record
from fusile.dialects.poly import Poly
from fusile.runtime.profile import Step


@record
class Source(NamedTuple):
    filename: str
    line: int


class Start(NamedTuple):
    name: str
    lines: tuple[Source, ...]
    members: tuple[str, ...]
    on_device: bool
    most_bytes: Poly  # a loop that touches an element again does not move it again


@irdl_op_definition
class StartOp(FormOp[Start]):
    name = "timer.start"

    @staticmethod
    def before(step: Step, most_bytes: Poly) -> "StartOp":
        return StartOp.of(*step._replace(lines=tuple(Source(*line) for line in step.lines)), most_bytes)

    @property
    def step(self) -> Step:
        name, lines, members, on_device, _ = self.form
        return Step(name, tuple((filename, line) for filename, line in lines), members, on_device)


class Count(NamedTuple):
    bytes: Poly
    operations: Poly


@irdl_op_definition
class CountOp(FormOp[Count]):
    """Adds to what the next `stop` charges. It may stand inside a parallel loop."""

    name = "timer.count"


class Stop(NamedTuple):
    on_device: bool  # the work has only been queued, so the clock must wait for it


@irdl_op_definition
class StopOp(FormOp[Stop]):
    name = "timer.stop"


Timer = Dialect("timer", [StartOp, CountOp, StopOp], [])
