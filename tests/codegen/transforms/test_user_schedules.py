"""`schedule=`: any script that is accepted gives NumPy's results."""

import re
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_agrees
from ir_programs import PROGRAMS, softmax
from samples import sample
from transform_scripts import script

import fusile
from fusile.errors import ScheduleError


def agrees(function, *args, schedule):
    return assert_agrees(function, *args, summed=True, options={"schedule": schedule})


@pytest.mark.parametrize("name", ["softmax", "tally", "spectrum", "layer"])
def test_the_printed_schedule_is_accepted_as_it_is(name):
    function, *args = PROGRAMS[name]
    text = fusile.jit(function).ir(*args, stage="schedule")
    assert agrees(function, *args, schedule=text).ir(*args, stage="schedule") == text


def test_an_edit_to_the_printed_schedule_takes_effect():
    x = sample((130, 150), np.float32)
    text = fusile.jit(softmax).ir(x, stage="schedule")
    edited = re.sub(r"vector_sizes \[1, \d+\]", "vector_sizes [2, 1]", text)
    assert "vector<2xf32>" not in text
    assert "<2 x float>" in agrees(softmax, x, schedule=edited).ir(x, stage="llvm")


def middle_sums(x):
    return np.exp(x).sum(axis=(0, 2)), np.abs(x).max(axis=(0, 2))


def numbered(x):
    return np.triu(x) * x.shape[1]


ALL = "%all = match linalg.generic\n"
SCRIPTS = {
    "nothing at all": "",
    "sequential tiles": "%a, %b = tile_using_for %all tile_sizes [3, 5]",
    "one point at a time": "%a, %b = tile_using_for %all tile_sizes [1, 1]\npatterns canonicalization",
    "vectors down the outer axis": "vectorize %all vector_sizes [4] {unroll = 2}",
    "inner tiles": "%a, %b = tile_using_for %all tile_sizes [0, 7]\nvectorize %a vector_sizes [1, 8]",
    "interleaved tiles": "%a, %b = tile_using_for %all tile_sizes [4, 9] {interleaved = 1}\nvectorize %a",
    "shrinking alone": "%a, %b = tile_using_for %all num_threads [2]\n%c = one_shot_bufferize %kernel",
}


@pytest.mark.parametrize("steps", SCRIPTS.values(), ids=SCRIPTS)
@pytest.mark.parametrize(
    ("function", "shape"), [(softmax, (37, 21)), (middle_sums, (11, 13, 10)), (numbered, (37, 21))]
)
def test_any_order_of_loops_gives_the_same_answer(function, shape, steps):
    agrees(function, sample(shape), schedule=script(ALL + steps))


def test_parallel_loops_nest_around_a_reduction():
    steps = ALL + "%a, %b, %c = split_reduction %all tile_sizes [2, 3, 4]\nvectorize %a\nvectorize %c"
    agrees(middle_sums, sample((11, 13, 10)), schedule=script(steps))


def test_a_producer_goes_before_the_loads_of_a_tile_that_is_vectorised_already():
    steps = f"""{ALL}
    %peak, %total, %last = split_handle %all
    %tiled, %loop = tile_using_for %last tile_sizes [1]
    patterns linalg.fold_unit_extent_dims_via_slices
    vectorize %tiled
    %producers = merge_handles %peak, %total
    %fused, %same = fuse_into_containing_op %producers into %loop
    """
    agrees(softmax, sample((37, 21)), schedule=script(steps))


def overwrite(target, places, values):
    target[places] = values.T


def test_a_scatter_keeps_its_order():
    args = np.zeros(10), sample((21, 37), np.uint8), sample((37, 21))
    agrees(overwrite, *args, schedule=script(ALL + "%a, %b = tile_using_for %all tile_sizes [4]"))
    for step in ("tile_using_for %all tile_sizes [0, 4]", "tile_using_forall %all tile_sizes [4]"):
        steps = f"sequence %kernel failures(suppress) {{\n{ALL}%a, %b = {step}\n}}"
        agrees(overwrite, *args, schedule=script(steps))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tile it", "cannot be read"),
        ("module {}", "no `transform.named_sequence`"),
        (script("%a = unroll %kernel"), "transform.unroll"),
        (script("vectorize %missing"), "missing"),
        ("transform.named_sequence @__transform_main() { transform.yield }", "must take one handle"),
        (
            script("").replace("transform.yield", "%c = arith.constant 1 : index\ntransform.yield"),
            "not a step",
        ),
    ],
)
def test_a_malformed_schedule_raises_rather_than_falling_back(text, message):
    with pytest.raises(ScheduleError, match=message):
        fusile.jit(softmax, schedule=text)(sample((37, 21)))


def test_the_script_in_the_manual_works():
    page = (Path(__file__).parents[3] / "docs" / "schedules.md").read_text(encoding="utf-8")
    text, x = re.findall(r"```mlir\n(.*?)```", page, re.S)[0], sample((37, 21))
    assert "vector<8xf64>" in agrees(softmax, x, schedule=text).ir(x, stage="schedule")
