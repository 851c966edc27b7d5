"""Integer-array and boolean-mask indexing, for reading and writing, and the functions that pick elements."""

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, assert_refused
from samples import LAYOUTS, layouts, sample

from fusile.library.releases import numpy_is_from

INDEX = np.array([3, -1, 0, 3, 8, -9, 5, 2, 2, 7, 1])


def test_a_ufuncs_method_may_be_an_argument():
    def update(a, index, method):
        method(a, index, 2.0)

    compiled = assert_agrees(update, sample(9), INDEX, np.add.at)
    assert_agrees(compiled, sample(9), INDEX, np.multiply.at)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_integer_arrays_read_in_numpys_layout(layout):
    def read(a, i, grid):
        return (
            a[i],
            a[:, i],
            a[..., i],
            a[i, :, i],
            a[1:, grid, 2],
            a[grid, None, ::-2, i[:3]],
            a[2, ..., grid],
        )

    assert_agrees(read, layouts((9, 10, 11))[layout], INDEX, INDEX[:6].reshape(2, 3))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8"])
def test_any_integer_type_indexes(dtype):
    def read(a, i):
        return a[i], a[i, i], a[i[:0]], a[i[2, ...]], a[i[2, ...], i[1]]

    assert_agrees(read, sample((10, 12), "f4"), sample(20, dtype))


def scalar_keys(a, places):
    for place in places[:2]:
        try:
            a[place, place - 1] += 1
        except IndexError:
            a[0, 0] = -1
    return a[places[2], INDEX[:1]]


@pytest.mark.parametrize("places", [[1, 2, 3], [9, 2, 3], [9, 0, 3], [2**63 - 1, 1, 2**63]])
def test_an_unsigned_index_that_has_wrapped_round_overflows(places):
    assert_agrees(scalar_keys, sample((5, 5)), np.array(places, np.uint64))


def test_lists_index_as_arrays():
    assert_agrees(lambda a: (a[[0, 2]], a[[], 1], a[[[1], [0]], [1, -1]], a[:, (2, 1)]), sample((9, 10)))


def test_index_arrays_of_different_layouts_decide_the_order():
    def read(a, i, j):
        return a[i], a[i, i], a[i, j], a[0][i], a[None, i, i]

    i = sample((9, 11), "i8")
    assert_agrees(read, sample((10, 12)), np.asfortranarray(i), i)


@pytest.mark.parametrize("layout", ["c", "fortran", "strided"])
def test_integer_arrays_write_in_order(layout):
    def write(a, i, values):
        a[i] = values
        a[:, i[:4]] = 2
        a[i, i] += 1.5
        a[1:3, i] *= values[:2, :1]
        a[[0, 1]] = a[[1, 0]]

    assert_agrees(write, layouts((9, 10))[layout], INDEX, sample((11, 10), "f4"))


def test_a_scatter_reads_its_operands_before_it_writes():
    def permute(a, b):
        a[b] = a
        b[b] = b[::-1]

    assert_agrees(permute, sample(40), np.random.default_rng(0).permutation(40))


def test_a_gather_sees_the_array_as_it_was():
    def shuffle(a, i):
        before = a[i]
        a[:] = a[i] + 1
        return before

    assert_agrees(shuffle, sample(100), np.random.default_rng(0).permutation(100))


@pytest.mark.parametrize("bad", [10, -11, 2**62])
def test_an_index_out_of_range_raises_after_the_earlier_writes(bad):
    def write(a, i):
        a[0] = 5
        a[i] = 1

    assert_raises(IndexError, write, sample(10), np.append(INDEX, bad))
    assert_raises(IndexError, lambda a, i: a[i].sum(), sample(10), np.append(INDEX, bad))


def test_bad_keys_raise():
    def write(a, i, values):
        a[i] = values

    a = sample((10, 10))
    assert_raises(IndexError, lambda a, i: a[i], a, sample(3))
    assert_raises(IndexError, lambda a, i: a[i, i[1:]], a, INDEX)
    assert_raises(IndexError, lambda a, i: a[i, i, i], a, INDEX)
    assert_raises(IndexError, lambda a, m: a[m], a, sample(11, bool))
    assert_raises(ValueError, write, a, INDEX, sample((9, 10)))
    assert_raises(ValueError, write, a, a > 0, sample(99))
    assert_raises(TypeError, write, a, a > 0, sample((1, 1)))
    assert_raises(ValueError, write, np.broadcast_to(a, (2, 10, 10)), INDEX[2:3], 1.0)


def test_nothing_is_indexed_where_the_indices_broadcast_to_nothing():
    assert_agrees(lambda a, i, j: a[i, j], sample((9, 9)), np.array([50]), np.zeros(0, int))


@pytest.mark.parametrize("layout", ["c", "fortran", "reversed"])
def test_masks_read(layout):
    def read(a, rows, columns):
        return a[a > 0], a[rows], a[:, columns], a[a[..., 0] > 0], a[rows, 1:, 2], a[..., a[0] < 0]

    assert_agrees(read, layouts((9, 10, 19))[layout], sample(9, bool), sample(10, bool))


def test_masks_of_every_length_and_density():
    compiled = lambda a, mask: (a[mask], np.nonzero(mask))  # noqa: E731
    for length in (1000, 0, 9, 15, 16, 17, 63, 64, 65):
        for density in (0, 0.02, 0.5, 1):
            mask = np.random.default_rng(length).random(length + 1)[1:] < density
            compiled = assert_agrees(compiled, sample(length, "f4"), mask)


def test_reductions_and_arithmetic_of_selections():
    def summarise(a, b):
        mask = a > 0
        chosen = a[mask]
        return (
            chosen.mean(),
            (chosen * b[mask]).sum(),
            chosen.max(),
            len(chosen),
            a[mask[:, 0]].sum(0),
            chosen.std(),
        )

    assert_agrees(summarise, sample((30, 20)), sample((30, 20), seed=1), summed=True)
    assert_raises(ValueError, lambda a: a[a > 99].min(), sample(30))


def test_a_selection_is_a_copy():
    def change(a):
        mask = a > 0
        chosen = a[mask]
        a[:] = 0
        mask[:5] = True
        doubled = chosen * 2
        chosen[0] = 7
        return chosen, doubled, chosen.sum()

    assert_agrees(change, sample(50), summed=True)


@pytest.mark.parametrize("dtype", ["i2", "f4", "c16"])
def test_masks_write(dtype):
    def write(a, b, mask):
        a[mask] = 3
        a[~mask] += b[~mask]
        b[mask[:, 0]] = a[0]
        b[:, mask[0]] *= 2
        a[mask] = np.arange(mask.sum())
        b[mask] = b[mask][::-1]
        b[~mask] = a[0, :1]
        mask[mask] = mask.ravel()[: mask.sum()].copy()

    assert_agrees(write, sample((11, 13), dtype), sample((11, 13), dtype, 1), sample((11, 13), bool, 2))


def test_a_mask_that_changes_between_its_uses():
    def write(a, b):
        old = a[b > 0]
        b[:] = b[::-1]
        a[b > 0] = old

    assert_agrees(write, sample(40), sample(40, seed=1))


@pytest.mark.parametrize("layout", ["c", "permuted"])
def test_positions_of_true_elements(layout):
    def find(a):
        return (
            a.nonzero(),
            np.flatnonzero(a > 3),
            np.argwhere(a < 0),
            np.where(a[0] == 1),
            np.argwhere(a[0, 0, 0]),
        )

    assert_agrees(find, layouts((3, 9, 21), "i4")[layout])


@pytest.mark.parametrize("layout", ["c", "fortran"])
def test_take(layout):
    def take(a, i):
        return (
            *(np.take(a, i), a.take(i, 1), np.take(a, 4), np.take(a, -2, 0), np.take(a, [[1], [2]], -1)),
            *(np.take(a, i * 7, 0, mode="wrap"), np.take(a, i * 7, 1, mode="clip")),
            np.take_along_axis(a, np.argmax(a, 1, keepdims=True), 1),
            np.take_along_axis(a, i[:, None], 0),
            np.take_along_axis(a, i, None),
        )

    assert_agrees(take, layouts((9, 10))[layout], INDEX)


def test_take_checks_its_indices():
    assert_raises(IndexError, lambda a, i: np.take(a, i), sample(5), INDEX)
    assert_raises(IndexError, lambda a, i: np.take(a, i, mode="wrap"), sample(0), INDEX)
    assert_raises(ValueError, lambda a, i: np.take_along_axis(a, i, 0), sample((9, 9)), INDEX)


def test_ufunc_at_applies_repeated_indices():
    def accumulate(a, counts, i, values):
        np.add.at(a, (i, i), values)
        np.maximum.at(a, i, values[:, None])
        np.multiply.at(a, (slice(None), i), 2)
        np.subtract.at(a, a > 1, 1.0)
        np.add.at(counts, i, 1)
        np.add.at(counts, i, counts[i])

    assert_agrees(accumulate, sample((9, 10)), np.zeros(9, "i4"), INDEX, sample(11))
    assert_raises(IndexError, lambda a, i: np.add.at(a, i, 1), sample(5), INDEX)
    assert_refused("dtype", lambda a, i: np.add.at(a, i, 0.5), sample(9, "i8"), INDEX)


def test_ufunc_outer():
    def outer(a, b):
        return np.add.outer(a, b), np.less.outer(b, a), np.multiply.outer(b, 2), np.minimum.outer(b, b)

    assert_agrees(outer, sample((3, 10), "f4").T, sample(11, "i2"))


def test_a_numpy_scalar_is_indexed_as_an_array_of_no_axes():
    assert_agrees(lambda x: (x[1][...], x[1][None], x[1][..., None, None], x[1][()]), sample(3, np.float32))
    assert_raises(IndexError, lambda x: x[1][0], sample(3))
    assert_raises(TypeError, lambda x: float(x[1])[...], sample(3))


def test_an_ellipsis_takes_one_element_of_any_rank_and_an_index_does_not():
    def through_ellipsis(x, y):
        x[0, ...] = y

    def through_index(x, y):
        x[0] = y

    assert_agrees(through_ellipsis, sample(3), sample((1, 1)))
    assert_raises(ValueError, through_ellipsis, sample(3), sample((1, 2)))
    if numpy_is_from("2.4"):
        assert_raises(ValueError, through_index, sample(3), sample((1, 1)))
    else:  # it only warns
        assert_agrees(through_index, sample(3), sample((1, 1)), strict=False, native=Native.ANY)


def test_at_takes_a_python_float_that_the_array_can_hold():
    assert_agrees(lambda x, index: np.add.at(x, index, 0.375), sample(9, np.float32), INDEX)
    assert_refused("dtype", lambda x, index: np.add.at(x, index, 0.1), sample(9, np.float32), INDEX)


def test_an_empty_mask_fits_any_axis():
    def cleared(x, mask):
        x[mask] = 0
        return x[mask], x[:, mask]

    assert_agrees(cleared, sample((12, 12)), np.zeros(0, bool), native=Native.SOME)
    assert_raises(IndexError, cleared, sample((12, 12)), np.zeros(11, bool))


def test_an_empty_value_may_have_any_leading_axes():
    def put(x, index, value):
        x[index] = value

    assert_agrees(put, sample(9), INDEX[:0], sample((20, 0)), native=Native.SOME)
    assert_raises(ValueError, put, sample(9), INDEX, sample((20, len(INDEX))))


def test_three_index_arrays_decide_the_memory_order_together():
    x = np.moveaxis(sample((2, 10, 11, 9)), -1, 0)
    assert_agrees(lambda x, index: np.take_along_axis(x, index, -1), x, x.astype(np.int64))


def test_take_checks_no_index_behind_an_empty_axis():
    def columns(x, index):
        return np.take(x, index, axis=1)

    assert_refused("this use", columns, sample((0, 5)), INDEX)
    assert_raises(IndexError, columns, sample((12, 5)), INDEX)


@pytest.mark.parametrize("dtype", ["u4", "i4", "i8"])
def test_broadcast_indices_of_any_type_give_c_order(dtype):
    def picked(x, places):
        return x[np.broadcast_to(places, (2, *places.shape))]

    assert_agrees(picked, np.arange(48.0), np.arange(48, dtype=dtype).reshape(4, 12))


def test_code_for_a_broadcast_array_is_not_used_for_an_empty_one():
    def totals(a):
        return a.sum(axis=1)

    rows = np.broadcast_to(np.ones(200), (32, 200))
    compiled = assert_agrees(totals, rows, options={"target": "reference"})
    assert_agrees(compiled, np.empty((0, 200)))
