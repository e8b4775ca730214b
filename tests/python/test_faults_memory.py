"""Ways that fusing compilers get shapes, strides and addresses wrong."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.data import LAYOUTS, random_values, small_integers
from support.expressions import check, check_raises, routes


def test_known_empty_reductions(device):
    x = np.zeros((0, 3), np.float32)
    assert_same(thor.jit(lambda x: thor.sum(x, axis=0), device=device)(x), np.zeros(3, np.float32))
    for name in ("max", "min", "argmax", "argmin"):
        check_raises(device, ValueError, f"xp.{name}(x, axis=0)", x=x)
        check_raises(device, ValueError, f"xp.{name}(x)", x=x)


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom")
@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (0, 0), (2, 0, 19), (1,), (1, 1), (1, 19, 1)], ids=str)
def test_empty_and_degenerate_shapes(device, rng, shape):
    table = ["x + 1", "x.T.reshape(-1) * 2", "xp.concat([x, x])", "xp.pad(x, 1)", "x + x.sum(axis=0)", "xp.sum(x)"]
    for axis, extent in enumerate(shape):
        names = ["sum", "prod", "mean", "var", "any", "all", "cumulative_sum"] + ["max", "argmin"] * (extent == 1)
        table += [f"xp.{name}(x, axis={axis})" for name in names]
    check(device, table, signed_zeros=False, x=small_integers(rng, shape, "float32"))


def test_an_extreme_of_no_rows_is_empty(device):
    check(device, ["xp.max(x, axis=1)", "xp.argmin(x, axis=1)"], x=np.zeros((0, 3), np.float32))


@pytest.mark.parametrize("x", [np.array(3, np.float32), np.float32(3)], ids=["array", "scalar"])
def test_zero_dimensions(device, x):
    table = ["x + 1", "xp.sum(x)", "xp.max(x)", "xp.argmax(x)", "xp.mean(x)", "xp.reshape(x, (1, 1))", "x[None] * 2"]
    check(device, [*table, "xp.stack([x, x])", "xp.broadcast_to(x, (19,)) * 2", "xp.where(x > 0, x, 0)"], x=x)


@pytest.mark.parametrize("shapes", [((3,), (2, 3)), ((67, 1), (67, 19)), ((), (19,)), ((1, 3), (0, 3))], ids=str)
def test_outputs_keep_their_own_shapes(device, rng, shapes):
    a, b = (small_integers(rng, shape, "float32") for shape in shapes)
    check(device, ["a + 1", "a + b"], a=a, b=b)
    check(device, ["a + b", "(a + b).sum(axis=-1)", "(a + b).sum(axis=0)", "(a + b).T * 2", "a > 0"], a=a, b=b)


def test_equal_outputs_do_not_share_memory(device):
    x = np.ones(19, np.float32)
    first, second, copy = thor.jit(lambda x: (x + 1, x + 1, x.copy()), device=device)(x)
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(copy, x)


@pytest.mark.parametrize("shape", [(67,), (35, 67), (3, 5, 19)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_acts_as_a_plain_copy(device, rng, layout, shape):
    x, y = LAYOUTS[layout](small_integers(rng, shape, "float32")), small_integers(rng, shape, "float32")
    check(device, ["x * 2", "x + y", "x.sum(axis=0)", "x.max(axis=-1)", "x.reshape(-1) + 1"], x=x, y=y)


def test_windows_and_fields_of_records(device, rng):
    records = np.zeros(67, [("tag", "u1"), ("value", "f4")])  # A stride that is no multiple of the element's size.
    records["value"] = small_integers(rng, 67, "float32")
    windows = np.lib.stride_tricks.sliding_window_view(small_integers(rng, 71, "float32"), 5)
    check(device, ["field * 2", "windows.sum(axis=1) + field"], field=records["value"], windows=windows)


def test_offsets_beyond_32_bits(rng):
    x = np.zeros((35, 2**27), np.uint8)[:, :67]  # Only the pages that are touched take memory.
    x[...] = small_integers(rng, x.shape, "uint8")
    check("cpu", ["x + 1", "x.sum(axis=0)", "x[::-1].T.copy()", "x[i]"], x=x, i=np.array([34, 0, -2]))


def test_results_too_large_for_the_cache(device, rng):
    x = small_integers(rng, (2003, 2005), "float32")
    functions = [lambda x: x * 2, lambda x: x[2:] + x[1:-1] * x[:-2], lambda x: np.pad(x, 1), lambda x: x.T.copy()]
    for function in functions:
        assert_same(thor.jit(function, device=device)(x), function(x))


def test_one_function_meets_every_layout(device, rng):
    double = thor.jit(lambda x: x * 2, device=device)
    for layout in [*LAYOUTS.values()] * 2:
        x = layout(random_values(rng, (19, 19), "float32"))
        assert_same(double(x), x * 2)


def test_known_overlapping_update(device):
    def add_previous(x):
        x[1:] += x[:-1]

    x = np.ones(4, np.float32)
    thor.jit(add_previous, device=device)(x)
    assert_same(x, np.float32([1, 2, 2, 2]))


def check_update(device, statements, memory, make_arguments):
    """The statements leave `memory`, and return, what they do in NumPy."""
    names = {"np": np}
    exec(f"def update(x, y=None):\n    {statements}", names)
    expected = memory.copy()
    answer = names["update"](*make_arguments(expected))
    for route, wrap in routes(device).items():
        actual = memory.copy()
        result = wrap(names["update"])(*make_arguments(actual))
        assert_same(actual, expected, label=route)
        assert_same(result, answer, label=f"{route} result")


@pytest.mark.parametrize("extent", [19, 515])
@pytest.mark.parametrize(
    "statements",
    [
        "x[1:] += x[:-1]",
        "x[:, 1:] += x[:, :-1]",
        "x[:, :-1] = x[:, 1:]",
        "x[...] = x[::-1, ::-1]",
        "x += x.T",
        "x -= x[0]",
        "x *= x[:, -1:]",
        "x -= x.sum(axis=0)",
        "x -= x.max(axis=1, keepdims=True)",
        "x[...] = x[np.argmax(x, axis=1)]",
        "x[...] = np.cumsum(x[:, ::-1], axis=1)",
        "np.subtract(x[2:], x[:-2], out=x[1:-1])",
        "old = x.T * 2; x += 1; return old",
        "total = x.sum(); x[::2] = 0; return total + x.sum()",
        "row = x[0].copy(); x[0] = x[1]; x[1] = row",
    ],
)
def test_an_update_reads_the_old_contents(device, rng, statements, extent):
    check_update(device, statements, small_integers(rng, (extent, extent), "int32"), lambda memory: [memory])


ALIASES = {
    "same": lambda a: (a, a),
    "shifted": lambda a: (a[1:], a[:-1]),
    "reversed": lambda a: (a, a[:, ::-1]),
    "transposed": lambda a: (a.T, a),
    "interleaved": lambda a: (a[:, ::2], a[:, 1::2]),
}


@pytest.mark.parametrize("statements", ["x += y", "x += 1; y *= 2; return x - y"])
@pytest.mark.parametrize("aliases", ALIASES)
def test_arguments_may_share_memory(device, rng, aliases, statements):
    check_update(device, statements, small_integers(rng, (34, 34), "int32"), ALIASES[aliases])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
def test_an_update_writes_nothing_beyond_its_view(device, rng, dtype):
    memory = small_integers(rng, (5, 140), dtype)
    for view in (np.s_[1, 3:70], np.s_[1:4, 1:4], np.s_[::2, 1:-1], np.s_[:, ::3], np.s_[2, ::-2]):
        check_update(device, "x += 1", memory, lambda memory, view=view: [memory[view]])


def test_known_indices(device):
    take = thor.jit(lambda x, i: thor.take(x, i), device=device)
    with pytest.raises(IndexError, match=r"index 3 is out of bounds .* size 3"):
        take(np.float32([1, 2, 3]), np.array([3]))
    assert_same(take(np.float32([1, 2, 3]), np.array([-1])), np.float32([3]))


@pytest.mark.parametrize(
    "expression",
    [
        "xp.take(x, i, axis=0)",
        "x[:, i]",
        "x[i * 0, i] * 2",
        "(x + 1)[i].sum()",
        "xp.take_along_axis(x[:1], i[None], axis=1)",
        "xp.cumulative_sum(x[0][i])",
        "x[i][1:3]",
        "xp.where(i == 0, xp.ones(3)[i], 0)",
    ],
)
def test_an_index_out_of_range_raises_from_any_position(device, rng, expression):
    x, good = small_integers(rng, (3, 3), "float32"), rng.integers(-3, 3, 67)
    for position, index in [(0, 3), (20, -4), (66, 2**32), (65, -(2**63)), (33, 2**63 - 1)]:
        bad = good.copy()
        bad[position] = index
        check_raises(device, IndexError, expression, x=x, i=bad)
    check(device, [expression], x=x, i=good)


def test_an_index_out_of_range_raises_from_any_thread(device):
    indices = np.zeros(1_000_003, np.int32)
    indices[-2] = 3
    check_raises(device, IndexError, "x[i]", x=np.ones(3, np.float32), i=indices)


def test_positions_that_are_never_read_raise_nothing(device, rng):
    """The lanes after a tail, and the far side of a join, compute indices that nobody asked for."""
    table = ["x[i - 100]", "xp.concat([x[i - 100], x])", "xp.pad(x[i - 100], 20)", "x[xp.arange(19)]"]
    check(device, table, x=random_values(rng, 19, "float32"), i=rng.integers(100, 119, 37))
