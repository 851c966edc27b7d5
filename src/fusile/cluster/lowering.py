"""From a part's IR to machine code, on the machine that will run it."""

import zlib

from fusile.compiler import settings_for
from fusile.dialects import snapshot
from fusile.options import Options
from fusile.parts import part_code, run_stages
from fusile.runtime.parts import PartCode


def machine_code(stored: bytes, options: Options) -> PartCode:
    module, interface = snapshot.loads(zlib.decompress(stored))
    settings = settings_for(options)
    run_stages(module, settings, "infer", "ukernels")
    return part_code(module, interface, settings)
