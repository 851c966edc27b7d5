import gc
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.programs import (
    VECTOR,
    entry_for,
    library,
    new_dispatcher,
    positional,
    resident_bytes,
    returning,
    run_python,
    scripted,
    waiting_entry,
    words_at,
)

from fusile.runtime import dispatch, matching
from fusile.runtime import signature as sig
from fusile.runtime.dispatch import Dispatcher

INT = sig.Number(np.dtype("i8"), True)


def ending_with(status):
    return scripted(lambda call, inputs: status)


def recorder(name):
    return lambda *args, **kwargs: (name, args, kwargs)


def test_variants_are_tried_in_order():
    dispatcher = new_dispatcher()
    assert dispatcher.entry(1) == "miss"
    dispatcher.add(positional(INT), [0], program=ending_with(sig.Status.MISS))
    dispatcher.add(positional(sig.Equal(1)), [1], program=returning("one"))
    any_int = dispatcher.add(positional(INT), [0], program=returning("int"))
    assert [dispatcher.entry(x) for x in (1, 2, 2.0)] == ["one", "int", "miss"]
    assert dispatcher.attempt(any_int, [1], {}) == "int"
    assert dispatcher.attempt(any_int, [1.0], {}) is dispatch.MISSED


def test_python_gets_the_calls_own_arguments():
    dispatcher = Dispatcher(None, recorder("miss"), recorder("plain"))
    dispatcher.add(sig.Signature(1, ("a",), ()), [], fallback=recorder("fallback"))
    dispatcher.add(sig.Signature(1, ("b",), ()), [], program=ending_with(sig.Status.RESTART))
    for keyword, name in {"a": "fallback", "b": "plain", "c": "miss"}.items():
        assert dispatcher.entry(1, **{keyword: 2}) == (name, (1,), {keyword: 2})


def test_a_variant_needs_one_way_to_run_and_all_its_objects():
    with pytest.raises(ValueError, match="either a program or a fallback"):
        new_dispatcher().add(positional(), [])
    with pytest.raises(ValueError, match="one object for each slot"):
        new_dispatcher().add(positional(INT), [], fallback=abs)


def test_running_out_of_memory():
    with pytest.raises(MemoryError):
        entry_for(ending_with(sig.Status.NO_MEMORY))()


@pytest.mark.parametrize("main", ["scripted", "scripted_without_gil"])
def test_a_callbacks_exception_propagates(main):
    with pytest.raises(ZeroDivisionError):
        entry_for(scripted(lambda call, inputs: 1 // 0, main=main))()


def test_the_call_starts_with_the_thread_setting():
    assert entry_for(scripted(lambda call, inputs: [words_at(call)[0]], sig.Exit((INT,)), threads=7))() == 7


def test_the_gil_is_held_until_the_program_unlocks():
    flags = sig.Exit((sig.Number(np.dtype("?"), True),) * 3, as_tuple=True)
    assert entry_for(scripted(lambda call, inputs: 0, flags, main="report_gil"))() == (True, False, False)


@pytest.mark.parametrize("mode", ["ignore", "warn", "raise", "call", "print", "log"])
@pytest.mark.parametrize("error", ["divide", "over", "under", "invalid"])
def test_errstate(error, mode):
    entry = entry_for(returning("program"))
    with np.errstate(**{error: mode}):
        assert [entry(), entry()] == ["program" if mode in ("ignore", "warn") else "plain"] * 2
    assert entry() == "program"


def test_an_errstate_is_judged_once(monkeypatch):
    entry, asked, geterr = entry_for(returning("program")), [], np.geterr
    entry()
    monkeypatch.setattr(np, "geterr", lambda: asked.append(1) or geterr())
    with np.errstate(all="raise"):
        assert [entry(), entry()] == ["plain"] * 2
    assert entry() == "program" and len(asked) == 1


def test_inputs_are_held_during_the_call_and_not_after():
    class Holder:
        pass

    holder = Holder()
    holder.x = np.zeros(2)
    references = weakref.ref(holder.x), weakref.ref(holder)

    def script(call, inputs):
        del references[1]().x
        return [references[0]() is not None]

    slots = (
        sig.Slot(sig.Argument(0), sig.Instance(matching.type_fingerprint(Holder))),
        sig.Slot(sig.Attribute(0, "x"), VECTOR),
    )
    entry = entry_for(scripted(script, sig.Exit((INT,))), sig.Signature(1, (), slots), holder)
    assert entry(holder) == 1
    del holder
    assert [reference() for reference in references] == [None, None]


def test_an_entry_keeps_its_programs_and_cycles_are_collected():
    def build():
        dispatcher = Dispatcher(None, lambda: dispatcher, lambda: dispatcher)
        program = scripted(lambda call, inputs: [bool(dispatcher)], sig.Exit((INT,)))
        dispatcher.add(positional(), [], program=program)
        return dispatcher.entry, weakref.ref(program)

    entry, program = build()
    gc.collect()
    assert entry() == 1
    del entry
    gc.collect()
    assert program() is None


def test_a_callback_may_add_variants_and_call_again():
    dispatcher = new_dispatcher()

    def script(call, inputs):
        for number in range(100):
            dispatcher.add(positional(sig.Equal(number)), [number], program=returning(number))
        assert dispatcher.entry(50) == 50
        return sig.Status.MISS

    dispatcher.add(positional(sig.Equal(99)), [99], program=scripted(script))
    assert dispatcher.entry(99) == 99


def test_concurrent_callers_while_variants_are_added():
    dispatcher = new_dispatcher()

    def use(number):
        program = scripted(lambda call, inputs: [-number], sig.Exit((INT,)), main="scripted_without_gil")
        dispatcher.add(positional(sig.Equal(number)), [number], program=program)
        return {dispatcher.entry(number) for _ in range(20)}

    library()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(use, range(100))) == [{-number} for number in range(100)]


def test_runaway_recursion_raises():
    dispatcher = Dispatcher(None, lambda: dispatcher.entry(), None)
    with pytest.raises(RecursionError):
        dispatcher.entry()


def test_large_frames_are_freed():
    arguments = [None] * 1000
    dispatcher = new_dispatcher()
    dispatcher.add(positional(*[sig.Anything()] * 1000), arguments, fallback=lambda *_: None)
    before = resident_bytes()
    for _ in range(2000):
        dispatcher.entry(*arguments)
    assert resident_bytes() - before < 10_000_000


def once_waiting(flags, action):
    def wait():
        while not flags[0]:
            time.sleep(0.001)
        action()

    threading.Thread(target=wait, daemon=True).start()


@pytest.mark.parametrize("main", ["wait", "wait_in_worker"])
def test_polling_lets_other_threads_run(main):
    entry, flags = waiting_entry(main), np.zeros(2)
    once_waiting(flags, lambda: flags.fill(1))
    assert entry(flags) == "finished"


@pytest.mark.parametrize("main", ["wait", "wait_in_worker"])
def test_ctrl_c(main):
    entry, flags = waiting_entry(main), np.zeros(2)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    once_waiting(flags, lambda: signal.raise_signal(signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            entry(flags)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert entry(np.array([0.0, 1.0])) == "finished"


def test_the_interpreter_exits_while_a_daemon_thread_is_in_a_program():
    script = """
        import sys, threading, time
        from runtime.programs import *
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.25)  # long enough for a poll to ask for the GIL during shutdown
        sys.slow, flags = Slow(), np.zeros((2, 2))
        for main, row in zip(["wait", "wait_in_worker"], flags):
            threading.Thread(target=waiting_entry(main), args=(row,), daemon=True).start()
        while not flags[:, 0].all():
            time.sleep(0.001)
        print("leaving")
    """
    assert run_python(script) == "leaving"
