import numpy as np
from agreement import assert_agrees
from watching import assert_compiled, programs


def orbit(y):
    def slope(y):
        return np.array([y[1], -y[0]])

    path = []
    for _ in range(20):
        y = y + 0.1 * slope(y + 0.05 * slope(y))
        path.append(y)
    return np.stack(path)


def test_a_region_that_calls_a_local_function_compiles_once():
    compiled = assert_agrees(orbit, np.ones(2), strict=False)
    count = len(programs(compiled))
    for _ in range(4):
        assert_agrees(compiled, np.ones(2))
    assert len(programs(compiled)) == count
    assert_compiled(compiled, "0.1 * slope")


def halves(x, depth):
    if depth == 0:
        return np.sort(x)[np.cumsum(x > 0) % len(x)].std()
    return halves(x[::2], depth - 1) + halves(x[1::2], depth - 1)


def test_recursion_that_branches_is_inlined_only_while_it_is_small():
    x = np.arange(512.0)
    assert "array.invoke" not in assert_agrees(lambda x: halves(x, 1), x, summed=True).ir(x)
    assert "array.invoke" in assert_agrees(lambda x: halves(x, 6), x, summed=True).ir(x)
