"""From a part's IR to machine code, on the machine that will run it."""

import zlib

from fusile import pipeline
from fusile.dialects import snapshot
from fusile.options import Options
from fusile.runtime.parts import PartCode
from fusile.targets.cpu.parts import part_code


def machine_code(stored: bytes) -> PartCode:
    module, interface = snapshot.loads(zlib.decompress(stored))
    settings = pipeline.settings_for(Options())
    pipeline.run(module, settings, pipeline.WORKER)
    return part_code(module, interface, settings.machine)
