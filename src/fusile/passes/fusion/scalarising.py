"""A statement over a handful of elements becomes plain loads, arithmetic and stores.

y[:2] = x[:2] * a    ->    p, q = load x[0], load x[1]
                           store y[0], p * a
                           store y[1], q * a
"""

import itertools

from xdsl.ir import Operation

from fusile.dialects import array
from fusile.dialects.array import BufferType, Scalar, ScalarType, View
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly, at_axes, product
from fusile.passes.fusion.expressions import Element, Graph, Node, Statement, moved_element, nodes_of

MOST_POINTS = 16
_MOST_OPERATIONS = 192


def scalarised(graph: Graph, statement: Statement, most_points: int) -> list[Operation] | None:
    points = product(statement.shape).constant
    if any(extent == 0 for number, extent in enumerate(statement.shape) if number not in statement.reduced):
        return []
    if (
        points is None
        or points > most_points
        or statement.combine
        or not isinstance(statement.target, Element)
    ):
        return None
    if points > 1 and points * len(nodes_of([statement.value])) > _MOST_OPERATIONS:
        return None
    grid = itertools.product(*(map(Poly.of, range(extent.constant or 0)) for extent in statement.shape))
    stores = {
        moved_element(statement.target, places): graph.moved(statement.value, places)
        for places in map(at_axes, grid)
    }
    ops: list[Operation] = []
    values: dict[Node, Scalar] = {}
    for node in nodes_of(stores.values()):
        if node.name == "value":
            values[node] = node.leaf
            continue
        operands, kind = tuple(values[operand] for operand in node.operands), [ScalarType.of(node.dtype)]
        if node.name == "read":
            ops.append(array.LoadOp.of(View(node.leaf.buffer, (), node.leaf.indices), results=kind))
        elif node.name == "gather":
            offset = Poly.of(int(operands[0].value) if isinstance(operands[0], Literal) else operands[0])
            ops.append(
                array.StridedOp.of(node.leaf, offset, (), (), False, results=[BufferType.of(node.dtype)])
            )
            ops.append(array.LoadOp.of(View(ops[-1].results[0], (), ()), results=kind))
        else:
            ops.append(array.ApplyOp.of(node.name, operands, results=kind))
        values[node] = ops[-1].results[0]
    ops += [
        array.StoreOp.of(View(target.buffer, (), target.indices), values[value])
        for target, value in stores.items()
    ]
    for op in ops:
        op.location = statement.origin.location
    return ops
