"""Views, joins, creation, indexing and assignment against NumPy."""

import numpy as np
import pytest

from support.compare import assert_same
from support.data import DTYPES, INTEGERS, LAYOUTS, random_values, small_integers
from support.expressions import check, check_raises, routes

VIEWS = {
    "slices": ["x[1]", "x[-1, 2]", "x[1:]", "x[:, ::2]", "x[..., 3:17:5]", "x[::-1]", "x[:, 4:0:-2, ::-3]"],
    "slice_edges": ["x[5:]", "x[:, 3:1]", "x[-99:99]", "x[..., 99::-7]", "x[1, 2, 3]", "x[1, 2, 3, ...]", "x[()]"],
    "new_axes": ["x[None]", "x[:, None, ..., None]", "xp.expand_dims(x, axis=-2)", "xp.squeeze(x[:, :1], axis=1)"],
    "transposes": ["x.T", "x.mT", "xp.permute_dims(x, (1, 2, 0))", "xp.moveaxis(x, 0, -1)", "xp.matrix_transpose(x)"],
    "numpy_transposes": ["np.transpose(x)", "x.transpose(2, 0, 1)", "np.swapaxes(x, 0, 1)", "x.swapaxes(-1, 0)"],
    "flips": ["xp.flip(x)", "xp.flip(x, axis=1)", "xp.flip(x, axis=(0, -1))", "xp.flip(x[::-1, 1:], axis=0)"],
    "reshapes": ["xp.reshape(x, (-1,))", "x.reshape(15, 19)", "x.reshape(19, -1, 3)", "x.ravel()", "x.flatten()"],
    "reshaped_views": ["x.T.reshape(-1, 5)", "x[:, ::2, 1:].reshape(6, 27).T[::2]", "x.reshape(57, 5)[::-4].ravel()"],
    "broadcasts": ["xp.broadcast_to(x, (2, 3, 5, 19))", "xp.broadcast_to(x[:, :1], (3, 4, 19)).reshape(6, -1)"],
}

JOINS = {
    "concat": ["xp.concat([x, y])", "xp.concat([x, y[:, :2], x], axis=1)", "np.concatenate((x, y + 1), axis=-1)"],
    "concat_edges": ["xp.concat([x])", "xp.concat([x[:0], y, x[:0]])", "xp.concat([x, y[0]], axis=None)"],
    "many_pieces": ["xp.concat([x[..., k : k + 1] + k for k in range(19)], axis=2)", "xp.stack([x[0, 0]] * 70)"],
    "stack": ["xp.stack([x, y])", "xp.stack([x, y, x], axis=-1)", "xp.stack([x[0, 0, 0], y[1, 1, 1]])"],
    "read_back": ["xp.concat([x, y], axis=2)[..., ::-3]", "xp.concat([x, y], axis=1).T.reshape(-1)[7:] + 1"],
    "nested": ["xp.concat([xp.concat([x, y], axis=2), xp.stack([y, x], axis=3).reshape(3, 5, 38)], axis=1)"],
    "pad": ["xp.pad(x, 1)", "xp.pad(x, (2, 0))", "xp.pad(x, ((0, 0), (1, 2), (17, 3)), constant_values=7)"],
    "pad_edges": ["xp.pad(x, 0)", "xp.pad(x[:0], 1)", "xp.pad(xp.pad(x[0], 1), 2, constant_values=3)[1:-1] + 1"],
}

CREATION = {
    "arange": ["xp.arange(19)", "xp.arange(3, 40, 7)", "xp.arange(5, -30, -2)", "xp.arange(0)", "xp.arange(5, 2)"],
    "typed_arange": ["xp.arange(0.1, 5, 0.3)", "xp.arange(19.0)", "xp.arange(2, 90, 3, dtype=xp.uint8)"],
    "single_arange": ["xp.arange(0.1, 5, 0.3, dtype=xp.float32)", "xp.arange(19, dtype=xp.float32) * x"],
    "full": ["xp.full((2, 19), 0.1)", "xp.full(3, 7)", "xp.full((), True)", "xp.full((3,), 2.5, dtype=xp.float16)"],
    "zeros_and_ones": ["xp.zeros((2, 3))", "xp.ones(19, dtype=xp.int8)", "xp.zeros((0, 2))", "xp.empty((3, 2))[:0]"],
    "like": ["xp.zeros_like(x)", "xp.ones_like(x.T)", "xp.full_like(x, 3, dtype=xp.int16)", "xp.empty_like(x)[:0]"],
    "linspace": ["xp.linspace(0, 1, 19)", "xp.linspace(-2.5, 7, 10, endpoint=False)", "xp.linspace(3, 4, 1)"],
    "matrices": ["xp.eye(5)", "xp.eye(3, 19, k=2, dtype=xp.int32)", "xp.tril(x)", "xp.triu(x, k=1)"],
    "meshgrid": ["xp.meshgrid(x[0], x[:, 0])[0]", "xp.meshgrid(x[0], x[:, 0], indexing='ij')[1]"],
    "asarray": ["xp.asarray([1, 2, 3]) * x[:, :3]", "xp.asarray(x, dtype=xp.float64)", "np.array([x[0], x[1]])"],
}

GATHERS = {
    "take": ["xp.take(x, i, axis=0)", "xp.take(x, i, axis=-1)", "np.take(x, j)", "x.take(j, axis=1)", "np.take(x, 7)"],
    "along_axis": ["xp.take_along_axis(x[0, :2], j, axis=1)", "xp.take_along_axis(x[:, 0], i[None], axis=0)"],
    "one_array": ["x[i]", "x[:, j]", "x[..., i]", "x[[2, 0]]", "x[i[:0]]", "x[i[0]]"],
    "adjacent_arrays": ["x[i, i]", "x[:, j, i]", "x[j, i, j]", "x[i[:, None], i]"],
    "separated_arrays": ["x[i, :, i]", "x[1, :, i]", "x[j, None, 1:4, i]", "x[i, ..., 2]"],
    "computed": ["(x * 2)[i][:, i] + 1", "x[i[i]]", "x.T[(i * i) % 19]", "x[0][xp.arange(5), xp.argmax(x[0], axis=1)]"],
    "of_joins": ["xp.concat([x, -x])[i * 2]", "xp.concat([x[i], x[-1 - i]], axis=1)", "xp.pad(x[0, 0][j], 2)"],
}


@pytest.mark.parametrize("layout", ["row_major", "rotated", "strided"])
@pytest.mark.parametrize("group", VIEWS)
def test_views_alone_and_fused(device, rng, group, layout):
    x = LAYOUTS[layout](random_values(rng, (3, 5, 19), "float32"))
    check(device, VIEWS[group] + [f"{view} * 2" for view in VIEWS[group]], x=x)


@pytest.mark.parametrize("group", VIEWS)
def test_views_of_computed_values(device, rng, group):
    table = [f"(lambda x: {view})(x + 1)" for view in VIEWS[group]]
    check(device, table, x=random_values(rng, (3, 5, 19), "int16"))


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "row_major"), ("uint8", "column_major")])
@pytest.mark.parametrize("group", JOINS)
def test_joins(device, rng, group, dtype, layout):
    x, y = (LAYOUTS[layout](random_values(rng, (3, 5, 19), dtype)) for _ in range(2))
    check(device, JOINS[group], x=x, y=y)


@pytest.mark.parametrize("group", CREATION)
def test_creation(device, rng, group):
    check(device, CREATION[group], x=random_values(rng, (5, 19), "float32"))


@pytest.mark.parametrize("group", GATHERS)
def test_gathers(device, rng, group):
    x = random_values(rng, (3, 5, 19), "float32")
    check(device, GATHERS[group], x=x, i=rng.integers(-3, 3, 19), j=rng.integers(-3, 3, (2, 19)))


@pytest.mark.parametrize("layout", ["column_major", "rotated", "broadcast"])
def test_gathers_keep_numpys_memory_order(device, rng, layout):
    x = LAYOUTS[layout](random_values(rng, (3, 5, 4), "float32"))
    check(device, ["x[i]", "x[:, i]", "x[..., i]", "xp.take(x, i, axis=1)"], x=x, i=rng.integers(-3, 3, 7))


def test_indices_of_every_integer_dtype(device, rng):
    indices = {dtype: rng.integers(0, 127, 37).astype(dtype) for dtype in INTEGERS}
    check(device, [f"x[{dtype}]" for dtype in INTEGERS], x=random_values(rng, 300, "float32"), **indices)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_moves_unchanged(device, rng, dtype):
    table = ["x.T.copy()", "xp.concat([x[::-1, ::-1], x[:, ::2]], axis=1)", "xp.take(x, i, axis=1)"]
    check(device, table, x=random_values(rng, (35, 67), dtype), i=rng.integers(-67, 67, 35))


@pytest.mark.parametrize(
    ("error", "expression"),
    [
        (IndexError, "x[3]"),
        (IndexError, "x[0, 0, 0]"),
        (IndexError, "x[x]"),
        (ValueError, "x[::0]"),
        (ValueError, "x + x.T"),
        (ValueError, "xp.reshape(x, (4, -1))"),
        (ValueError, "xp.broadcast_to(x, (3, 4))"),
        (ValueError, "xp.permute_dims(x, (0, 0))"),
        (ValueError, "xp.squeeze(x, axis=0)"),
        (ValueError, "xp.concat([x, x.T])"),
        (ValueError, "xp.stack([x, x[1:]])"),
        (ValueError, "xp.pad(x, -1)"),
        (ValueError, "xp.zeros((-1,))"),
        (np.exceptions.AxisError, "xp.flip(x, axis=2)"),
    ],
)
def test_impossible_shapes_raise_numpys_exception(device, error, expression):
    check_raises(device, error, expression, x=np.ones((3, 5), np.float32))


@pytest.mark.parametrize(
    "statements",
    [
        "out[1:] = x[:-1]",
        "out[::2, ::-3] = x[0, :7]; out[1] = 5",
        "out[1:-1, 1:-1] = x[2:, 2:] - x[:-2, :-2]; out[:, 0] = out[:, 1]; out[-1] = out[-2]",
        "out[2, 3] = x[0, 0]; out[2, 3] += 1; out[:0] = 9",
        "view = out.T[3:]; view += x.T[:-3]; view[::2] *= 2",
        "out.reshape(-1)[7:60:3] = 4; out -= x",
        "np.multiply(x, x, out=out); np.add(out[0], 1, out=out[1])",
        "for k in range(1, 5): out[k] = out[k - 1] + x[k]",
    ],
)
def test_scratch_arrays_are_filled_as_in_numpy(device, rng, statements):
    names = {"np": np}
    exec(f"def fill(x):\n    out = np.zeros(x.shape)\n    {statements}\n    return out", names)
    x = small_integers(rng, (5, 19), "float32")
    for route, wrap in routes(device).items():
        assert_same(wrap(names["fill"])(x), names["fill"](x), label=route)
