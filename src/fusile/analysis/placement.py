"""What a program for a device keeps where, once it has been through `place`."""

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.structure import argument_note, host_function
from fusile.dialects import gpu
from fusile.dialects.kernel import kernels_of


def uses_device(module: ModuleOp) -> bool:
    holds_arrays = any(argument_note(each, gpu.ON_DEVICE) for each in host_function(module).args)
    return holds_arrays or any(map(gpu.is_for_device, kernels_of(module)))


def written_slots(module: ModuleOp) -> frozenset[int]:
    main = host_function(module)
    aliases = Aliases(main)
    origins = {origin for write in effects(main).writes for origin in aliases.origins(write.buffer)}
    return frozenset(slot for each in origins if (slot := argument_note(each, "slot")) is not None)
