"""The `queries` stage: makes one query of adjacent relational operations, and leaves only `host.call`s.

t = frame.scan file
u = frame.filter t, a > 0     ->    v = host.call query("select b from ... where a > 0", file)
v = frame.project u, b

Operations are visited last to first, so each knows which of its columns are read, and asks no more of its own
sources. That reaches back to the files.
"""

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from fusile.dialects import array, frame
from fusile.dialects.forms import FormOp
from fusile.dialects.retired_frame_forms import is_retired
from fusile.errors import CompileError
from fusile.library.frames import plan, routines
from fusile.library.frames.schema import labels_of
from fusile.passes.frames.rewriting import call_before, replace

_DEEPEST_QUERY = 32  # operators; a longer chain is cut, since planning it takes more than linear time


def lower(operations: Sequence[Operation]) -> None:
    lowering = _Lowering()
    for op in operations:
        if isinstance(op, FormOp) and is_retired(op.form):
            raise CompileError(f"this `{op.name}` is from an earlier release; start from the stage `parse`")
    for op in reversed(operations):
        assert isinstance(op, FormOp)
        lowering.lower(op)


class _Lowering:
    def __init__(self) -> None:
        self._reads: dict[tuple[Operation, SSAValue], set[str]] = {}  # any other user reads every column
        self._streamed: set[SSAValue] = set()  # files that a query reads for itself

    def lower(self, op: FormOp[Any]) -> None:
        (result,) = op.results
        if not result.uses and not isinstance(op, frame.RowsOp | frame.BesideOp):  # those two check shapes
            replace(op)
        elif isinstance(op, frame.HeightOp):
            self._call(op, "frames.tables.height", [op.form.source], [()], results=op.result_types)
        elif isinstance(op, frame.RowsOp):
            self._call(op, op.form.routine, [op.form.source, *op.form.operands], [self._needed(result)])
        elif isinstance(op, frame.BesideOp):
            self._call(op, "frames.tables.beside", op.form, [self._needed(result)] * 2)
        elif isinstance(op, frame.QueryOp):
            self._query(op)
        elif isinstance(op, frame.OpenOp) or result in self._streamed:
            replace(op, op.form.source)
        elif isinstance(op, frame.ScanOp) and frame.schema_of(result) is None:
            if _is_used_once(result):
                replace(op, op.form.source)
            else:
                self._call(op, "frames.tables.table_of", op.form, [])
        else:
            inputs: list[SSAValue] = []
            routine, options, reads = routines.call_for(self._plan(op, inputs), self._needed(result))
            self._call(op, routine, [inputs[number] for number in reads], reads.values(), **options)

    def _query(self, op: frame.QueryOp) -> None:
        from fusile.library.frames.sql import binding

        text, names, views, parameters, examples = op.form
        schemas = tuple(frame.schema_of(view) or () for view in views)
        bound = binding.bound(text, names, schemas, *ast.literal_eval(examples))
        options, reads = bound.call(self._needed(op.results[0]))
        self._streamed.update(
            view for view in views if isinstance(view.owner, frame.ScanOp) and _is_used_once(view)
        )
        self._call(op, routines.QUERY, [*views, *parameters], reads, **options)

    def _needed(self, value: SSAValue) -> set[str]:
        labels = set(labels_of(frame.schema_of(value) or ()))
        return labels & set().union(*(self._reads.get((use.operation, value), labels) for use in value.uses))

    def _call(
        self,
        op: Operation,
        routine: str,
        operands: Iterable[Any],
        reads: Iterable[Iterable[str]],
        /,
        **options: Any,
    ) -> None:
        call = call_before(op, routine, tuple(operands), **options)
        for operand, labels in zip(call.form.operands, reads):
            assert isinstance(operand, SSAValue)
            self._reads.setdefault((call, operand), set()).update(labels)
        replace(op, *call.results)

    def _plan(self, op: FormOp[Any], inputs: list[SSAValue]) -> plan.Relation:
        """The operation as a query plan, into which sources that nothing else uses are merged."""

        def given(value: SSAValue, like: SSAValue) -> plan.Input:
            if value not in inputs:
                inputs.append(value)
            return plan.Input(inputs.index(value), frame.schema_of(like) or ())

        def expanded(node: Any, depth: int) -> Any:
            if not isinstance(node, SSAValue):
                return plan.rebuilt(node, lambda part: expanded(part, depth))
            if isinstance(source := node.owner, frame.ScanOp) and _is_used_once(node):
                self._streamed.add(node)
            elif (
                isinstance(source, FormOp)
                and source.FORM in frame.RELATIONAL
                and depth < _DEEPEST_QUERY
                and _is_used_once(node)
            ):
                return expanded(source.form, depth + 1)
            return given(node, node)

        return given(op.form.source, op.results[0]) if isinstance(op, frame.ScanOp) else expanded(op.form, 0)


def _is_used_once(value: SSAValue) -> bool:
    """Whether one operation uses it, and not from inside a loop that the definition is outside."""
    user, *others = {use.operation for use in value.uses}
    holder = user.parent_op()
    while isinstance(holder, array.ScopeOp | array.IfOp) and not holder.is_ancestor(value.owner):
        holder = holder.parent_op()
    return not others and holder is not None and holder.is_ancestor(value.owner)
