"""Builds what a script needs of Python: calls, inputs, results and further functions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue

from fusile.dialects import array, host
from fusile.dialects.array import BufferType, Scalar, ScalarType, View
from fusile.dialects.host import OBJECT, ObjectType
from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.stored import densified
from fusile.frontends.shared.values import Array
from fusile.library.scripts.request import Input, MatrixInput, ScalarInput
from fusile.operations import INT64, DType
from fusile.runtime.signature import TINY_EXTENT


class ArrayOf(NamedTuple):
    dtype: DType
    shape: tuple[Poly | None, ...] = (None, None)  # an extent that is given is trusted


Result: TypeAlias = DType | ArrayOf | ObjectType


def call(
    b: Builder,
    routine: str,
    operands: Sequence[View | Scalar] = (),
    results: Sequence[Result] = (),
    options: Mapping[str, Any] | None = None,
    *,
    pure: bool = False,
) -> list[Any]:
    """A `host.call`. Gives a read-only `Array` for each `ArrayOf`, and else an SSA value."""
    kinds: list[Attribute] = []
    for result in results:
        if isinstance(result, ArrayOf):
            kinds += [BufferType.of(result.dtype), *[ScalarType.of(INT64)] * len(result.shape)]
        else:
            kinds.append(ScalarType.of(result) if isinstance(result, np.dtype) else result)
    op = b.add(host.CallOp.of(routine, tuple(operands), repr(dict(options or {})), results=kinds))
    if pure:
        op.attributes[host.PURE] = UnitAttr()
    values, found = iter(op.results), list[Any]()
    for result in results:
        value = next(values)
        if isinstance(result, ArrayOf):
            extents = [_extent(b, next(values)) for _ in result.shape]
            shape = tuple(extent if known is None else known for extent, known in zip(extents, result.shape))
            strides = array.dense_strides(shape, range(len(shape)))
            found.append(
                Array(View.whole(b.strided(value, ZERO, shape, strides)), whole=True, writeable=False)
            )
        else:
            found.append(value)
    return found


def _extent(b: Builder, value: SSAValue) -> Poly:
    b.facts.bounds[value] = Bounds(0, LARGEST_EXTENT)
    return Poly.of(value)


def parameter(b: Builder, kind: Attribute, name: str = "") -> SSAValue:
    """One more argument of the function that `b` builds. Nothing is assumed of its value."""
    value = b.argument(kind, None, name)
    del b.facts.hints[value]
    return value


def read_inputs(b: Builder, inputs: Mapping[str, Input], *, skips_zeros: bool = False) -> dict[str, Any]:
    """Called once, for `main`. Gives what `call` would for each variable."""
    given, extents = parameter(b, OBJECT, "inputs"), dict[int, Poly]()

    def extent(number: int, name: str, place: int) -> Poly:
        if number < 0 and number not in extents:
            options = {"name": name, "axis": place}
            (value,) = call(b, "scripts.variables.given_extent", [given], [INT64], options, pure=True)
            b.facts.bounds[value] = Bounds(TINY_EXTENT + 1, LARGEST_EXTENT)
            extents[number] = Poly.of(value)
        return extents[number] if number < 0 else Poly.of(number)

    def read(name: str, kind: Input) -> Any:
        if isinstance(kind, MatrixInput):
            shape = tuple(extent(number, name, place) for place, number in enumerate(kind.extents))
            return _read_matrix(b, given, name, kind, shape, skips_zeros)
        result = kind.dtype if isinstance(kind, ScalarInput) else OBJECT
        return call(b, "scripts.variables.given", [given], [result], {"name": name}, pure=True)[0]

    return {name: read(name, kind) for name, kind in inputs.items()}


def _read_matrix(
    b: Builder, given: SSAValue, name: str, kind: MatrixInput, shape: array.Shape, skips_zeros: bool
) -> Array:
    def read(*results: Result) -> list[Any]:
        options = {"name": name, "layout": kind.layout}
        return call(b, "scripts.variables.given_matrix", [given], results, options, pure=True)

    if kind.index_dtype is not None and kind.sparsity is not None:
        arrays = read(
            *(ArrayOf(dtype, (None,)) for dtype in (kind.index_dtype, kind.index_dtype, kind.dtype))
        )
        return densified(
            b, arrays, shape, kind.sparsity, by_columns=kind.layout == "csc", skips_zeros=skips_zeros
        )
    if kind.layout == "strided":
        span, start, *strides = read(ArrayOf(kind.dtype, (None,)), INT64, INT64, INT64)
        buffer = b.strided(span.view.buffer, Poly.of(start), shape, tuple(map(Poly.of, strides)))
        return Array(View.whole(buffer), writeable=False)
    if kind.layout == "F":
        flipped: Array = read(ArrayOf(kind.dtype, shape[::-1]))[0]
        return flipped.viewed(flipped.view.through(shape, (axis(1), axis(0))))
    matrix: Array = read(ArrayOf(kind.dtype, shape))[0]
    return matrix


def finish_function(b: Builder, name: str) -> func.FuncOp:
    """What `b` has built, each path of which ends in `host.return`, as a function for `host.invoke`."""
    (function,) = b.finish().ops
    assert isinstance(function, func.FuncOp)
    function.detach()
    function.sym_name = StringAttr(name)
    return function


def finish_script(
    b: Builder, outputs: Mapping[str, View | Scalar] | None, functions: Sequence[func.FuncOp] = ()
) -> ModuleOp:
    """Ends `main`, which hands these variables to Python. `outputs` is None if the end is unreachable."""
    if outputs is not None:
        values, options = list(outputs.values()), {"names": tuple(outputs)}
        named = call(b, "scripts.variables.named", values, [OBJECT], options) if outputs else []
        b.add(host.ReturnOp.of(tuple(named)))
    module = b.finish()
    module.body.block.add_ops(functions)
    return module
