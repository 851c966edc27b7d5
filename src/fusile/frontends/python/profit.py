"""Judges whether calling a traced program would beat letting Python run its statements."""

from fusile.analysis import costs
from fusile.analysis.saving import saving
from fusile.analysis.structure import host_function
from fusile.frontends.python import limits
from fusile.frontends.python.regions import Trace

_TOLERATED_LOSS = costs.MICROSECOND  # for a whole function, which is what the user asked to have compiled


def loss(trace: Trace, *, whole: bool, is_callback: bool = False) -> str | None:
    """Why Python would be faster, or None."""
    if trace.trip_gain is not None:
        return None if trace.trip_gain > 0 else "its callouts would cost more than compiling the rest saves"
    saved = saving(host_function(trace.module).body.block.ops)
    results = max((len(way_out.leaves) for way_out in trace.exits if not way_out.suspends), default=0)
    overhead = costs.REGION_CALL + costs.GUARD * len(trace.signature.slots) + costs.BOXED_RESULT * results
    overhead //= 2 if is_callback else 1  # it has no hook to pass, and no cells to read or fill
    is_slight = overhead <= _TOLERATED_LOSS and saved >= -_TOLERATED_LOSS
    is_tolerable = whole and (saved >= costs.UFUNC_CALL or is_slight)
    return None if saved >= overhead or is_tolerable else limits.TOO_SLIGHT
