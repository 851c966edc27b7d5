import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import fusile
from guard_pages.arrays import guarded_copy
from guard_pages.faults import no_page_touched
from guard_pages.sweeps import OVERRUNS, SWEEPS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the handler knows only Linux's signals")


def test_code_stays_within_arguments_and_scratch_and_an_overrun_is_caught():
    command = [sys.executable, "-m", "guard_pages.sweeps"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    complaints = json.loads(
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )
    assert complaints == dict.fromkeys(SWEEPS) | dict.fromkeys(OVERRUNS, "a guard page was touched")


@fusile.jit(strict=True)
def increment(a):
    a += 1


@pytest.mark.parametrize("at_end", [True, False])
def test_one_byte_outside_an_argument_is_caught(at_end):
    array = guarded_copy(np.zeros(101, np.int8), at_end)[:: 1 if at_end else -1]
    with no_page_touched():
        increment(array)
    with pytest.raises(AssertionError, match="a guard page was touched"), no_page_touched():
        increment(as_strided(array, [len(array) + 1]))
    assert (array == 2).all()
