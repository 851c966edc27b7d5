"""From a module to code for a device. The run time imports this only when the cache misses."""

import types
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr

from fusile.analysis.structure import argument_note, host_function
from fusile.dialects import gpu
from fusile.driver import compiler
from fusile.errors import CompileError
from fusile.frontends.python.regions import Trace
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime import signature as sig
from fusile.runtime.devices import foreign


def note_device_arrays(trace: Trace) -> frozenset[int]:
    """Mark the arguments that are on the device already, and give their slots."""
    main, slots = (
        host_function(trace.module),
        frozenset(n for n, each in enumerate(trace.objects) if foreign.is_stand_in(each)),
    )
    if slots and isinstance(notes := main.properties.get("arg_attrs"), ArrayAttr):
        main.properties["arg_attrs"] = ArrayAttr(
            DictionaryAttr({**note.data, gpu.ON_DEVICE: IntegerAttr(1, 64)})
            if argument_note(argument, "slot") in slots
            else note
            for argument, note in zip(main.args, notes)
        )
    return frozenset(slot for slot in slots if isinstance(trace.signature.slots[slot].guard, sig.Array))


def report_failure(
    error: Exception,
    function: types.FunctionType,
    site: Site | None,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: Options,
) -> None:
    """The compiler has failed."""
    reason = compiler.report_failure(
        error, function, lambda: compiler.trace(function, site, args, kwargs, [], options), options
    )
    if options.strict:
        raise CompileError(
            f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}: {reason}"
        ) from error
