"""Compares random programs with Python and NumPy, and random graphs with ONNX Runtime."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from fuzzing import campaign
from fuzzing.kinds import KINDS, mode_of
from fuzzing.summary import summary


def _options(folder):
    parser = argparse.ArgumentParser("python -m fuzzing", description=__doc__)
    add = parser.add_argument
    add("--kind", choices=KINDS, default="short")
    add("--count", type=int, default=1000, help="distinct programs to run; 0 only sums up the log")
    add("--seed", type=int, default=1)
    add("--log", type=Path, default=Path(folder, "log"), help="keep the outcomes here, and go on from them")
    add("--opencl-every", type=int, default=10, metavar="N", help="OpenCL sees every Nth program; 0 for none")
    add(
        "--guard-every",
        type=int,
        default=3,
        metavar="N",
        help="every Nth batch has guarded scratch; 0 for none",
    )
    add("--sweep-every", type=int, default=10, metavar="N", help="every Nth batch of long ones is swept")
    add("--shrink", type=int, metavar="NUMBER", help="run this one program, and shrink it if it fails")
    return parser.parse_args()


def main():
    with tempfile.TemporaryDirectory() as folder:
        options = _options(folder)
        for variable in "FUSILE_CACHE_DIR", "POCL_CACHE_DIR":
            os.environ.setdefault(variable, os.path.join(folder, variable))
        if options.shrink is not None:
            kind, number = KINDS[options.kind](mode_of(0, options), options), options.shrink
            kind.examine(lambda program: kind.verdicts(program, number), options.seed, number, shrink=True)
            return 0
        campaign.run(options)
        entries = campaign.read(options.log)
    print(summary(entries))
    return int(any("fault" in each for each in entries))


if __name__ == "__main__":
    sys.exit(main())
