"""Plans an operation as it runs, because its labels, columns or query were not known at compile time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fusile.library.daphne import strings
from fusile.library.frames import operators, plan, routines, tables, views
from fusile.library.frames.schema import FrameError, Schema
from fusile.library.frames.tables import Frame


def operate(*operands: Any, operator: str, frames: int, options: dict[str, Any]) -> pa.Table:
    """Plans and runs one of `operators`. The frames come first, and a matrix stands for its cells."""
    inputs = [plan.Input(number, tables.schema_of(frame)) for number, frame in enumerate(operands[:frames])]
    arguments = [
        cell
        for each in operands[frames:]
        for cell in ([each] if isinstance(each, str) else np.ravel(each).tolist())
    ]
    return _run(getattr(operators, operator)(*inputs, *arguments, **options), operands[:frames])


def query(
    *operands: Any,
    text: str,
    names: tuple[str, ...],
    declared: bool = True,
    expected: Sequence[tuple[str, str]] | None = None,
) -> pa.Table:
    """Plans and runs a query.

    The operands are the views with these names, and then the parameters' values.
    """
    from fusile.library.frames import database
    from fusile.library.frames.sql import binding, planning, subset

    frames, values = operands[: len(names)], database.plain_values(operands[len(names) :])
    schemas = tuple(map(tables.schema_of, frames))
    try:
        if declared and not values and subset.views_read(text, names):
            relation = planning.plan_of(text, names, schemas)
            _check_unchanged(expected, plan.schema(relation))
            return _run(relation, frames)
        bound = binding.bound(text, names, schemas, *values)
    except FrameError as error:
        raise error.in_query(text) from None
    _check_unchanged(expected, bound.schema)
    return database.run(*frames, *values, **bound.call()[0])


def _check_unchanged(expected: Sequence[tuple[str, str]] | None, found: Schema | None) -> None:
    if expected not in (None, found):
        raise FrameError("a view has been registered again, and this query's labels or types have changed")


def computed_query(text: str, *values: Any) -> pa.Table:
    """Runs a query whose text the script has computed. DAPHNE has none such, so it has DuckDB's meaning."""
    from fusile.library.frames.sql import binding

    text = strings.as_query(text)
    try:
        names = binding.views_used(text, views.names())
    except FrameError as error:
        raise error.in_query(text) from None
    return query(*(views.find(name=name) for name in names), *values, text=text, names=names, declared=False)


def _run(relation: plan.Relation, frames: tuple[Frame, ...]) -> pa.Table:
    routine, options, reads = routines.call_for(relation)
    frames = tuple(frames[number] for number in reads)
    if routine == routines.SELECT:
        return tables.select(*frames, **options)
    from fusile.library.frames import database

    return database.run(*frames, **options)
