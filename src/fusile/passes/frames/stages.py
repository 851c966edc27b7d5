"""The stages for frames. A program that has none does not pay for importing them."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from fusile.dialects.walking import walk


def _frame_operations(module: ModuleOp) -> list[Operation]:
    return [op for op in walk(module) if op.name.startswith("frame.")]


def expand_sql(module: ModuleOp) -> None:
    if _frame_operations(module):
        from fusile.passes.frames import sql

        sql.expand(module)


def form_queries(module: ModuleOp) -> None:
    if operations := _frame_operations(module):
        from fusile.passes.frames import lowering

        lowering.lower(operations)
