"""A sample of `random_queries`."""

import pytest
import random_queries


@pytest.mark.parametrize("seed", range(40))
def test_every_route_gives_duckdbs_rows(seed, tmp_path):
    random_queries.check(seed, tmp_path)
