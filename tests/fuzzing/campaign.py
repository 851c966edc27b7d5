"""A long run. Workers append to a log, so that a crash costs one program and a run can go on later."""

import gc
import json
import multiprocessing
import signal
import time
import traceback

from fuzzing.judging import Judge
from fuzzing.search import examine

_PROCESSES = multiprocessing.get_context("spawn")  # guarding scratch needs a fresh one
_BATCH = 400
_MOST_CPU_SECONDS = 120  # for one program


def read(log):
    """The last entry for each program. One with neither verdicts nor a fault was cut short."""
    entries = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return list({(each["seed"], each["number"]): each for each in entries}.values())


def _append(log, entry):
    with log.open("a") as file:
        print(json.dumps(entry), file=file)


def targets_for(number, opencl_every):
    return ["reference", "cpu"] + ["opencl"] * bool(opencl_every and number % opencl_every == 0)


def _work(options, numbers, missing, guards_scratch):
    judge = Judge(guards_scratch)
    seen = {each.get("digest") for each in read(options.log)}

    def check(program):
        if program.digest not in seen:
            seen.add(program.digest)
            entry["digest"] = program.digest
            _append(options.log, entry | {"program": repr(program)})
            try:
                entry["verdicts"] = judge.verdicts(program, targets_for(number, options.opencl_every))
            except Exception:
                entry["program"] = repr(program)
                raise

    gc.freeze()
    gc.set_threshold(100_000)
    for number in numbers:
        entry = {"seed": options.seed, "number": number, "guards_scratch": guards_scratch}
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)  # its signal ends the process
        _append(options.log, entry)
        try:
            examine(check, options.seed, number)
        except Exception as error:
            entry["fault"] = "".join(traceback.format_exception(error, limit=-4))
        _append(options.log, entry | {"seconds": round(time.process_time() - start, 3)})
        if not (missing := missing - is_counted(entry)):
            break


def is_counted(entry):
    return bool(entry.get("verdicts") or entry.get("fault"))


def run(options):
    """Until the log has `count` distinct programs of this seed."""
    while True:
        entries = [each for each in read(options.log) if each["seed"] == options.seed]
        if (missing := options.count - sum(map(is_counted, entries))) <= 0:
            return
        first = max((each["number"] + 1 for each in entries), default=0)
        batch = first // _BATCH
        numbers = range(first, (batch + 1) * _BATCH)
        guards_scratch = bool(options.guard_every and (batch + 1) % options.guard_every == 0)
        worker = _PROCESSES.Process(target=_work, args=(options, numbers, missing, guards_scratch))
        worker.start()
        worker.join()
        if worker.exitcode:
            last = [each for each in read(options.log) if each["seed"] == options.seed][-1:]
            if not last or last[0]["number"] < first:
                raise RuntimeError("the worker failed before its first program")
            _append(options.log, last[0] | {"fault": f"The process ended with status {worker.exitcode}."})
