"""Replaces operations and keeps their source locations."""

from collections.abc import Sequence
from typing import Any, TypeVar

from xdsl.ir import Attribute, Operation, SSAValue

from fusile.dialects import host

Op = TypeVar("Op", bound=Operation)


def insert_before(old: Operation, new: Op) -> Op:
    assert old.parent is not None
    new.location = old.location
    old.parent.insert_op_before(new, old)
    return new


def call_before(
    old: Operation,
    routine: str,
    operands: Sequence[Any],
    /,
    results: Sequence[Attribute] = (host.OBJECT,),
    **options: Any,
) -> host.CallOp:
    return insert_before(old, host.CallOp.of(routine, tuple(operands), repr(options), results=results))


def replace(old: Operation, *values: SSAValue) -> None:
    for result, value in zip(old.results, values):
        result.replace_all_uses_with(value)
    assert old.parent is not None
    old.parent.erase_op(old)
