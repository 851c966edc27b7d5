"""Plans an operation as it runs, because its labels, columns or query were not known at compile time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fusile.library.frames import operators, plan, routines, tables, views
from fusile.library.frames.schema import FrameError
from fusile.library.frames.tables import Frame

_MOST_REPEATED = 200_000  # records of a plan


def operate(*operands: Any, operator: str, frames: int, options: dict[str, Any]) -> pa.Table:
    """The frames come first. A matrix stands for its cells."""
    inputs = [plan.Input(number, tables.schema_of(frame)) for number, frame in enumerate(operands[:frames])]
    arguments = [
        cell
        for each in operands[frames:]
        for cell in ([each] if isinstance(each, str) else np.ravel(each).tolist())
    ]
    return _run(getattr(operators, operator)(*inputs, *arguments, **options), operands[:frames])


def query(
    *frames: Frame, text: str, names: tuple[str, ...], expected: Sequence[tuple[str, str]] | None = None
) -> pa.Table:
    """The frames are the views with these names."""
    from fusile.library.frames.sql import planning

    try:
        relation = planning.plan_of(text, names, tuple(map(tables.schema_of, frames)))
    except FrameError as error:
        raise error.in_query(text) from None
    if expected not in (None, plan.schema(relation)):
        raise FrameError("a view has been registered again, and this query's labels or types have changed")
    return _run(relation, frames)


def computed_query(text: str) -> pa.Table:
    from fusile.library.frames.sql import planning

    try:
        names = planning.views_used(text, views.names())
    except FrameError as error:
        raise error.in_query(text) from None
    return query(*(views.find(name=name) for name in names), text=text, names=names)


def _run(relation: plan.Relation, frames: tuple[Frame, ...]) -> pa.Table:
    distinct: dict[int, tuple[Any, int]] = {}
    if plan.size(relation, distinct, relations=True) > _MOST_REPEATED + len(distinct):
        raise FrameError("the query is too large once the tables of its WITH are written out at each use")
    routine, options, reads = routines.call_for(relation)
    frames = tuple(frames[number] for number in reads)
    if routine == routines.SELECT:
        return tables.select(*frames, **options)
    from fusile.library.frames import database

    return database.run(*frames, **options)
