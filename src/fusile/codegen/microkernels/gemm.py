"""The whole product: batched, threaded, on operands with any strides.

    i32 gemm(a, b, c, batch, m, n, k, a_batch, a_row, a_col, b_batch, b_row, b_col, c_batch, c_row,
             threads, polled)

Strides are in elements. C has unit column stride and must not overlap A or B. With one thread the pool is
never touched; 0 threads means the default. The result and `polled` are those of "serial".
"""

from dataclasses import replace
from typing import Any

from fusile.codegen.microkernels import plan as model
from fusile.codegen.microkernels.arithmetic import Arithmetic, size_of
from fusile.codegen.microkernels.dots import write_dots
from fusile.codegen.microkernels.packing import call_pack
from fusile.codegen.microkernels.plan import Plan, Product
from fusile.codegen.microkernels.strips import (
    NO_DIAGONAL,
    call_block,
    overruns,
    packed_rhs,
    unpacked_lhs,
    unpacked_rhs,
)
from fusile.codegen.microkernels.writing import (
    call,
    ceiling_quotient,
    choose,
    compile_hastily,
    function,
    prefetch,
    quotient,
    remainder,
    round_down,
    zero_rows,
)
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value, vector
from fusile.lowlevel.machines import CACHE_LINE

FINISHED_ROWS = 16  # at a time, so that mirroring writes whole cache lines
SMALL_EXTENT = 64  # operands no larger than this sit in L1 as they are


def _matrices(math: Arithmetic, p: Product, index: Value) -> tuple[Value, Value, Value]:
    return (
        p.a.at(index * p.a_batch * math.operand_bytes),
        p.b.at(index * p.b_batch * math.operand_bytes),
        p.c.at(index * p.c_batch * math.result_bytes),
    )


def _multiply_if_small(math: Arithmetic, p: Product, first: Value, last: Value) -> None:
    """Return 0 after going straight to the register tiles, if that is all these products need."""
    if not math.is_native:
        return
    code = first.code
    with code.when((p.m.max(p.n).max(p.k) <= SMALL_EXTENT) & ~model.suits_dots(p)):
        packed = code.stack(math.word, SMALL_EXTENT * max(SMALL_EXTENT, math.tile_words), CACHE_LINE)
        with code.range(first, last) as index:
            a, b, c = _matrices(math, p, index)
            # A vector may reach past the end of a row as long as another matrix follows.
            is_followed = (index + 1 < p.batch) & (p.b_batch >= math.lanes) & (p.b_row >= 0)
            pack_b = p.b_col.ne(1) | (overruns(math, p.n) & ~is_followed)
            with code.when(pack_b):
                call_pack(math, "pack_rhs", b, packed, p.k, p.n, p.b_row, p.b_col)
            rhs = unpacked_rhs(math, b, p.b_row).unless(pack_b, packed_rhs(math, packed, p.k))
            lhs = unpacked_lhs(math, a, p.a_row, p.a_col)
            call_block(math, lhs, rhs, c, p.c_row, (p.m, p.n, p.k), accumulate=0)
        code.ret(0)


def _multiply_by_dots(module: Any, math: Arithmetic, p: Product) -> None:
    """The operand with more lines is read once, and the other one many times."""
    tall = p.m >= p.n

    def ordered(of_a: Value, of_b: Value) -> tuple[Value, Value]:
        return tall.select(of_a, of_b), tall.select(of_b, of_a)

    p.c.code.call(
        write_dots(module, math).name, VOID, *ordered(p.a, p.b), p.c, *ordered(p.m, p.n), p.k,
        *ordered(p.a_row, p.b_col), *ordered(p.c_row, p.c_row.like(1)),
    )  # fmt: skip


def _multiply_by_tiles(math: Arithmetic, p: Plan, diagonal: Value) -> None:
    code = diagonal.code
    status = call(
        code, math.routine.sibling("serial").symbol, I32, p.a, p.b, p.c, p.m, p.n, p.k,
        p.a_row, p.a_col, p.b_row, p.b_col, p.c_row, p.k_block, 0, diagonal, p.polled,
    )  # fmt: skip
    with code.when(status.ne(0), likely=False):
        code.ret(status)


def _part_of(math: Arithmetic, p: Plan, unit: Value) -> tuple[Plan, Value]:
    """The product that a unit of work computes, and where the diagonal of C crosses it."""
    band = quotient(unit, p.column_parts)
    layer = quotient(band, p.row_parts)
    left, top = remainder(unit, p.column_parts) * p.unit_columns, remainder(band, p.row_parts) * p.unit_rows
    right, bottom = (left + p.unit_columns).min(p.n), (top + p.unit_rows).min(p.m)
    first_k = remainder(layer, p.splits) * p.unit_k
    symmetric, split = p.symmetric.ne(0), p.splits > 1
    left = symmetric.select(left.max(round_down(top, math.tile_columns)), left)
    bottom = symmetric.select(bottom.min(right), bottom)

    a, b, c = _matrices(math, p, quotient(layer, p.splits))
    c = split.select(p.partials.at(layer * p.m * p.n * math.result_bytes), c)
    c_row = split.select(p.n, p.c_row)
    part = replace(
        p,
        a=a.at((top * p.a_row + first_k * p.a_col) * math.operand_bytes),
        b=b.at((first_k * p.b_row + left * p.b_col) * math.operand_bytes),
        c=c.at((top * c_row + left) * math.result_bytes),
        m=bottom - top,
        n=right - left,
        k=p.unit_k.min(p.k - first_k),
        c_row=c_row,
    )
    return part, choose(symmetric, top - left, NO_DIAGONAL)


def _write_multiply_task(module: Any, math: Arithmetic) -> Any:
    code = function(module, "multiply", I32, 1, 2, exported=False)
    compile_hastily(code)
    slots, first, last = code.arguments
    p = Plan.load(slots)
    with code.when((p.row_parts * p.column_parts).eq(1) & (p.k <= p.k_block)):
        _multiply_if_small(math, p, first, last)
    with code.range(first, last) as unit:
        part, diagonal = _part_of(math, p, unit)
        by_tiles = part.m > 0  # else it lies below the diagonal
        if math.is_native:
            by_tiles &= ~model.suits_dots(p)
            with code.when(model.suits_dots(p)):
                _multiply_by_dots(module, math, part)
        with code.when(by_tiles):
            _multiply_by_tiles(math, part, diagonal)
    code.ret(0)
    return code.function


def _add_partials(math: Arithmetic, p: Plan, partials: Value, target: Value, first: Value) -> None:
    """Sum one row over the splits, in order, from word `first` on."""
    code, align = first.code, size_of(math.total)
    end, layer_words = p.n * math.parts, p.m * p.n * math.parts
    middle = first + round_down(end - first, math.lanes)
    for start, stop, lanes in ((first, middle, math.lanes), (middle, end, 1)):
        with code.range(start, stop, lanes) as word:
            total = code.variable(code.const(vector(math.total, lanes), 0))
            with code.range(0, p.splits) as split:
                total.set(
                    total.get() + partials.at(split * layer_words + word, math.total).load(total.type, align)
                )
            target.at(word, math.total).store(total.get(), align)


def _mirror(math: Arithmetic, p: Plan, c: Value, top: Value, bottom: Value) -> None:
    """Copy some rows of the upper triangle into the columns of the lower one."""
    code, element, align = c.code, vector(math.total, math.parts), size_of(math.total)
    with code.range(top + 1, p.n) as column:
        upcoming = c.at((column + FINISHED_ROWS) * p.c_row + top, element)
        for offset in range(0, FINISHED_ROWS * math.result_bytes + 1, CACHE_LINE):
            prefetch(upcoming.at(offset))
        with code.range(top, bottom.min(column)) as row:
            above = c.at(row * p.c_row + column, element).load(element, align)
            c.at(column * p.c_row + row, element).store(above, align)


def _write_finish_task(module: Any, math: Arithmetic) -> Any:
    """Add up the splits of K for some rows, then mirror those rows."""
    code = function(module, "finish", I32, 1, 2, exported=False)
    slots, first, last = code.arguments
    p = Plan.load(slots)
    bands = ceiling_quotient(p.m, FINISHED_ROWS)
    with code.range(first, last) as unit:
        index, top = quotient(unit, bands), remainder(unit, bands) * FINISHED_ROWS
        bottom = (top + FINISHED_ROWS).min(p.m)
        _, _, c = _matrices(math, p, index)
        with code.when(p.splits > 1), code.range(top, bottom) as row:
            partials = p.partials.at((index * p.splits * p.m + row) * p.n * math.result_bytes)
            target = c.at(row * p.c_row * math.result_bytes)
            _add_partials(math, p, partials, target, row * p.symmetric * math.parts)
        with code.when(p.symmetric.ne(0)):
            _mirror(math, p, c, top, bottom)
    code.ret(0)
    return code.function


def _run(code: Code, task: Any, slots: Value, units: Value, workers: Value) -> Value:
    status = code.variable(code.const(I32, 0))
    with code.either(workers.eq(1)) as (alone, together):
        with alone:
            status.set(call(code, task.name, I32, slots, 0, units))
        with together:
            status.set(code.call("fusile_parallel_for", I32, code.address_of(task), slots, units, workers))
    return status.get()


def _column_as_row(p: Product) -> Product:
    """A column of results fills one lane of each vector. Where its transpose reads well, compute that."""
    swap = p.n.eq(1) & p.c_row.eq(1) & p.a_row.eq(1)
    pairs = [("a", "b"), ("m", "n"), ("a_batch", "b_batch"), ("a_row", "b_col"), ("a_col", "b_row")]
    partners = dict(pairs) | {second: first for first, second in pairs}
    return replace(
        p, **{name: swap.select(getattr(p, other), getattr(p, name)) for name, other in partners.items()}
    )


def write_gemm(module: Any, math: Arithmetic) -> None:
    multiply, finish = _write_multiply_task(module, math), _write_finish_task(module, math)
    code = function(module, math.routine.symbol, I32, 3, 14)
    compile_hastily(code)
    *arguments, threads, polled = code.arguments
    p = Product(*arguments)
    with code.when(p.batch.min(p.m).min(p.n) <= 0, likely=False):
        code.ret(0)
    with code.when(p.k <= 0, likely=False):
        with code.range(0, p.batch) as index:
            zero_rows(_matrices(math, p, index)[2], p.m, p.n, p.c_row, math.result_bytes)
        code.ret(0)

    p = _column_as_row(p)
    work = model.work_of(math, p)
    useful = quotient(work, model.WORK_PER_THREAD)
    workers = code.variable(code.word(1))
    with code.when(threads.ne(1) & (useful > 1)):
        workers.set(code.call("fusile_thread_count", I64, threads).min(useful))

    symmetric = model.is_symmetric(math, p)
    unit_k, k_block = model.cut_k(math, p)
    splits = ceiling_quotient(p.k, unit_k)
    layers = p.batch * splits
    wanted = model.units_wanted(work, workers.get(), symmetric)
    rows, columns = model.cut_result(math, p, workers.get(), wanted, layers)
    row_parts, column_parts = ceiling_quotient(p.m, rows), ceiling_quotient(p.n, columns)

    partials = code.variable(code.const(PTR, 0))
    with code.when(splits > 1):
        partials.set(code.call("fusile_scratch", PTR, layers * p.m * p.n * math.result_bytes))
        with code.when(partials.get().eq(0), likely=False):
            code.ret(1)
    slots = Plan(
        **vars(p), symmetric=symmetric.cast("zext", I64), k_block=k_block, splits=splits,
        unit_rows=rows, unit_columns=columns, unit_k=unit_k,
        row_parts=row_parts, column_parts=column_parts, partials=partials.get(), polled=polled,
    ).save(code)  # fmt: skip

    status = _run(code, multiply, slots, layers * row_parts * column_parts, workers.get())
    with code.when(status.eq(0) & (symmetric | (splits > 1))):
        _run(code, finish, slots, p.batch * ceiling_quotient(p.m, FINISHED_ROWS), workers.get())
    with code.when(splits > 1):
        code.call("fusile_free_scratch", VOID, partials.get())
    code.ret(status)
