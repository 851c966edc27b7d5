"""Tells the passes which arguments are on the device already."""

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr

from fusile.analysis.structure import argument_note, host_function
from fusile.dialects import gpu
from fusile.frontends.python.regions import Trace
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
