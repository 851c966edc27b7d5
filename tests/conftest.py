import gc
import os
import shutil
import signal
import sys

import numpy as np
import pytest

os.environ["FUSILE_VERIFY"] = "1"
os.environ["FUSILE_UNDER_SELF_TEST"] = "1"  # or each new cache would get a self-test of the platform
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for a job in the background


@pytest.fixture(autouse=True)
def same_samples(request):
    """A test's random data does not depend on which tests ran before it."""
    for module in (request.module, sys.modules.get("models")):
        if hasattr(module, "RNG"):
            module.RNG.bit_generator.state = np.random.PCG64(0).state


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never read or fill the user's cache. Workers of one run share theirs."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "FUSILE_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
        )
        if os.environ.get("FUSILE_FUZZ_SWEEP"):
            from failures import allocations

            allocations.install()
        yield


def pytest_collection_finish():
    """The collector need not go through every library that the tests have imported, again and again."""
    gc.freeze()


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        if missing := [program for program in mark.args if not shutil.which(program)]:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"needs {', '.join(missing)}; .ci/run names the Debian packages")
