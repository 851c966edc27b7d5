"""`map(matrix, function)`: statements that fuse if the function is a formula, and else a loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import Block, SSAValue

from fusile.dialects import array
from fusile.dialects.array import ScalarType
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.frontends.daphne import casts, cells, functions, indexing, literals, syntax
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.parameters import expect
from fusile.frontends.daphne.values import Matrix, Scalar, Text, Value
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.flow import begin_trip
from fusile.frontends.shared.values import PathEnds
from fusile.operations import INT64

if TYPE_CHECKING:
    from fusile.frontends.daphne.statements import Tracer


def mapped(t: Tracer, node: syntax.Map, value: Value) -> Matrix:
    b = t.b
    source: Matrix = expect(b, value, "`arg` of `map`", Matrix)
    count, label = source.array.size, next(b.labels)
    column = literals.reshaped(b, source, (count, ONE))
    block = Block(arg_types=[ScalarType.of(INT64)])
    loop = array.LoopOp.of(label, count, (), body=block)
    place = Poly.of(block.args[0]), ONE
    try:
        with b.inside(block):
            begin_trip(b, block, count)
            cell = casts.as_scalar(b, indexing.part(Matrix(column.array, column.type), place, (ZERO, ONE)))
            (result,) = functions.call(t, node, [cell], 1)
            if not isinstance(result, Scalar | Text):
                raise b.error(f"a mapped function must give a scalar, not {result.describe()}")
            item = casts.as_cell(b, result, result.type)
    except PathEnds:  # it fails on every cell, so the code goes on only if there are none
        b.add(loop)
        return source
    load, *formula = block.ops
    if isinstance(load, array.LoadOp) and all(isinstance(op, array.ApplyOp) for op in formula):
        terms: dict[SSAValue, Term] = {load.results[0]: cells.term(b, source)}
        for op in formula:
            assert isinstance(op, array.ApplyOp)
            operands = [_lifted(b, operand, terms).value for operand in op.form.operands]
            dtypes, dtype = list(map(array.dtype_of, op.form.operands)), array.dtype_of(op.results[0])
            terms[op.results[0]] = Term(b, elementwise.mapped(b, op.form.operation, operands, dtypes, dtype))
        b.discard(b.add(loop))
        return cells.matrix_of(_lifted(b, item, terms), source.shape, result.type)
    target = b.new_matrix(count, ONE, result.type)
    with b.inside(block):
        cells.write(indexing.part(target, place, (ZERO, ONE)), cells.scalar_term(b, item))
        b.add(array.JumpOp.of(label, ()))
    b.add(loop)
    return literals.reshaped(b, target, source.shape)


def _lifted(b: ScriptBuilder, item: array.Scalar, terms: dict[SSAValue, Term]) -> Term:
    """A scalar of the mapped function, as a term for all the cells at once."""
    if not isinstance(item, Poly) or item.constant is not None:
        return terms[item] if item in terms else cells.scalar_term(b, item)  # type: ignore[index]
    total = None
    for monomial, factor in item.terms.items():
        product = None if factor == 1 and monomial else cells.scalar_term(b, Poly.of(factor))
        for atom in monomial:
            assert isinstance(atom, SSAValue)
            product = _lifted(b, atom, terms) if product is None else _lifted(b, atom, terms) * product
        assert product is not None
        total = product if total is None else total + product
    assert total is not None
    return total
