"""Sorts one long lane on several threads: each sorts a piece, and then all share each round of merges."""

from typing import Any

from fusile.lowlevel.code import F32, F64, I32, I64, PTR, VOID, Code, Value, new_module
from fusile.operations import DType
from fusile.runtime.layouts import POINTER, WORD, Layout
from fusile.runtime.native.records import Record, function_address, leave_if, return_if
from fusile.targets.cpu.sorting.writer import bit_length, numpy_routine

SHORTEST = 1 << 17
_SAMPLE, _MOST_REPEATS = 512, 16
_STREAMS = 4  # merges that one thread interleaves, since each step of one waits for the step before
_FEWEST_STEPS = 16

# Pieces of `piece` elements are made in `target`, from sorted runs of `run` elements in `source`.
_JOB = Layout(source=POINTER, target=POINTER, length=WORD, piece=WORD, run=WORD)


def symbol(dtype: DType) -> str:
    """`int32_t sort(void *data, int64_t length, int64_t threads)` gives 0 if it has left the data alone.

    There must be no NaN and no -0.0, so that there is only one result.
    """
    return f"fusile_merge_sort_{dtype.name}"


def source(dtype: DType) -> str:
    module = new_module()
    merger = _Merger(module, dtype)
    for step in (merger.sort_pieces, merger.split, merger.merge_pieces, merger.sort):
        step()
    return str(module)


class _Merger:
    def __init__(self, module: Any, dtype: DType) -> None:
        self.module, self.dtype = module, dtype
        self.type = {4: (I32, F32), 8: (I64, F64)}[dtype.itemsize][dtype.kind == "f"]

    def sort(self) -> None:
        code = Code(self.module, symbol(self.dtype), I32, [PTR, I64, I64])
        data, length, threads = code.arguments
        rounds = bit_length(code.call("fusile_thread_count", I64, threads).min(length / (SHORTEST // 2)) - 1)
        return_if(rounds.eq(0) | (self._repeats(data, length) > _MOST_REPEATS), 0)
        spare = code.call("fusile_scratch", PTR, length * self.dtype.itemsize)
        return_if(spare.eq(0), 0)
        job, pieces = Record(_JOB, code.stack(I64, _JOB.size // 8)), code.word(1) << rounds

        def share(task: str) -> None:
            code.call("fusile_parallel_for", I32, function_address(code, task), job.pointer, pieces, threads)

        job.source, job.target = data, (rounds & 1).eq(0).select(data, spare)  # so that it ends in `data`
        job.length, job.piece = length, (length + pieces - 1) >> rounds
        share("sort_pieces")
        with code.range(0, rounds) as number:
            job.source, job.target = job.target, job.target.eq(data).select(spare, data)
            job.run = job.piece << number
            share("merge_pieces")
        code.call("fusile_free_scratch", VOID, spare)
        code.ret(1)

    def _repeats(self, data: Value, length: Value) -> Value:
        """Counts repeated values in a sample. With many, one thread's quicksort ends before a merge would."""
        code = data.code
        sample, count = code.stack(self.type, _SAMPLE), code.variable(code.word(0))
        with code.range(0, _SAMPLE) as index:
            sample.at(index, self.type).store(self._read(data, index * (length / _SAMPLE - 1 | 1)))
        code.call_pointer(
            numpy_routine(code, "sort", self.dtype), I32, sample, code.word(_SAMPLE), code.const(PTR, 0)
        )
        with code.range(1, _SAMPLE) as index:
            count.set(
                count.get() + self._read(sample, index).eq(self._read(sample, index - 1)).cast("zext", I64)
            )
        return count.get()

    def sort_pieces(self) -> None:
        code = Code(self.module, "sort_pieces", I32, [PTR, I64, I64], exported=False)
        job = Record(_JOB, code.arguments[0])
        with code.range(*code.arguments[1:]) as number:
            start = number * job.piece
            piece, count = job.target.at(start, self.type), job.piece.min(job.length - start)
            with code.when(job.source.ne(job.target)):
                code.call("memcpy", PTR, piece, job.source.at(start, self.type), count * self.dtype.itemsize)
            code.call_pointer(numpy_routine(code, "sort", self.dtype), I32, piece, count, code.const(PTR, 0))
        code.ret(0)

    def split(self) -> None:
        """How many of the `count` least elements of two runs are the first run's."""
        code = Code(self.module, "split", I64, [PTR, I64, PTR, I64, I64], exported=False)
        left, left_count, right, right_count, count = code.arguments
        low, high = code.variable((count - right_count).max(0)), code.variable(count.min(left_count))
        with code.forever():
            return_if(low.get() >= high.get(), low.get())
            middle = (low.get() + high.get()) >> 1
            is_enough = self._less(self._read(right, count - middle - 1), self._read(left, middle))
            high.set(is_enough.select(middle, high.get()))
            low.set(is_enough.select(low.get(), middle + 1))
        code.unreachable()

    def merge_pieces(self) -> None:
        code = Code(self.module, "merge_pieces", I32, [PTR, I64, I64], exported=False)
        job = Record(_JOB, code.arguments[0])
        with code.range(*code.arguments[1:]) as number:
            start = number * job.piece
            base = start - start.op("urem", 2 * job.run)
            left, left_count = job.source.at(base, self.type), job.run.min(job.length - base)
            right_count = job.run.min(job.length - base - left_count)
            runs = left, left_count, left.at(left_count, self.type), right_count
            stop = (start + job.piece).min(job.length)
            self._merge(job.target.at(base, self.type), runs, start - base, stop - base)
        code.ret(0)

    def _merge(self, target: Value, runs: tuple[Value, ...], start: Value, stop: Value) -> None:
        """Writes this stretch of the merge. A stream's place in the left run gives that in the right."""
        code, (left, left_count, right, right_count) = target.code, runs
        share, done = (stop - start) / _STREAMS, code.variable(code.word(0))
        starts = [start + share * stream for stream in range(_STREAMS)]
        places = [code.variable(code.call("split", I64, *runs, each)) for each in starts]
        with code.forever() as near_an_end:
            steps = share - done.get()
            for first, place in zip(starts, places):
                steps = steps.min(left_count - place.get()).min(
                    right_count - (first + done.get() - place.get())
                )
            leave_if(steps < _FEWEST_STEPS, near_an_end)
            with code.range(done.get(), done.get() + steps) as step:
                for first, place in zip(starts, places):
                    mine, other = self._read(left, place.get()), self._read(right, first + step - place.get())
                    takes_right = self._less(other, mine)
                    target.at(first + step, self.type).store(takes_right.select(other, mine))
                    place.set(place.get() + (~takes_right).cast("zext", I64))
            done.set(done.get() + steps)
        for first, end, place in zip(starts, [*starts[1:], stop], places):
            with code.range(first + done.get(), end) as position:
                mine, other = left.at(place.get(), self.type), right.at(position - place.get(), self.type)
                is_right = code.variable(place.get() >= left_count)
                with code.when(~is_right.get() & (position - place.get() < right_count)):
                    is_right.set(self._less(other.load(self.type), mine.load(self.type)))
                target.at(position, self.type).store(is_right.get().select(other, mine).load(self.type))
                place.set(place.get() + (~is_right.get()).cast("zext", I64))

    def _read(self, run: Value, index: Value) -> Value:
        return run.at(index, self.type).load(self.type)

    def _less(self, first: Value, second: Value) -> Value:
        return first.compare("<", second, unsigned=self.dtype.kind == "u")
