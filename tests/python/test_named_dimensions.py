"""What an exported function can do with a dimension that has a name and no value."""

import itertools
import math
import operator
import random
import traceback

import numpy as np
import pytest

import thor
from thor import _nest
from thor._export import schema, variants
from thor._graph import extent
from thor._testing import interpreted

ROWS = thor.spec(("batch", 4), "float64")
GRID = thor.spec(("batch", "width"), "float64")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.thor"


def random_formula(generator, depth):
    if depth == 0:
        return generator.choice(["n", "m", generator.randint(-3, 4)])
    symbol = generator.choice(["+", "+", "*", "//", "max"])
    divisor = generator.choice([2, 3, -2, 4, "m", ["+", "n", 1]])
    return [
        symbol,
        random_formula(generator, depth - 1),
        divisor if symbol == "//" else random_formula(generator, depth - 1),
    ]


def test_arithmetic_and_its_bounds_agree_with_integers():
    generator, names = random.Random(0), {name: extent.named(name) for name in "nm"}
    for _ in range(300):
        formula = random_formula(generator, generator.randint(1, 3))
        size = schema.size(formula, names)
        simplified, least, most = extent.formula(size), extent._least(size), -extent._least(-size)
        for n, m in itertools.product([1, 2, 3, 5, 12], repeat=2):
            value = schema.size(formula, {"n": n, "m": m})
            assert schema.size(simplified, {"n": n, "m": m}) == value, formula
            assert least <= value <= most, formula


def test_slices_take_what_pythons_do():
    bounds = [None, 0, 1, 3, -1, -2]
    for start, stop, step in itertools.product(bounds, bounds, [1, 2, -1, -3]):
        formulas = list(map(extent.formula, extent.positions_of(slice(start, stop, step), extent.named("n"))))
        for n in range(1, 7):
            first, count, stride = schema.shape(formulas, {"n": n})
            assert [first + stride * k for k in range(count)] == list(range(n))[start:stop:step]


@pytest.mark.parametrize(
    ("spec", "function"),
    [
        (GRID, lambda x: (x.mean(), x.var(0), x.std(1, ddof=0.5), x.T @ x, x.T * 2, x.reshape(-1), x.argmax())),
        (GRID, lambda x: (x.reshape(x.shape[1], -1), np.tile(x, (2, x.shape[0])), np.roll(x, 1, 0), np.tril(x))),
        (GRID, lambda x: (x[2:] - 2 * x[1:-1] + x[:-2], np.diff(x, 2) + x[:, 2:], x[::-2, -1], x[:3], x[0])),
        (GRID, lambda x: (np.pad(x, 1), np.pad(x, 2, "edge"), np.stack([x, x]).reshape(2 * x.shape[0], -1))),
        (ROWS, lambda x: (x[: x.shape[0] // 2], x[x.shape[0] // 2 :], x[x.shape[0] - 1], np.eye(x.shape[0]))),
        (ROWS, lambda x: (np.arange(x.shape[0]), np.arange(1, 3 * x.shape[0], 2), np.zeros((x.shape[0] + 1, 2)))),
        (ROWS, lambda x: (x / x.shape[0], x * (1 / x.size), x / np.sqrt(x.size), x.sum() / np.prod(x.shape))),
        (ROWS, lambda x: (x.astype("i2") + x.shape[0], x.astype("f4") * x.size, x.astype("u1") < 100 * x.shape[0])),
        (ROWS, lambda x: (x[np.arange(x.shape[0]), x.argmax(1)], x.shape, x.size % 3, np.full(2, x.shape[0]))),
        (ROWS, lambda x: x if x.shape[0] > 0 and x.size != 2 and x.shape == (x + 1).shape and x.size else None),
    ],
)
def test_a_program_gives_numpys_answer_at_every_size(path, rng, spec, function):
    thor.export(function, spec, path=path, targets=())
    program = interpreted(thor.load(path))
    for batch, width in [(1, 1), (1, 3), (2, 1), (5, 4)]:
        x = rng.uniform(0, 100, (batch, 4 if spec is ROWS else width))
        for actual, expected in zip(_nest.leaves(program(x)), _nest.leaves(function(x)), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-13, strict=True)


def test_gradients_attention_and_convolutions_take_named_dimensions(path, rng):
    def loss(weight, x):
        mixed = thor.nn.conv(x.mT, np.ones((4, 4, 3)), stride=2, padding=1).mT @ weight
        noise = thor.random.uniform(thor.random.key(0), mixed.shape)
        attended = thor.nn.attention(mixed, mixed, mixed + noise, causal=True)
        return (attended[:, ::2] ** 2).mean() + (mixed[:, 1:] * mixed[:, :-1]).sum()

    gradient, weight = thor.value_and_grad(loss), rng.standard_normal((4, 4)) / 8
    thor.export(gradient, weight, thor.spec(("batch", "tokens", 4), "float64"), path=path, targets=())
    for shape in [(1, 1, 4), (2, 7, 4)]:
        x = rng.standard_normal(shape)
        pairs = zip(interpreted(thor.load(path))(weight, x), interpreted(gradient)(weight, x), strict=True)
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.shape[0] > 4 else -x,
        lambda x: x if x.shape[0] == 1 else -x,
        lambda x: x if x.shape != (8, 4) else -x,
        lambda x: x if x.shape[0] % 2 else -x,
        lambda x: x / len(x),
        lambda x: [row.sum() for row in x],
        lambda x: [x[k] for k in range(x.shape[0])],
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: x * x.shape[0] ** -0.5,
        lambda x: x[: int(x.shape[0] / 2)],
        lambda x: x[: min(x.shape[0], 3)],
        lambda x: x.reshape(np.prod(x.shape)),
        lambda x: np.arange(x.shape[0]).tolist(),
        lambda x: x[1],
        lambda x: x.squeeze(),
    ],
)
def test_code_that_needs_the_value_is_refused_by_name_at_its_line(path, function):
    with pytest.raises(TypeError, match="needs the value of the named dimension 'batch'") as caught:
        thor.export(function, ROWS, path=path)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.filename, last.lineno) == (__file__, function.__code__.co_firstlineno)


def test_shapes_that_match_only_at_some_sizes_are_refused(path):
    with pytest.raises(ValueError, match=r"broadcast.*\(batch, 4\).*\(batch, width\)"):
        thor.export(operator.add, ROWS, GRID, path=path)
    with pytest.raises(ValueError, match=r"reshape.*\(batch, 4\)"):
        thor.export(lambda x: x.reshape(-1, 8), ROWS, path=path)


def test_a_size_that_numpy_would_refuse_is_refused_by_the_call(path):
    thor.export(lambda x: (x[1:].max(), x.astype("i1") + x.shape[0]), ROWS, path=path, targets=())
    with pytest.raises(ValueError, match="no identity"):
        thor.load(path)(np.ones((1, 4)))
    with pytest.raises(OverflowError, match="200 out of bounds for int8"):
        thor.load(path)(np.ones((200, 4)))


def test_a_spec_checks_its_names():
    assert (thor.spec("n", "int8").shape, repr(ROWS)) == (("n",), "thor.spec(('batch', 4), 'float64')")
    with pytest.raises(ValueError, match="'2 n' cannot name a dimension"):
        thor.spec(("2 n",), "int8")
    with pytest.raises(TypeError, match="a plan is for one size"):
        thor.jit(np.exp).plan(ROWS)


def test_the_search_finds_narrow_ranges_rare_remainders_and_coincidences():
    def probe(point):
        n, m = point
        kernels = {f"a{n > 70_000}{n > 70_003}", f"b{n % 48 == 0 and n > 500}{m < 3}", f"c{min(m, 5)}{n > 10**9}"}
        kernels.add(f"d{2 * n == 4242}{n == m > 5000}")
        return frozenset(kernels) if n * m < 2**40 else None

    points = [*itertools.product((1, 960, 2121, 70_001, 70_004, 2**31), range(1, 6)), (6000, 6000)]
    assert variants.find_sources(2, probe, [4242]) == set().union(*map(probe, points))
