"""The account that tells a loop's runner when callouts and exits cost more than compiling saves."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation

from fusile.analysis import costs
from fusile.analysis.saving import saving, sure_operations
from fusile.dialects import array
from fusile.dialects.array import Scalar, ScalarType, View
from fusile.dialects.poly import ZERO, Poly
from fusile.dialects.walking import walk
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.sites import LEDGER
from fusile.frontends.shared.values import Array, narrowed
from fusile.operations import INT64
from fusile.runtime import signature as sig

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_WORTH_NOTING = 2 * costs.CALLOUT


def open_account(t: Tracer) -> View:
    return narrowed(t.inputs.read(sig.Argument(LEDGER), "ledger"), Array).view.through((), [ZERO])


def _entry(account: View, amount: Poly | int) -> tuple[array.LoadOp, array.StoreOp]:
    load = array.LoadOp.of(account, results=[ScalarType.of(INT64)])
    store = array.StoreOp.of(account, Poly.of(load.results[0]) + amount)
    load.attributes[array.BOOKKEEPING] = store.attributes[array.BOOKKEEPING] = UnitAttr()
    return load, store


def charge(t: Tracer) -> Scalar:
    """Debit the price of one callout. Gives whether the loop may go on."""
    load, store = _entry(open_account(t), -price(t.inputs))
    t.b.add(load)
    t.b.block.add_op(store)  # no checkpoint depends on it
    return t.b.test("greater", store.form.value, Poly.of(-2 * costs.MOST_DEBT))


def price(inputs: Inputs) -> int:
    """The cost of one callout, with the guards that are tested again after it."""
    return costs.CALLOUT + costs.RECHECK * inputs.rechecked() + costs.SETTLING * inputs.uses_heap


def trip_gain(loop: array.LoopOp, inputs: Inputs) -> int:
    """What every trip is sure to save, after its callouts."""
    ops = list(sure_operations(loop.body.first_op))
    return (
        costs.PYTHON_TRIP + saving(ops) - price(inputs) * sum(isinstance(op, array.CalloutOp) for op in ops)
    )


def add_credits(account: View, block: Block, *, outermost: bool = True) -> None:
    """Credit the time saved by each trip and large branch of outermost loops and those with callouts."""
    for op in list(block.ops):
        is_counted = isinstance(op, array.LoopOp) and op.form.trips is not None and not _calls_out(op)
        if isinstance(op, array.LoopOp) and is_counted and (outermost or array.QUIET in op.attributes):
            # Afterwards, which leaves the trips as fast as they can be. After an exit the runner counts them.
            amount = costs.PYTHON_TRIP + min(saving(sure_operations(op.body.first_op)), costs.BETWEEN_REGIONS)
            block.insert_ops_after(_entry(account, (op.form.trips or ZERO) * amount), op)
        elif isinstance(op, array.LoopOp) and (outermost or _calls_out(op)):
            head = next((each for each in op.body.ops if array.HEAD in each.attributes), None)
            _credit(account, op.body.first_op if head is None else head.next_op, costs.PYTHON_TRIP)
            add_credits(account, op.body, outermost=False)
        elif isinstance(op, array.ScopeOp | array.IfOp):
            if isinstance(op, array.IfOp) and not outermost:
                _credit(account, op.body.first_op)
                _credit(account, None if isinstance(op.parent_op(), array.LoopOp) else op.next_op)
            add_credits(account, op.body, outermost=outermost)


def _calls_out(op: Operation) -> bool:
    return any(isinstance(each, array.CalloutOp) for each in walk(op))


def _credit(account: View, first: Operation | None, least: int = 0) -> None:
    ops = [
        op
        for op in sure_operations(first)
        if not (op.regions and _calls_out(op)) and array.QUIET not in op.attributes
    ]
    # Python could run the loop with regions inside it, and lose only this much.
    most = costs.BETWEEN_REGIONS * (1 + sum(map(_calls_out, ops)))
    amount = least + min(saving(ops), most)
    if first is not None and first.parent is not None and (least or amount >= _WORTH_NOTING):
        first.parent.insert_ops_before(_entry(account, amount), first)
