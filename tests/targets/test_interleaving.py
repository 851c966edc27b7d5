"""A short last axis is woven into whole vectors, and not stored lane by lane."""

import numpy as np
import pytest
from agreement import assert_agrees

from fusile.targets.cpu import interleaving

RNG = np.random.default_rng(0)


def channels_last(planes, scale):
    return np.ascontiguousarray(planes.T) * scale


@pytest.mark.parametrize(
    ("dtype", "count"), [("f4", 3), ("f8", 2), ("u1", 4), ("?", 5), ("f2", 8), ("i2", 7), ("c8", 2)]
)
def test_planes_become_pixels_at_any_length(dtype, count):
    def arguments(length):
        return RNG.integers(0, 9, (count, length)).astype(dtype), np.arange(1, count + 1).astype(dtype)

    jitted = assert_agrees(channels_last, *arguments(1000))
    for length in range(97, 230, 7):
        args = arguments(length)
        assert np.array_equal(jitted(*args), channels_last(*args))


def test_nothing_is_stored_lane_by_lane_or_beyond_the_end(monkeypatch):
    def filling(pixels, planes):
        pixels[:-1] = planes.T

    args = np.zeros((1002, 3), np.float32), RNG.random((3, 1001), np.float32)
    jitted, woven = assert_agrees(filling, *args), []
    monkeypatch.setattr(interleaving, "store", lambda emitter, op, parts: woven.append(len(parts)))
    jitted.ir(*args, stage="llvm")
    assert set(woven) == {3}


def test_an_update_in_place_and_a_wider_target():
    def updating(pixels, planes):
        pixels += planes.T
        pixels[:, :3] *= planes[1:].T

    assert_agrees(updating, RNG.random((333, 4)), RNG.random((4, 333)))
