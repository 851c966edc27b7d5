"""How many threads a program uses."""

import os
import warnings

from fusile.runtime import system

MAX_THREADS = 512


def default_threads() -> int:
    """`FUSILE_NUM_THREADS`, or else the number of CPUs that this process may run on."""
    text = os.environ.get("FUSILE_NUM_THREADS", "").strip()
    if text.isdecimal() and int(text) > 0:
        return min(int(text), MAX_THREADS)
    if text:
        warnings.warn(f"ignoring FUSILE_NUM_THREADS={text!r}: not a positive integer", stacklevel=2)
    return min(system.usable_cpus(), MAX_THREADS)


def grain() -> int:
    """`FUSILE_GRAIN_SIZE`: the fewest tiles that a thread takes at once."""
    text = os.environ.get("FUSILE_GRAIN_SIZE", "").strip()
    return min(max(int(text), 1), 2**31) if text.isdecimal() else 1
