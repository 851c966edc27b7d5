import pytest
from random_programs import check


@pytest.mark.parametrize("first_seed", range(0, 30, 10))
def test_random_programs_agree_with_numpy(first_seed):
    compiled = [check(seed) for seed in range(first_seed, first_seed + 10)]
    assert sum(compiled) >= 7
