"""A long run. Workers append to a log, so that a crash costs one program and a run can go on later."""

import gc
import json
import multiprocessing
import signal
import time
import traceback

from fuzzing.kinds import BATCHES, KINDS, mode_of

_PROCESSES = multiprocessing.get_context("spawn")  # guarding scratch needs a fresh one
_MOST_CPU_SECONDS = 120  # for one program


def read(log):
    """The last entry for each program. One with neither verdicts nor a fault was cut short."""
    entries = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return list({(each["kind"], each["seed"], each["number"]): each for each in entries}.values())


def _append(log, entry):
    with log.open("a") as file:
        print(json.dumps(entry), file=file)


def _own_entries(options):
    return [
        each for each in read(options.log) if (each["kind"], each["seed"]) == (options.kind, options.seed)
    ]


def _work(options, numbers, missing, mode):
    kind = KINDS[options.kind](mode, options)
    seen = {each.get("digest") for each in read(options.log)}

    def check(program):
        if program.digest not in seen:
            seen.add(program.digest)
            entry["digest"] = program.digest
            _append(options.log, entry | {"program": repr(program)})
            try:
                entry["verdicts"] = kind.verdicts(program, number)
            except Exception:
                entry["program"] = repr(program)
                raise

    gc.freeze()
    gc.set_threshold(100_000)
    for number in numbers:
        entry = {"kind": options.kind, "seed": options.seed, "number": number, "mode": mode}
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)  # its signal ends the process
        _append(options.log, entry)
        try:
            kind.examine(check, options.seed, number)
        except Exception as error:
            entry["fault"] = "".join(traceback.format_exception(error, limit=-4))
        _append(options.log, entry | {"seconds": round(time.process_time() - start, 3)})
        if not (missing := missing - is_counted(entry)):
            break


def is_counted(entry):
    return bool(entry.get("verdicts") or entry.get("fault"))


def run(options):
    """Until the log has `count` distinct programs of this kind and seed."""
    while True:
        entries = _own_entries(options)
        if (missing := options.count - sum(map(is_counted, entries))) <= 0:
            return
        first = max((each["number"] + 1 for each in entries), default=0)
        batch = first // BATCHES[options.kind]
        numbers = range(first, (batch + 1) * BATCHES[options.kind])
        worker = _PROCESSES.Process(target=_work, args=(options, numbers, missing, mode_of(batch, options)))
        worker.start()
        worker.join()
        if worker.exitcode:
            last = _own_entries(options)[-1:]
            if not last or last[0]["number"] < first:
                raise RuntimeError("the worker failed before its first program")
            if "digest" in last[0]:  # or else it was still being drawn, and NumPy crashed by itself
                _append(options.log, last[0] | {"fault": f"The process ended with status {worker.exitcode}."})
