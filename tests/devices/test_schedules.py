"""Users' scripts for a device."""

from pathlib import Path

import numpy as np
import pytest
from devices.checks import Launches, assert_agrees_on_device
from samples import sample

import fusile
from fusile.dialects.text import parse_module
from fusile.errors import ScheduleError
from fusile.explain.opt import run_passes
from fusile.lowlevel.machines import host_machine

ANY = "!transform.any_op"


def script(*steps):
    """Each step is `results = text`; the types are added."""
    lines = []
    for step in ('%stages = transform.structured.match ops{["linalg.generic"]} in %kernel', *steps):
        results, _, text = step.partition(" = ") if step.startswith("%") else ("", "", step)
        if "merge_handles" in text or not results:
            lines.append(f"{step} : {ANY}")
        else:
            takes, gives = (", ".join([ANY] * each.count("%")) for each in (text, results))
            lines.append(f"{step} : ({takes}) -> ({gives})")
    return "\n".join(
        [f"transform.named_sequence @__transform_main(%kernel: {ANY}) {{", *lines, "transform.yield }"]
    )


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def fused(rows, level=""):
    steps = [
        "%peak#, %sum#, %last# = transform.split_handle %stages#",
        f"%tiled#, %loop# = transform.structured.tile_using_forall %last# tile_sizes [{rows}]",
        "%producers# = transform.merge_handles %peak#, %sum#",
        "%fused#, %same# = transform.structured.fuse_into_containing_op %producers# into %loop#",
        "%stages#1 = transform.merge_handles %fused#, %tiled#",
    ]
    return [step.replace("#", level) for step in steps]


BLOCKS = "%grid = transform.gpu.map_forall_to_blocks %loop"
THREADS = "%mapped = transform.gpu.map_nested_forall_to_threads %grid block_dims = [{}]"
BUFFERIZE = "%shrunk = transform.bufferization.one_shot_bufferize %kernel"
DISTRIBUTE = "transform.vector.warp_distribute {}"
SCHEDULES = {
    "a row for each thread": (
        2,
        [
            *fused(64),
            *fused(1, "1"),
            BLOCKS,
            THREADS.format(32),
            BUFFERIZE,
            "transform.structured.vectorize %stages11 vector_sizes [1, 4]",
        ],
    ),
    "two warps for each row": (
        35,
        [
            *fused(2),
            BLOCKS,
            BUFFERIZE,
            DISTRIBUTE.format("%stages1 num_threads [2, 64] vector_sizes [1, 2] {resident = 4}"),
        ],
    ),
    "stages that disagree, and one that a single thread runs": (
        9,
        [
            *fused(8),
            BLOCKS,
            THREADS.format(64),
            BUFFERIZE,
            "%first, %second = transform.split_handle %fused",
            DISTRIBUTE.format("%second num_threads [2, 16] {unroll = 2}"),
            DISTRIBUTE.format("%tiled"),
        ],
    ),
    "nothing": (1, []),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_softmax_by_another_schedule(name, target):
    blocks, steps = SCHEDULES[name]
    with Launches() as launches:
        assert_agrees_on_device(target, softmax, sample((70, 203), "f4"), schedule=script(*steps))
    assert launches == [blocks]


def test_a_reduction_split_between_the_threads_of_one_block(cuda_driver):
    steps = [
        "%row, %loop = transform.structured.tile_using_forall %stages tile_sizes [1]",
        "%part, %parts, %combiner = transform.structured.split_reduction %row num_threads [0, 64]",
        BLOCKS,
        THREADS.format(64),
    ]
    assert_agrees_on_device("cuda", lambda x: (x * x).sum(axis=1), sample((5, 1000)), schedule=script(*steps))


def test_the_manuals_schedule(cuda_driver):
    page = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text(encoding="utf-8")
    text = page.partition("## Devices")[2].partition("```mlir")[2].partition("```")[0]
    compiled = assert_agrees_on_device("cuda", softmax, x := sample((70, 512), "f4"), schedule=text)
    assert compiled.ir(x, stage="asm").count("ld.global") == 4


def test_the_printed_schedule_can_be_read_and_edited(cuda_driver):
    x = sample((70, 256), "f4")
    text = fusile.jit(softmax, target="cuda").ir(x, stage="schedule")
    assert str(parse_module(text)) == text
    edited = text.replace("vector_sizes [1, 4]", "vector_sizes [1, 2]")
    assert "ld.global.nc.v4" not in assert_agrees_on_device("cuda", softmax, x, schedule=edited).ir(
        x, stage="asm"
    )


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (["%grid = transform.gpu.map_forall_to_blocks %stages"], "other than scf.forall"),
        (
            [*fused(8), *fused(1, "1"), "%grid = transform.gpu.map_forall_to_blocks %loop1"],
            "inside another loop",
        ),
        ([*fused(8), BLOCKS, THREADS.format(48)], "powers of two"),
        ([*fused(8), BLOCKS, THREADS.format(2048)], "at most 1024 threads"),
        ([*fused(8), THREADS.format(32).replace("%grid", "%loop")], "must come from"),
        (
            [*fused(8), BLOCKS, THREADS.format(32), DISTRIBUTE.format("%tiled num_threads [8, 8]")],
            "do not fit",
        ),
        ([DISTRIBUTE.format("%stages num_threads [2, 2, 2]")], "no such axis"),
        ([DISTRIBUTE.format("%stages num_threads [2] vector_sizes [2, 2]")], "one vector size"),
        (
            [*fused(8), *fused(1, "1"), BLOCKS, THREADS.format(32), DISTRIBUTE.format("%tiled1")],
            "inside a loop",
        ),
        (["%a, %b = transform.structured.promote %stages operands_to_promote = [9]"], "operand 9"),
        (["%a = transform.device.call_library %stages"], "plain product"),
    ],
)
def test_a_bad_schedule_says_why(steps, words):
    with pytest.raises(ScheduleError, match=words):
        fusile.jit(softmax, target="cuda:sm_90", schedule=script(*steps)).ir(sample((70, 203)), stage="asm")


def test_a_cpu_has_no_blocks():
    with pytest.raises(ScheduleError, match="for this target"):
        fusile.jit(softmax, schedule=script(*fused(8), BLOCKS))(sample((70, 203)))


def test_opt_runs_the_stages_for_a_device():
    compiled, x = fusile.jit(softmax, target="cuda:sm_90"), sample((70, 256), "f4")
    passes = ["fuse", "place", "schedule", "asm"]
    text = run_passes(compiled.ir(x, stage="represent"), "softmax.mlir", passes, host_machine(), "cuda:sm_90")
    assert text == compiled.ir(x, stage="asm")
