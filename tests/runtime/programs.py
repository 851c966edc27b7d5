"""Small programs, written without the compiler, that exercise the run time."""

import ctypes
import functools
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import psutil
import pytest

from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.machines import host_machine
from fusile.runtime import loader, matching
from fusile.runtime import signature as sig
from fusile.runtime.dispatch import Dispatcher, Loaded

F8 = np.dtype("f8")
VECTOR = sig.Array(F8, (0,), (sig.Stride.DENSE,))

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc or fork")

SOURCE = """
declare i32 @fusile_parallel_for(ptr, ptr, i64, i64)
declare i64 @fusile_thread_count(i64)
declare ptr @fusile_scratch(i64)
declare void @fusile_free_scratch(ptr)
declare ptr @fusile_alloc(ptr, i64)
declare void @fusile_retain(i64)
declare void @fusile_release(ptr, i64)
declare void @fusile_unlock(ptr)
declare i32 @fusile_poll(ptr)
declare i32 @fusile_callback(ptr, i64, ptr)
declare i32 @PyGILState_Check()

@symbols = constant [9 x ptr] [
  ptr @fusile_parallel_for, ptr @fusile_thread_count, ptr @fusile_scratch, ptr @fusile_free_scratch,
  ptr @fusile_alloc, ptr @fusile_retain, ptr @fusile_release, ptr @fusile_unlock, ptr @fusile_poll]

; A task: adds one to each of its tiles' counters.
define i32 @count(ptr %counters, i64 %first, i64 %last) {
entry:
  br label %loop
loop:
  %tile = phi i64 [%first, %entry], [%next, %loop]
  %counter = getelementptr i64, ptr %counters, i64 %tile
  atomicrmw add ptr %counter, i64 1 monotonic
  %next = add i64 %tile, 1
  %more = icmp slt i64 %next, %last
  br i1 %more, label %loop, label %done
done:
  ret i32 0
}

; Hands its arguments to callback 0, which stores a status after them.
define i32 @scripted(ptr %call, ptr %inputs, ptr %results) {
  %words = alloca [4 x ptr]
  %a = insertvalue [4 x ptr] zeroinitializer, ptr %call, 0
  %b = insertvalue [4 x ptr] %a, ptr %inputs, 1
  %c = insertvalue [4 x ptr] %b, ptr %results, 2
  store [4 x ptr] %c, ptr %words
  %raised = call i32 @fusile_callback(ptr %call, i64 0, ptr %words)
  %where = getelementptr ptr, ptr %words, i64 3
  %status = load i32, ptr %where
  %ok = icmp eq i32 %raised, 0
  %result = select i1 %ok, i32 %status, i32 -2
  ret i32 %result
}

define i32 @scripted_without_gil(ptr %call, ptr %inputs, ptr %results) {
  call void @fusile_unlock(ptr %call)
  call void @fusile_unlock(ptr %call)
  %status = call i32 @scripted(ptr %call, ptr %inputs, ptr %results)
  ret i32 %status
}

; Returns whether it holds the GIL: at first, after unlocking, and after a callback.
define i32 @report_gil(ptr %call, ptr %inputs, ptr %results) {
  %first = call i32 @PyGILState_Check()
  call void @fusile_unlock(ptr %call)
  %unlocked = call i32 @PyGILState_Check()
  call i32 @scripted(ptr %call, ptr %inputs, ptr %results)
  %last = call i32 @PyGILState_Check()
  %second_word = getelementptr i64, ptr %results, i64 1
  %third_word = getelementptr i64, ptr %results, i64 2
  store i32 %first, ptr %results
  store i32 %unlocked, ptr %second_word
  store i32 %last, ptr %third_word
  ret i32 0
}

; Sets x[0], and polls until x[1] is set.
define i32 @wait(ptr %call, ptr %inputs, ptr %results) {
  %x = load ptr, ptr %inputs
  %flag = getelementptr double, ptr %x, i64 1
  store volatile double 1.0, ptr %x
  br label %loop
loop:
  %raised = call i32 @fusile_poll(ptr %call)
  %ok = icmp eq i32 %raised, 0
  br i1 %ok, label %look, label %interrupted
look:
  %bits = load volatile i64, ptr %flag
  %unset = icmp eq i64 %bits, 0
  br i1 %unset, label %loop, label %done
done:
  ret i32 0
interrupted:
  ret i32 -2
}

; Tile 1 is `wait`. Tile 0, the caller's, ends once a worker has begun that.
define internal i32 @wait_task(ptr %env, i64 %first, i64 %last) {
  %pair = load [2 x ptr], ptr %env
  %call = extractvalue [2 x ptr] %pair, 0
  %inputs = extractvalue [2 x ptr] %pair, 1
  %x = load ptr, ptr %inputs
  %is_callers = icmp eq i64 %first, 0
  br i1 %is_callers, label %loop, label %worker
loop:
  %bits = load volatile i64, ptr %x
  %unset = icmp eq i64 %bits, 0
  br i1 %unset, label %loop, label %done
done:
  ret i32 0
worker:
  call void @fusile_unlock(ptr %call)
  call i32 @wait(ptr %call, ptr %inputs, ptr null)
  ret i32 0
}

define i32 @wait_in_worker(ptr %call, ptr %inputs, ptr %results) {
  %env = alloca [2 x ptr]
  %a = insertvalue [2 x ptr] zeroinitializer, ptr %call, 0
  %b = insertvalue [2 x ptr] %a, ptr %inputs, 1
  store [2 x ptr] %b, ptr %env
  %status = call i32 @fusile_parallel_for(ptr @wait_task, ptr %env, i64 2, i64 2)
  ret i32 %status
}
"""
EXPORTS = "symbols", "count", "scripted", "scripted_without_gil", "report_gil", "wait", "wait_in_worker"

WORD = ctypes.c_int64
Task = ctypes.CFUNCTYPE(ctypes.c_int32, WORD, WORD, WORD)


@functools.cache
def compiled(source):
    return object_code(source, host_machine(), Effort.GLUE)


@functools.cache
def library():
    return loader.load([compiled(SOURCE)], EXPORTS)


def words_at(address):
    return ctypes.cast(address, ctypes.POINTER(WORD))


def _native(position, result, arity):
    """A function of the native run time, which is called without the GIL."""
    prototype = ctypes.CFUNCTYPE(result, *[WORD] * arity)
    return lambda *arguments: prototype(words_at(library()["symbols"])[position])(*arguments)


parallel_for = _native(0, ctypes.c_int32, 4)
thread_count = _native(1, WORD, 1)
scratch = _native(2, WORD, 1)
free_scratch = _native(3, None, 1)
alloc = _native(4, WORD, 2)
retain = _native(5, None, 1)
release = _native(6, None, 2)
unlock = _native(7, None, 1)
poll = _native(8, ctypes.c_int32, 1)


def launch(function, tiles, threads):
    """Run `function(first, last)` as a task."""
    task = Task(lambda env, first, last: function(first, last) or 0)
    return parallel_for(ctypes.cast(task, ctypes.c_void_p).value, 0, tiles, threads)


def count_tiles(tiles, threads):
    """How often each tile ran, and then whether a tile beyond the last did."""
    counters = np.zeros(tiles + 1, np.int64)
    assert parallel_for(library()["count"], counters.ctypes.data, tiles, threads) == 0
    return counters.tolist()


def scripted(script, *exits, main="scripted", threads=0):
    """A program that does what `script(call, inputs)` says: it returns a status, or exit 0's words."""

    def callback(address):
        frame = words_at(address)
        outcome = script(frame[0], words_at(frame[1]))
        if isinstance(outcome, int):
            frame[3] = outcome
        else:
            for position, word in enumerate(outcome):
                words_at(frame[2])[position] = word

    return Loaded(library(), library()[main], exits, (callback,), threads)


def returning(value):
    return scripted(lambda call, inputs: 0, sig.Exit((sig.Constant(value),)))


def positional(*guards):
    slots = (sig.Slot(sig.Argument(position), guard) for position, guard in enumerate(guards))
    return sig.Signature(len(guards), (), tuple(slots))


def new_dispatcher(callee=None):
    return Dispatcher(callee, lambda *args, **kwargs: "miss", lambda *args, **kwargs: "plain")


def entry_for(program, signature=None, *args, callee=None):
    """An entry with one variant, which these arguments fit."""
    signature = signature or positional()
    dispatcher = new_dispatcher(callee)
    dispatcher.add(signature, matching.match(signature, callee, args, {}), program=program)
    return dispatcher.entry


def waiting_entry(main):
    program = scripted(None, sig.Exit((sig.Constant("finished"),)), main=main)
    return entry_for(program, positional(VECTOR), np.zeros(2))


def resident_bytes():
    return psutil.Process().memory_info().rss


def live_threads():
    return psutil.Process().num_threads()


def run_python(source, **environment):
    """The output of a new process, which can import this module."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def in_fork(check):
    """Assert that `check()` is true in a forked child."""
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
