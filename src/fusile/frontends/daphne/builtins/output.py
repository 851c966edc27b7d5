"""`print`, `stop` and the marks for profilers."""

from collections.abc import Callable

from fusile.dialects import array
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.parameters import Flag
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Handle, Matrix, Scalar, Text
from fusile.frontends.shared.builder import FALSE, TRUE
from fusile.library.daphne import effects, printing


def _say(b: ScriptBuilder, routine: Callable[..., object], text: Text, *flags: array.Scalar) -> None:
    """Calls a routine with a text's pieces. Native code can, unless one is a Python object."""
    if any(isinstance(field, Handle) for field in text.fields):
        b.host(routine, [], *flags, *text.fields, template=text.template)
    else:
        b.call(routine, [], *flags, *text.fields, template=text.template)


@builtin("print", results=0)
def _print(b: ScriptBuilder, arg: Scalar | Text | Matrix, newline: Flag = TRUE, err: Flag = FALSE) -> None:
    if isinstance(arg, Matrix):
        b.call(printing.show_matrix, [], arg, err, kind=str(arg.type), storage=b.storage(arg))
    elif isinstance(arg, Scalar):
        b.call(printing.show_number, [], arg, newline, err)
    else:
        _say(b, printing.show_text, arg, newline, err)


@builtin("stop", results=0)
def _stop(b: ScriptBuilder, message: Text | None = None) -> None:
    _say(b, effects.stop, message or Text.of("unspecified reason"))
    b.leave(array.UNREACHABLE)


@builtin("startProfiling", "stopProfiling", results=0)
def _mark_region(b: ScriptBuilder, region: Text | None = None) -> None:
    """Profiles go by source line, so a region needs no mark."""
