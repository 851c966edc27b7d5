"""From a part's IR to machine code, on the machine that will run it."""

import zlib

from fusile.dialects import snapshot
from fusile.options import Options
from fusile.pipeline import run_stages, settings_for
from fusile.runtime.parts import PartCode
from fusile.targets.cpu.parts import part_code


def machine_code(stored: bytes) -> PartCode:
    """`represent` has seen the whole program. Here it would assume the size of one partition."""
    module, interface = snapshot.loads(zlib.decompress(stored))
    settings = settings_for(Options())
    run_stages(module, settings, "infer", "algebra")
    run_stages(module, settings, "fuse", "ukernels")
    return part_code(module, interface, settings.machine)
