"""Arrays of more than 2**31 elements. Pages that are never written cost no memory."""

import numpy as np
import pytest

import thor

ROWS, COLUMNS = 2**15 + 3, 2**16
SIZE = ROWS * COLUMNS
#: Where the array is not zero: on both sides of 2**31, and at both ends.
MARKS = {0: 1, 2**31 - 1: 2, 2**31: 3, 2**31 + 70_000: 9, SIZE - 1: 4}
PLACES, VALUES = np.array(list(MARKS)), np.array(list(MARKS.values()), np.int8)


def marked():
    x = np.zeros(SIZE, np.int8)
    x[PLACES] = VALUES
    return x


@pytest.fixture(scope="module")
def x():
    return marked()


def totals(places, length):
    return np.bincount(places, VALUES, length)


def test_a_map_reaches_every_element(x):
    y = thor.jit(lambda x: x[::-1] * 2 + 1)(x)
    assert y[SIZE - 1 - PLACES].tolist() == (VALUES * 2 + 1).tolist()
    assert (y[1000::4096] == 1).all()


def test_reductions_count_past_32_bits(x):
    total, zeros, position = thor.jit(lambda x: (x.sum(), (x == 0).sum(), x.argmax()))(x)
    assert (total, zeros, position) == (VALUES.sum(), SIZE - len(MARKS), 2**31 + 70_000)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_transposed_matrix_reduces_along_either_axis(x, axis):
    sums = thor.jit(lambda x: x.reshape(ROWS, COLUMNS).T.sum(axis=axis, dtype=np.int8))(x)
    assert np.array_equal(sums, totals(PLACES % COLUMNS, COLUMNS) if axis else totals(PLACES // COLUMNS, ROWS))


def test_a_scan_carries_past_32_bits(x):
    y = thor.jit(lambda x: np.cumsum(x, dtype=np.int8))(x)
    assert y[PLACES].tolist() == np.cumsum(VALUES).tolist()
    assert y[PLACES[1:] - 1].tolist() == np.cumsum(VALUES)[:-1].tolist()


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x[PLACES],
        lambda x: x[PLACES - SIZE],
        lambda x: x[:: 2**16],
        lambda x: x[:: -(2**16)],
        lambda x: x[:: 2**31],
        lambda x: x[2**31 - 100 : 2**31 + 100],
        lambda x: x.reshape(ROWS, COLUMNS)[:, -40:].T.copy(),
        lambda x: x.reshape(ROWS, COLUMNS)[PLACES // COLUMNS],
        lambda x: np.sort(x.reshape(ROWS, COLUMNS)[:, 0]),
        lambda x: np.argsort(x[:: 2**16], stable=True),
    ],
)
def test_views_and_gathers_reach_far(x, pick):
    assert np.array_equal(thor.jit(lambda x: pick(x) + 0)(x), pick(x))


def test_joined_arrays_are_read_past_32_bits(x):
    joined, rolled = thor.jit(lambda x: (np.concatenate([x, x])[SIZE + PLACES], np.roll(x, 5)[2**31 :: 5].copy()))(x)
    assert np.array_equal(joined, VALUES)
    assert np.array_equal(rolled, x[2**31 - 5 : -5 : 5])


def test_an_index_just_past_the_end_is_reported_in_full(x):
    with pytest.raises(IndexError, match=f"index {SIZE} is out of bounds for an axis of size {SIZE}"):
        thor.jit(lambda x, i: x[i])(x, np.array([0, SIZE]))


def test_updates_and_scatters_land_far_away():
    def change(x, places):
        x[2**31 + 5 : 2**31 + 8] = 7
        np.add.at(x, places, 10)
        x.reshape(ROWS, COLUMNS)[-3:, 100] += 1

    x = marked()
    thor.jit(change)(x, PLACES)
    assert x[PLACES].tolist() == (VALUES + 10).tolist()
    assert x[2**31 + 4 : 2**31 + 9].tolist() == [0, 7, 7, 7, 0]
    assert x.reshape(ROWS, COLUMNS)[-4:, 100].tolist() == [0, 1, 1, 1]


def test_a_product_reads_rows_that_lie_far_apart():
    memory = np.zeros((33, 2**26), np.int8).view(np.float32)
    a = memory[:, :48]
    a[...] = np.arange(33 * 48).reshape(33, 48) % 7
    assert np.array_equal(thor.jit(lambda a: a @ a.T)(a), a @ a.T)
    assert np.array_equal(thor.jit(lambda a: a.T @ a)(a), a.T @ a)


def test_a_product_sums_past_32_bits(x):
    assert thor.jit(lambda x: x @ x)(x) == VALUES @ VALUES


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2,
        lambda x: x.T.copy(),
        lambda x: x.sum(axis=0),
        lambda x: x.argmax(),
        lambda x: x[:, x[0].astype(np.int32)],
        lambda x: np.cumsum(x * 2, axis=1),
    ],
)
def test_a_gpu_kernel_widens_its_indices_only_for_large_arrays(function):
    def wide_values(rows):
        plan = thor.jit(function).plan(thor.spec((rows, COLUMNS), np.float32), target="sm_90")
        return plan.kernels[0].source.count("i64 ")

    assert wide_values(ROWS) > wide_values(ROWS // 2)
