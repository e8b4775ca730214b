"""The kernels that backends hold ready: plain cumulative sums, sorts and the final stage of split reductions."""

import itertools

import numpy as np
import pytest

import thor
from support.compare import assert_same, assert_within, epsilon, pairwise_bound
from support.counting import counted
from support.data import DTYPES, FLOATS, LAYOUTS, random_values, small_integers
from support.gpu import TARGETS, plan_for

# Many short rows, rows of several tiles, a row that is cut into pieces, and columns that are.
SHAPES = [((300, 5), 1), ((3, 2500), 1), ((21_001,), 0), ((700, 40), 0), ((6000, 3), 0)]


def on_gpu(function, *arguments):
    return thor.jit(function, device="cuda")(*arguments)


@pytest.mark.parametrize("target", TARGETS)
def test_sorts_and_plain_sums_need_no_compilation(target):
    functions = [np.cumsum, lambda x: x.cumsum(0), lambda x: x.cumsum(-1), lambda x: np.sort(x, 0), np.argsort]
    with counted() as growth:
        for dtype, shape, function in itertools.product(
            DTYPES, [(7,), (50_000, 3), (64, 1000, 64), (2**31,)], functions
        ):
            plan_for(target, function, thor.spec(shape, dtype)).compile()
    assert growth["compilations"] == growth["disk_hits"] == 0


@pytest.mark.parametrize("function", [np.sum, np.max, np.any])
def test_a_split_reduction_compiles_only_its_first_stage(function):
    plan = plan_for("sm_90", function, thor.spec((10**7,), "float32"))
    assert len(plan.kernels) == 2
    assert str(plan).count("runs as final stage") == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.cumsum(x * 2),
        lambda x: np.cumsum(x) + 1,
        lambda x: np.cumsum(x, dtype="int64"),
        lambda x: np.cumprod(x),
        lambda x: np.mean(x),
        lambda x: x.reshape(1000, 1000).sum(1),
    ],
)
def test_anything_more_is_generated(function):
    assert "THOR_KERNEL" not in plan_for("sm_90", function, thor.spec((10**6,), "float32")).kernels[-1].source


def test_a_row_too_long_for_32_bit_positions_compiles_its_own_instance():
    plan = plan_for("sm_90", np.argsort, thor.spec((2**32 + 5,), "uint8"))
    with counted() as growth:
        plan.compile()
    assert growth["compilations"] == 1


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", DTYPES)
def test_plain_sums_of_every_dtype(rng, dtype):
    for shape, axis in SHAPES:
        x = (small_integers if dtype in FLOATS else random_values)(rng, shape, dtype)
        expected = np.cumsum(x.astype("float64"), axis).astype(dtype) if dtype in FLOATS else np.cumsum(x, axis)
        assert_same(on_gpu(lambda x, axis: np.cumsum(x, axis), x, axis), expected, label=str(shape))


@pytest.mark.cuda
@pytest.mark.parametrize("layout", LAYOUTS)
def test_plain_sums_along_any_axis_of_any_layout(rng, layout):
    x = LAYOUTS[layout](random_values(rng, (5, 83, 12), "int32"))
    for axis in range(3):
        results = on_gpu(lambda x, axis: (np.cumsum(x[1:], axis), np.cumsum(x[:, ::-1], axis, "int32")), x, axis)
        assert_same(results[0], np.cumsum(x[1:], axis))
        assert_same(results[1], np.cumsum(x[:, ::-1], axis, "int32"))


@pytest.mark.cuda
def test_plain_sums_with_many_axes_and_in_place(rng):
    x = small_integers(rng, (3, 3, 3, 3, 3, 3, 4), "float32")
    inner = (slice(1, None),) * 7
    assert_same(on_gpu(lambda x: np.cumsum(x[inner], 2), x), np.cumsum(x[inner], 2))
    y = small_integers(rng, 30_000, "float32")
    expected = np.cumsum(y)
    on_gpu(lambda y: np.cumsum(y, out=y), y)
    assert_same(y, expected)


@pytest.mark.cuda
def test_plain_sums_keep_special_values():
    x = np.zeros((4, 30_000), "float32")
    x[0], x[1, 100], x[2, [5, 25_000]], x[3, 9000] = -0.0, np.inf, (np.inf, -np.inf), np.nan
    with np.errstate(invalid="ignore"):
        assert_same(on_gpu(lambda x: np.cumsum(x, 1), x), np.cumsum(x, 1))


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(300_000,), (570, 64)])
def test_the_error_of_a_plain_sum_does_not_grow_with_its_length(shape):
    x = np.full(shape, 0.1, "float32")
    exact = np.cumsum(x.astype("float64"), 0)
    assert_within(on_gpu(lambda x: np.cumsum(x, 0), x), exact, 4 * epsilon("float32") * exact)


@pytest.mark.cuda
@pytest.mark.parametrize(("shape", "axis"), [((600_000,), 0), ((3, 50_000), 1), ((4000, 70), 0)])
def test_the_final_stage_of_split_reductions(rng, shape, axis):
    def run(function, x):
        compiled = thor.jit(lambda x: function(x, axis), device="cuda")
        assert "runs as final stage" in str(compiled.plan(x, target=thor.devices()[1].target))
        return compiled(x)

    x = random_values(rng, shape, "float32")
    assert_within(run(np.sum, x), x.astype("float64").sum(axis), pairwise_bound(x, axis))
    x.flat[rng.integers(x.size)] = np.nan
    assert_same(run(np.max, x), x.max(axis))
    assert_same(run(np.any, np.isnan(x)), np.isnan(x).any(axis))
    integers = random_values(rng, shape, "int16")
    assert_same(run(np.sum, integers), integers.sum(axis))
    assert_same(run(np.min, integers), integers.min(axis))


@pytest.mark.emulator
@pytest.mark.parametrize(("shape", "axis"), [((64, 2048), 1), ((8192, 8), 1), ((512, 256), 0)])
@pytest.mark.parametrize(("function", "reads"), [(np.cumsum, 1), (np.argsort, 1), (np.sort, 2)])
def test_tiles_are_moved_in_whole_sectors(rng, function, reads, shape, axis):
    import emulator

    x = random_values(rng, shape, "float32")
    with emulator.recording() as launches:
        result = on_gpu(lambda x: function(x, axis), x)
    (launch,) = launches
    assert launch.sectors * emulator.SECTOR_BYTES <= 1.25 * (reads * x.nbytes + result.nbytes)
    if function is np.cumsum:  # Where a merge reads depends on the data.
        assert launch.worst_bank_conflict <= 2
