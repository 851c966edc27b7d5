"""Changes fused statements, and writes them back as operations."""

from dataclasses import replace

from xdsl.ir import Operation, SSAValue

from fusile.analysis.structure import LINES, lines_attribute
from fusile.dialects import array
from fusile.dialects.array import BufferType, Operand, Table, View
from fusile.passes.fusion.expressions import Element, Graph, Node, Statement, nodes_of
from fusile.passes.fusion.nests import loop_order
from fusile.passes.nests.rewriting import Nesting


def in_other_buffer(graph: Graph, statement: Statement, old: SSAValue, new: SSAValue) -> Statement:
    """The statement, reading `new` in place of `old`."""

    def replaced(leaf: Node) -> Node:
        return (
            graph.read(Element(new, leaf.leaf.indices))
            if leaf.name == "read" and leaf.leaf.buffer is old
            else leaf
        )

    return replace(statement, value=graph.rebuilt(statement.value, replaced))


def write_statement(w: Nesting, statement: Statement) -> None:
    """Writes one `map` for each node of the statement's expression. Fusion joins them again."""
    shape, target = statement.shape, statement.write
    assert isinstance(target, View)
    moving = loop_order(statement)
    order = (*(n for n in range(len(shape)) if n not in moving), *moving)
    operands: dict[Node, Operand] = {}

    def add(op: Operation) -> Operation:
        op.location = statement.origin.location
        return w.move(op)

    *inner, root = nodes_of([statement.value])
    for node in (*inner, root):
        if not node.operands:
            operands[node] = (
                View(node.leaf.buffer, shape, node.leaf.indices) if node.name == "read" else node.leaf
            )
            continue
        if node is not root:
            buffer = add(array.AllocOp.of(shape, order, results=[BufferType.of(node.dtype)])).results[0]
        table = [Table(node.leaf)] if node.name == "gather" else []
        operands[node] = result = target if node is root else View.whole(buffer)
        last = add(array.MapOp.of(result, node.name, (*table, *map(operands.__getitem__, node.operands))))
    if not root.operands:
        last = add(array.MapOp.of(target, "convert", (operands[root],)))
    last.attributes[LINES] = lines_attribute(statement.lines)
