"""Whole-array searches and counts of stored data, which take other paths once the array is long."""

import numpy as np
import pytest
from agreement import assert_agrees


def of_a_mask(mask):
    return mask.argmax(), mask.argmin(), mask.sum(), np.count_nonzero(mask), mask.any(), mask.all()


@pytest.mark.parametrize("common", [False, True])
def test_the_one_exception_in_a_mask_is_found(common):
    compiled = assert_agrees(of_a_mask, np.full(100, common))
    for size, place in [(5003, None), (5003, 0), (5003, 1024), (5003, 5002), (200_001, 199_999)]:
        mask = np.full(size, common)
        if place is not None:
            mask[place] = not common
        assert_agrees(compiled, mask)
        assert_agrees(compiled, mask[3:])
    assert "bitwise_count" in compiled.ir(mask, stage="parse")


def extremes(x):
    return x.argmax(), x.argmin()


def test_the_first_extreme_or_nan_is_found():
    x = np.arange(5003.0) % 1500
    compiled = assert_agrees(extremes, x)
    for place in (5002, 1024, 1023):
        x[place] = np.nan
        assert_agrees(compiled, x)
