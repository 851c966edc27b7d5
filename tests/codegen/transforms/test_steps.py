"""Each step of a `transform` script, on kernels in text. Steps are judged by what `transform.print` shows."""

import numpy as np
import pytest
from ir_checks import filecheck, opt
from samples import sample
from transform_scripts import script

from fusile.dialects.text import parse_module
from fusile.errors import ScheduleError
from fusile.lowlevel.machines import host_machine
from fusile.passes.schedule import schedule
from fusile.targets.cpu.entry_points import native_kernels
from fusile.targets.reference.memory import Buffer


def generic(maps, kinds, inputs, output, body):
    """Operands are (name, shape). In the body they are `%a`, `%b`, ..., and `%r` is yielded."""
    axes = ", ".join(f"d{number}" for number in range(len(kinds)))
    indexing = ", ".join(f"affine_map<({axes}) -> ({each})>" for each in maps)
    iterators = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in kinds)
    ins, outs = (
        ", ".join(name for name, _ in part) + " : " + ", ".join(f"memref<{shape}f64>" for _, shape in part)
        for part in (inputs, [output])
    )
    arguments = ", ".join(f"%{name}: f64" for name in "abc"[: len(maps)])
    return f"""linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}
    ins({ins}) outs({outs}) {{
    ^bb0({arguments}):
      %r = {body} : f64
      linalg.yield %r : f64
    }}"""


BOTH = "d0, d1"
GRID, ROWS = "100x30x", "100x"

# y = sqrt(sum(exp(x), axis=1))
NORMS = f"""
func.func @norms(%x: memref<100x30xf64>, %y: memref<100xf64>) {{
  %e = memref.alloca() : memref<100x30xf64>
  %s = memref.alloca() : memref<100xf64>
  %zero = arith.constant 0.0 : f64
  {generic([BOTH, BOTH], "pp", [("%x", GRID)], ("%e", GRID), "math.exp %a")}
  linalg.fill ins(%zero : f64) outs(%s : memref<100xf64>)
  {generic([BOTH, "d0"], "pr", [("%e", GRID)], ("%s", ROWS), "arith.addf %b, %a")}
  {generic(["d0", "d0"], "p", [("%s", ROWS)], ("%y", ROWS), "math.sqrt %a")}
  func.return
}}"""

# y = exp(-x).reshape(100, 30) * w[:, None]
RESHAPED = f"""
func.func @reshaped(%x: memref<3000xf64>, %w: memref<100xf64>, %y: memref<100x30xf64>) {{
  %n = memref.alloca() : memref<3000xf64>
  %e = memref.alloca() : memref<3000xf64>
  {generic(["d0", "d0"], "p", [("%x", "3000x")], ("%n", "3000x"), "arith.negf %a")}
  {generic(["d0", "d0"], "p", [("%n", "3000x")], ("%e", "3000x"), "math.exp %a")}
  %g = memref.expand_shape %e [[0, 1]] output_shape [100, 30] : memref<3000xf64> into memref<100x30xf64>
  {generic([BOTH, "d0", BOTH], "pp", [("%g", GRID), ("%w", ROWS)], ("%y", GRID), "arith.mulf %a, %b")}
  func.return
}}"""

STAGES = """
%all = match linalg.generic
%first, %second, %third = split_handle %all
"""


@pytest.fixture
def printed(capsys):
    """Applies the steps, checks the kernel that they leave, and then that it computes what it did."""

    def apply(steps, checks, kernel=NORMS, *, last="print %kernel"):
        module = parse_module(kernel + script(f"{STAGES}{steps}\n{last}"))
        schedule(module, host_machine())
        filecheck(capsys.readouterr().out, "\n".join(f"// {line.strip()}" for line in checks.splitlines()))
        parse_module(str(module))
        x, w = sample((100, 30)), sample(100, seed=1)
        inputs, wanted = (
            ([x], np.sqrt(np.exp(x).sum(1))) if kernel is NORMS else ([x, w], np.exp(-x) * w[:, None])
        )
        (run,), y = native_kernels(module, host_machine()).values(), np.full_like(wanted, np.nan)
        run(*map(Buffer.of, [*inputs, y]))
        np.testing.assert_allclose(y, wanted, rtol=1e-14)

    return apply


def test_handles_are_matched_split_merged_and_printed(printed):
    steps = """
    %fills = match linalg.fill
    %some = merge_handles %third, %fills, %first, %third
    """
    checks = """CHECK: // chosen
    CHECK-NEXT: linalg.generic
    CHECK: math.sqrt
    CHECK: linalg.fill
    CHECK: math.exp
    CHECK-NOT: linalg.generic"""
    printed(steps, checks, last='print %some {name = "chosen"}')


def test_tiling_by_size_gives_a_loop_for_each_axis(printed):
    checks = """CHECK: %[[SIZE:.*]] = arith.constant 16 : index
    CHECK: %[[COUNT:.*]] = arith.ceildivui {{.*}}, %[[SIZE]]
    CHECK: scf.forall ({{.*}}) in (%[[COUNT]])
    CHECK: arith.minsi %[[SIZE]]
    CHECK: memref.subview %x
    CHECK: arith.constant 7 : index
    CHECK: scf.forall
    CHECK: math.exp"""
    printed("%tiled, %loop = tile_using_forall %first tile_sizes [16, 7]", checks)


def test_tiling_by_thread_count_divides_the_extent(printed):
    checks = """CHECK: %[[THREADS:.*]] = arith.constant 3 : index
    CHECK: arith.ceildivui {{.*}}, %[[THREADS]]
    CHECK: scf.forall
    CHECK: linalg.fill
    CHECK: arith.addf"""
    printed("%tiled, %loop = tile_using_forall %second num_threads [3]", checks)


def test_sequential_tiles_of_a_reduced_axis_share_one_accumulator(printed):
    checks = """CHECK: linalg.fill
    CHECK: scf.for
    CHECK-NOT: linalg.fill
    CHECK: outs(%s :"""
    printed("%tiled, %loop = tile_using_for %second tile_sizes [0, 8]", checks)


def test_producers_join_a_loop_in_dependency_order_and_their_buffers_shrink(printed):
    steps = """
    %tiled, %loop = tile_using_forall %third tile_sizes [8]
    %producers = merge_handles %second, %first
    %fused, %same = fuse_into_containing_op %producers into %loop
    %done = one_shot_bufferize %kernel
    """
    checks = """CHECK-NOT: memref.alloca
    CHECK: scf.forall
    CHECK-DAG: memref.alloca({{.*}}) : memref<?xf64>
    CHECK-DAG: memref.alloca({{.*}}) : memref<?x30xf64>
    CHECK: math.exp
    CHECK: linalg.fill
    CHECK: arith.addf
    CHECK: math.sqrt"""
    printed(steps, checks)


def test_a_split_reduction_takes_in_the_elementwise_operations_on_both_sides(printed):
    steps = """
    %partial, %parts, %combiner = split_reduction %second tile_sizes [0, 8]
    %leading, %same = fuse_into_containing_op %first into %parts
    %tiled, %rows = tile_using_forall %third tile_sizes [16]
    %trailing, %again = fuse_into_containing_op %combiner into %rows
    """
    checks = """CHECK: memref.alloca({{.*}}) : memref<?x100xf64>
    CHECK: scf.forall
    CHECK: math.exp
    CHECK: linalg.fill
    CHECK: iterator_types = ["parallel", "reduction"]
    CHECK: scf.forall
    CHECK: iterator_types = ["reduction", "parallel"]
    CHECK-NOT: scf.forall
    CHECK: math.sqrt"""
    printed(steps, checks)


def test_rank_reduction_drops_a_loop_of_one_trip(printed):
    steps = """
    %tiled, %loop = tile_using_for %second tile_sizes [1]
    patterns linalg.fold_unit_extent_dims_via_slices
    """
    checks = """CHECK: iterator_types = ["reduction"]
    CHECK-SAME: memref<30xf64
    CHECK-SAME: memref<f64"""
    printed(steps, checks, last="print %tiled")


def test_a_written_reshape_runs_but_is_not_fused_across(printed):
    steps = """
    patterns linalg.bubble_up_reshapes
    %tiled, %loop = tile_using_forall %third tile_sizes [8]
    """
    printed(steps, "CHECK: math.exp\nCHECK: memref.expand_shape\nCHECK: scf.forall", RESHAPED)
    with pytest.raises(ScheduleError, match="more than one tile of the producer"):
        fusing = "%fused, %same = fuse_into_containing_op %second into %loop"
        opt(RESHAPED + script(STAGES + steps + fusing), "schedule")


def test_vectorize_masks_the_tail_and_carries_a_vector_of_sums(printed):
    checks = """CHECK: scf.for
    CHECK: %[[SUMS:.*]] = scf.for {{.*}} -> (vector<8xf64>)
    CHECK: %[[MASK:.*]] = vector.create_mask
    CHECK: vector.transfer_read %e[{{.*}}], {{.*}}, %[[MASK]]
    CHECK: arith.select %[[MASK]]
    CHECK: fusile.unroll = 2
    CHECK: vector.reduction <add>, %[[SUMS]]"""
    printed("vectorize %second vector_sizes [1, 8] {unroll = 2}", checks)


def test_vectorize_without_sizes_follows_the_strides(printed):
    checks = """CHECK: scf.for %[[ROW:.*]] =
    CHECK: scf.for %[[COLUMN:.*]] =
    CHECK: vector.transfer_read %x[%[[ROW]], %[[COLUMN]]]
    CHECK-NOT: permutation_map
    CHECK: math.exp {{.*}} : vector<"""
    printed("vectorize %first", checks)


TWO_LOOPS = """
%a, %b = tile_using_for %first tile_sizes [10]
%c, %d = tile_using_for %third tile_sizes [10]
"""


@pytest.mark.parametrize(
    ("steps", "second"),
    [
        (TWO_LOOPS, "CHECK"),
        (TWO_LOOPS + "patterns canonicalization", "CHECK-NOT"),
        (f"sequence %kernel failures(propagate) attributes {{canonicalize}} {{{TWO_LOOPS}}}", "CHECK-NOT"),
    ],
    ids=["not asked for", "as a pattern", "after each step"],
)
def test_canonicalisation_shares_constants(printed, steps, second):
    printed(steps, f"CHECK: arith.constant 10 : index\n{second}: arith.constant 10 : index")


DECLINING = """
sequence %kernel failures(MODE) {
  %a, %b = tile_using_forall %second tile_sizes [0, 8]
  vectorize %first vector_sizes [1, 4]
}
"""


def test_a_sequence_suppresses_or_propagates_a_failure(printed):
    printed(DECLINING.replace("MODE", "suppress"), "CHECK: vector<4xf64>\nCHECK-NOT: scf.forall")
    with pytest.raises(
        ScheduleError, match=r"in @__transform_main: .*tile_using_forall.*needs `split_reduction`"
    ):
        opt(NORMS + script(STAGES + DECLINING.replace("MODE", "propagate")), "schedule")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("vectorize %first\nvectorize %first", "stale handle"),
        ("%a, %b = tile_using_for %first tile_sizes [2]\nvectorize %all", "stale handle.*tile_using_for"),
        ("sequence %kernel failures(suppress) {\nvectorize %all\nvectorize %third\n}", "stale handle"),
        ("%a, %b = split_handle %all", "holds 3 operations, not 2"),
        ("%a, %b = tile_using_for %first", "either `tile_sizes` or `num_threads`"),
        ("%a, %b = tile_using_for %first tile_sizes [-1]", "negative or too large"),
        ("%a, %b = tile_using_for %third tile_sizes [0, 4]", "1 axes"),
        ("%a, %b = tile_using_for %kernel tile_sizes [4]", "something other than linalg"),
        ("%a, %b, %c = split_reduction %first tile_sizes [4]", "no reduced axis"),
        ("%a, %b = fuse_into_containing_op %first into %third", "not a loop that tiling made"),
        (
            "%a, %b = tile_using_for %first tile_sizes [4]\n%c, %d = fuse_into_containing_op %second into %b",
            "before the loop",
        ),
        (
            "%a, %b = tile_using_for %third tile_sizes [4]\n%c, %d = fuse_into_containing_op %first into %b",
            "stands between",
        ),
        ("vectorize %first vector_sizes [4, 4]", "two sizes need"),
        ("vectorize %first vector_sizes [4, 4, 4]", "one or two vector sizes"),
        ("vectorize %first vector_sizes [1, 6]", "powers of two"),
        ("vectorize %first vector_sizes [1, -4]", "powers of two"),
        ("vectorize %third vector_sizes [1, 4]", "no such axis"),
    ],
)
def test_a_step_that_cannot_apply_is_an_error(steps, message):
    with pytest.raises(ScheduleError, match=message):
        opt(NORMS + script(STAGES + steps), "schedule")
