"""Compares random programs across NumPy, the reference interpreter, the CPU and OpenCL."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from fuzzing import campaign
from fuzzing.judging import Judge
from fuzzing.search import examine
from fuzzing.summary import summary


def _options(folder):
    parser = argparse.ArgumentParser("python -m fuzzing", description=__doc__)
    add = parser.add_argument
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
    add("--shrink", type=int, metavar="NUMBER", help="run this one program, and shrink it if it fails")
    return parser.parse_args()


def main():
    with tempfile.TemporaryDirectory() as folder:
        options = _options(folder)
        for variable in "FUSILE_CACHE_DIR", "POCL_CACHE_DIR":
            os.environ.setdefault(variable, os.path.join(folder, variable))
        if options.shrink is not None:
            judge = Judge(guards_scratch=options.guard_every == 1)
            targets = campaign.targets_for(options.shrink, options.opencl_every)
            examine(
                lambda program: judge.verdicts(program, targets), options.seed, options.shrink, shrink=True
            )
            return 0
        campaign.run(options)
        entries = campaign.read(options.log)
    print(summary(entries))
    return int(any("fault" in each for each in entries))


if __name__ == "__main__":
    sys.exit(main())
