"""The built-ins through which DAPHNE's Python library passes memory to a script and takes its result."""

from fusile.frontends.daphne import variables
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.parameters import Count, Integer
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Value
from fusile.library.daphne import exchange
from fusile.library.daphne.value_types import F32, F64, SI8, SI32, SI64, UI8, UI32, UI64

_BY_CODE = (SI8, SI32, SI64, UI8, UI32, UI64, F32, F64)


@builtin("receiveFromNumpy")
def _receive(b: ScriptBuilder, address: Integer, rows: Count, cols: Count, valueType: int) -> Matrix:
    if not 0 <= valueType < len(_BY_CODE):
        raise b.error(f"`valueType` must be a code from 0 to {len(_BY_CODE) - 1}, not {valueType}")
    kind = _BY_CODE[valueType]
    b.check_size(rows, cols)
    found: Matrix = b.host(
        exchange.received, [MatrixResult(kind, rows, cols)], address, rows, cols, dtype=kind.dtype.name
    )[0]
    return found


@builtin("saveDaphneLibResult", results=0)
def _save(b: ScriptBuilder, arg: Value) -> None:
    b.notes[variables.SAVED] = True
    b.host(exchange.save, [], variables.exported(b, arg))
