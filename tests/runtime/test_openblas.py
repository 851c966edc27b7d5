import ctypes
import os
import subprocess
import sys

import pytest
from numpy._core import _multiarray_umath

PROGRAM = """
import ctypes, os, sys, threading
import numpy as np
from numpy._core import _multiarray_umath
from fusile.runtime import openblas

a = np.ones((400, 400))
assert (a @ a == 400).all()
if sys.argv[1:]:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
openblas.shorten_spin()
assert (a @ a == 400).all()
print(ctypes.CDLL(_multiarray_umath.__file__).openblas_thread_timeout(), flush=True)
os.system("echo $OPENBLAS_THREAD_TIMEOUT")
"""


@pytest.mark.skipif(
    not hasattr(ctypes.CDLL(_multiarray_umath.__file__), "scipy_openblas_get_parallel64_"),
    reason="this NumPy has no OpenBLAS of its own",
)
@pytest.mark.parametrize(
    ("variables", "arguments", "printed"),
    [({}, [], ["22"]), ({"OPENBLAS_THREAD_TIMEOUT": "27"}, [], ["27", "27"]), ({}, ["busy"], ["0"])],
    ids=["alone", "chosen by the user", "beside another thread"],
)
def test_the_spin_is_shortened_only_where_that_is_safe_and_wanted(variables, arguments, printed):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS")}
    environment |= {"FUSILE_NUM_THREADS": "2", **variables}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, *arguments], env=environment, text=True)
    assert output.split() == printed
