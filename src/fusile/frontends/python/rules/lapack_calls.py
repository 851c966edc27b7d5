"""The primitives by which the prelude calls LAPACK: SciPy's routines, and NumPy's loops around its own."""

import numpy as np

from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array, Number, Unsupported, Value
from fusile.library import lapack, linalg_loops

_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}


def _status_of(t: Tracer, routine: str, written: list[Array], operands: list[array.View | Poly]) -> Number:
    status = Array.of(t.b.allocate((), np.dtype(np.int32)))
    targets = tuple(each.view for each in (*written, status))
    t.b.version += 1
    t.b.add(array.CallOp.of(targets, routine, (*operands, status.view), "{}"))
    return views.load(t.b, status)


@primitive
def call_lapack(t: Tracer, name: str, *arguments: Value, keeps: tuple[Array, ...] = ()) -> Number:
    """Call one of SciPy's LAPACK routines, and give the status that it writes to its last argument.

    The others are integers, letters, and column-major arrays, of which the first sets the type. The routine
    may write to all but those that it `keeps`.
    """
    arrays = [each for each in arguments if isinstance(each, Array)]
    routine = f"{lapack.PREFIX}{_LETTERS[arrays[0].dtype.char]}{name}"
    t.inputs.pin_scipy()
    if lapack.address_of(routine) is None:
        raise Unsupported(f"this release of SciPy has no `{name}` that machine code can call")
    operands = [
        each.view
        if isinstance(each, Array)
        else views.as_index(t.b, ord(each) if type(each) is str else each)
        for each in arguments
    ]
    return _status_of(
        t, routine, [each for each in arrays if not any(each is kept for kept in keeps)], operands
    )


@primitive
def call_numpys_loop(
    t: Tracer, name: str, inputs: tuple[Array, ...], outputs: tuple[Array, ...], changes_input: bool
) -> Value:
    """Call the inner loop of a NumPy gufunc, and give whether it failed. Each array has one batch axis."""
    types = "->".join("".join(each.dtype.char for each in arrays) for arrays in (inputs, outputs))
    types = types.replace(np.dtype(np.int32).char, "i")  # on Windows, that is `long`
    written, operands = [*outputs, *inputs[:changes_input]], [each.view for each in (*inputs, *outputs)]
    flags = _status_of(t, f"{linalg_loops.PREFIX}{name}.{types}", written, [*operands])
    return t.binary("bitwise_and", flags, linalg_loops.INVALID)
