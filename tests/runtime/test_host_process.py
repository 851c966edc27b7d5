import gc
import sys
import threading

from runtime.programs import in_fork, linux_only, run_python

from fusile.runtime.compiling import compiling


def test_compiling_and_running_leave_the_settings_alone():
    script = """
        import gc, logging, os, random, signal, sys, threading
        import numpy as np, scipy.linalg, threadpoolctl
        import fusile
        from driver.test_pickling import plain

        def settings():
            return {
                "environment": dict(os.environ),
                "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
                "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), threading.stack_size()),
                "paths": (os.getcwd(), list(sys.path)),
                "streams": (sys.stdout, sys.stderr, sys.excepthook),
                "signals": [signal.getsignal(number) for number in signal.valid_signals()],
                "logging": (logging.root.level, list(logging.root.handlers)),
                "numpy": (np.geterr(), np.get_printoptions(), np.getbufsize()),
                "generators": (random.getstate(), np.random.get_state()[1].tolist()),
                "BLAS": [each["num_threads"] for each in threadpoolctl.threadpool_info()],
            }

        before = settings()
        fusile.jit(plain, strict=True)(np.ones(5000))
        fusile.run(source="X = rand(300, 300, 0.0, 1.0, 1, -1); s = sum(X + 1);")
        print([name for name, value in settings().items() if value != before[name]])
    """
    assert run_python(script) == "[]"


@linux_only
def test_a_child_forked_during_a_compile_gets_the_settings_back():
    limit, started, may_end = sys.getrecursionlimit(), threading.Event(), threading.Event()

    def compile_slowly():
        with compiling(deep=False), compiling():
            started.set()
            may_end.wait()

    def is_as_before():
        at_once = gc.isenabled(), sys.getrecursionlimit()
        with compiling():
            pass
        return at_once == (gc.isenabled(), sys.getrecursionlimit()) == (True, limit)

    (thread := threading.Thread(target=compile_slowly)).start()
    try:
        started.wait()
        assert not gc.isenabled()
        in_fork(is_as_before)
    finally:
        may_end.set()
        thread.join()
    assert is_as_before()


def test_a_recursion_limit_that_is_chosen_during_a_compile_stays():
    limit = sys.getrecursionlimit()
    try:
        with compiling():
            sys.setrecursionlimit(54_321)
        assert sys.getrecursionlimit() == 54_321
    finally:
        sys.setrecursionlimit(limit)
