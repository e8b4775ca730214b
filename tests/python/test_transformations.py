"""The calling conventions of the transformations, how they compose, and the kernels that gradients become."""

import functools
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thor
from support.counting import counted
from thor._testing import graph_text, interpreted

X = np.array([0.5, -1.0, 2.0])
MATRIX = np.arange(6.0).reshape(2, 3)


def run(function, *args, **kwargs):
    return interpreted(function)(*args, **kwargs)


def cubes(x):
    return (x**3).sum()


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def kinds(function, *args):
    return [kernel.kind for kernel in thor.jit(function).plan(*args).kernels]


class TestConventions:
    def test_gradients_are_like_their_arguments(self):
        assert type(thor.grad(cubes)(X)) is np.ndarray
        assert type(thor.grad(cubes)(thor.asarray(X))) is thor.Tensor
        assert_array_equal(thor.grad(cubes)(thor.asarray(X) * 2).numpy(), 12 * X**2)
        assert isinstance(slope := thor.grad(cubes)(2.0), float)
        assert slope == 12
        assert run(thor.grad(cubes), MATRIX.T).flags.f_contiguous

    def test_argnums_nests_and_aux(self):
        def loss(scale, layer, *, name):
            return scale * (layer["w"][0] @ layer["w"][1]), {"name": name, "twice": 2 * layer["b"]}

        layer = {"w": [X, 2 * X], "b": X, "absent": None}
        transformed = thor.value_and_grad(loss, argnums=(-1, 0), has_aux=True)
        (value, aux), (by_layer, by_scale) = run(transformed, 3.0, layer, name="first")
        assert (value, by_scale, aux["name"], by_layer["absent"]) == (31.5, 10.5, "first", None)
        assert_array_equal([*by_layer["w"], by_layer["b"], aux["twice"]], [6 * X, 3 * X, 0 * X, 2 * X])
        assert run(thor.grad(lambda x: (x * x, x + 1), has_aux=True), 3.0) == (6, 4)

    def test_a_pullback_keeps_what_it_needs(self):
        x, weights = X.copy(), X.copy()
        result, pullback, aux = thor.vjp(lambda a, n: ({"u": a * a * weights, "v": a * n}, n), x, 2, has_aux=True)
        x[:], weights[:] = 0, 0
        assert aux == 2
        assert_array_equal(result["u"], X**3)
        assert_array_equal(pullback({"v": np.ones(3), "u": np.ones(3)})[0], 2 * X**2 + 2)
        with counted() as growth:
            assert_array_equal(pullback({"v": X, "u": np.zeros(3)})[0], 2 * X)
        assert growth["traces"] == 0

    def test_jvp_takes_python_numbers_and_ignores_integers(self):
        function = interpreted(lambda s, x, rows: ((s * x)[rows], rows))
        (value, _), (tangent, of_rows) = thor.jvp(function, (2.0, X, np.array([2])), (1, X, np.array([7])))
        assert (value, tangent, of_rows) == (4, 6, 0)

    def test_complex_gradients_follow_jax(self):
        z = np.complex128(3 + 4j)
        assert_allclose(run(thor.grad(lambda z: abs(z) ** 2), z), 6 - 8j)
        assert_allclose(run(thor.grad(np.sin, holomorphic=True), z), np.cos(z))

    def test_plain_numpy_code_is_traced_once_and_leaves_its_argument(self):
        def energy(u):
            flux = np.zeros(len(u) + 1)
            u *= 2
            flux[1:-1] = u[1:] - u[:-1]
            return (flux**2).sum()

        x = X.copy()
        assert_array_equal(thor.grad(energy)(x), [12, -36, 24])
        with counted() as growth:
            assert_array_equal(thor.grad(energy)(2 * x), [24, -72, 48])
        assert (growth["traces"], growth["compilations"]) == (0, 0)
        assert_array_equal(x, X)

    def test_a_closure_is_not_kept_alive(self):
        def differentiate(data):
            thor.grad(lambda x: x @ data)(X)
            return weakref.ref(data)

        reference = differentiate(X.copy())
        gc.collect()
        assert reference() is None

    def test_options_of_an_inner_jit_hold(self):
        function = thor.jit(lambda x, power: (x * power.hex().count("p")).sum(), static_argnames="power")
        assert_array_equal(thor.grad(function)(X, power=np.float64(2)), np.ones(3))
        assert str(thor.grad(thor.jit(cubes)).plan(X)) == str(thor.jit(thor.grad(cubes)).plan(X))

    def test_transformed_functions_pickle(self):
        assert_array_equal(run(pickle.loads(pickle.dumps(thor.vmap(thor.grad(cubes)))), X), 3 * X**2)

    def test_depth_is_no_limit(self):
        def chain(x):
            for _ in range(1100):
                x = -x
            return x

        assert run(thor.vmap(thor.grad(lambda x: thor.jvp(chain, (x,), (x,))[1])), X).tolist() == [1, 1, 1]


class TestVmap:
    def test_axes_follow_nests(self):
        def function(pair, options, scale, *, offset):
            return {"sum": pair[0] + pair[1] * scale + offset, "shared": options["w"] * 2, "name": options["name"]}, 1.5

        transformed = thor.vmap(function, ((1, None), None, None), ({"sum": -1, "shared": None, "name": None}, 0))
        result, constants = run(transformed, (MATRIX, X[:2]), {"w": X, "name": "n"}, 2, offset=X)
        assert_array_equal(result["sum"], MATRIX + 2 * X[:2, None] + X)
        assert_array_equal([result["shared"], constants], [2 * X, [1.5] * 3])
        assert result["name"] == "n"

    def test_nested(self):
        outer = thor.vmap(lambda a: thor.vmap(lambda b: a * b)(X[:2]))
        assert_array_equal(run(outer, X), np.outer(X, X[:2]))

    def test_indices_are_mapped(self):
        def move(row, place):
            moved = np.zeros(3)
            moved[place] = row[2 - place]
            return moved

        assert_array_equal(run(thor.vmap(move), MATRIX, np.array([0, 2])), [[2, 0, 0], [0, 0, 3]])

    @pytest.mark.parametrize("size", [0, 1])
    def test_short_batches(self, size):
        assert_array_equal(run(thor.vmap(lambda m: m @ X), np.ones((size, 2, 3))), np.full((size, 2), 1.5))
        assert run(thor.vmap(lambda: X, axis_size=size)).shape == (size, 3)

    def test_writes_reach_the_caller_as_in_a_loop(self):
        def clear(column):
            column[0] = 0

        matrix = MATRIX.copy()
        run(thor.vmap(clear, 1), matrix)
        assert_array_equal(matrix, [[0, 0, 0], [3, 4, 5]])


class TestComposition:
    def test_levels_are_not_confused(self):
        assert run(thor.grad(lambda x: x * thor.grad(lambda y: x + y)(x)), 2.0) == 1
        assert run(thor.grad(lambda x: x * thor.grad(lambda y: x * y)(2.0)), 3.0) == 6
        assert run(thor.grad(lambda x: x * thor.jvp(lambda y: x + y, (x,), (1.0,))[1]), 2.0) == 1
        assert run(lambda x: thor.grad(lambda a, b: a * b)(x, x), 3.0) == 3

    def test_every_way_to_a_hessian(self):
        def reverse(f):
            return lambda x: thor.vmap(thor.vjp(f, x)[1])(np.eye(3))[0]

        def forward(f):
            return lambda x: thor.vmap(lambda t: thor.jvp(f, (x,), (t,))[1])(np.eye(3))

        function = thor.jit(lambda x: np.exp(x @ X))
        for gradient in (thor.grad(function), forward(function)):
            for jacobian in (forward, reverse):
                assert_allclose(run(jacobian(gradient), X), np.exp(X @ X) * np.outer(X, X))

    def test_a_gradient_at_a_constant_can_be_read(self):
        assert run(lambda x: x[int(thor.grad(lambda a: a * a)(1.0))], X) == 2

    def test_stop_gradient_holds_at_every_level(self):
        def function(x):
            return x * x * thor.stop_gradient({"x": x})["x"]

        assert run(thor.vmap(thor.grad(thor.grad(function))), X).tolist() == (2 * X).tolist()
        assert run(lambda x: thor.jvp(function, (x,), (1.0,)), 3.0) == (27, 18)
        assert thor.stop_gradient(X) is X

    @pytest.mark.parametrize("transform", [lambda f: f, thor.jit, lambda f: thor.jit(lambda x: f(x))])
    def test_nothing_captured_is_stale(self, transform):
        weights, settings = np.ones(3), {"scale": 1.0}
        inner = functools.partial(lambda x, w: (x * (w * settings["scale"])).sum(), w=weights)
        gradient = transform(thor.vmap(thor.grad(inner)))
        assert_array_equal(gradient(MATRIX)[0], [1, 1, 1])
        weights[1] = 5
        assert_array_equal(gradient(MATRIX)[0], [1, 5, 1])
        settings["scale"] = 3.0
        assert_array_equal(gradient(MATRIX)[0], [3, 15, 3])


@functools.partial(thor.custom_vjp, nondiff_argnums=(0,))
def scaled_sine(factor, x, weight=1.0):
    return np.sin(x) * weight


scaled_sine.defvjp(
    lambda factor, x, weight: (scaled_sine(factor, x, weight), (np.cos(x), weight, scaled_sine(factor, x))),
    lambda factor, saved, t: (factor * t * saved[0] * saved[1], factor * t * saved[2]),
)


@thor.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, t: (np.clip(t, -1, 1),))


class TestCustomVjp:
    def test_the_rule_replaces_the_derivative(self):
        assert scaled_sine(10, 1.0) == np.sin(1.0)
        assert_allclose(run(thor.value_and_grad(lambda x: scaled_sine(10, x=x)), 1.0), (np.sin(1), 10 * np.cos(1)))

    def test_it_survives_vmap(self):
        def total(x, weight):
            return thor.vmap(scaled_sine, (None, 0, None))(10, x, weight).sum()

        by_x, by_weight = run(thor.grad(total, (0, 1)), X, 2.0)
        assert_allclose([*by_x, by_weight], [*20 * np.cos(X), 10 * np.sin(X).sum()])
        assert run(thor.grad(lambda x: thor.vmap(clip_gradient)(x) @ X), X).tolist() == [0.5, -1, 1]

    def test_it_survives_control_flow(self):
        def looped(x):
            return thor.fori_loop(0, 2, lambda _, y: thor.cond(y > 0, lambda: scaled_sine(10, y), lambda: -y), x)

        slopes = run(thor.grad(lambda x: thor.vmap(looped)(x).sum()), X)
        assert_allclose(slopes, np.where(X > 0, 100 * np.cos(X) * np.cos(np.sin(X)), -10 * np.cos(X)))

    def test_it_survives_an_inner_differentiation(self):
        assert_allclose(run(thor.grad(lambda x: thor.grad(lambda w: scaled_sine(10, x, w))(1.0)), 1.0), 100 * np.cos(1))
        assert run(thor.grad(lambda x: thor.grad(lambda y: 5 * y * clip_gradient(x))(1.0)), 1.0) == 1

    def test_forward_mode_transposes_a_linear_rule(self):
        assert_allclose(run(lambda x: thor.jvp(lambda x: scaled_sine(10, x), (x,), (x,))[1], X), 10 * X * np.cos(X))
        with pytest.raises(TypeError, match="not linear"):
            thor.jvp(clip_gradient, (X,), (X,))

    def test_several_results_and_a_closure(self):
        def function(x, y):
            both = thor.custom_vjp(lambda a: (a * y, a))
            both.defvjp(lambda a: ((a * y, a), None), lambda _, t: (100 * y * t[0] + t[1],))
            return both(x)[0]

        assert_array_equal(run(thor.vmap(thor.grad(function, (0, 1))), X, 2 * X), [200 * X, X])

    def test_what_the_rules_capture_is_not_stale(self):
        slopes = np.ones(3)
        function = thor.custom_vjp(lambda x: x.sum())
        function.defvjp(lambda x: (x.sum(), None), lambda _, t: (slopes * 2 * t,))
        gradient = interpreted(thor.grad(lambda x: function(x)))
        assert gradient(X).tolist() == [2, 2, 2]
        slopes[0] = 4
        assert gradient(X).tolist() == [8, 2, 2]
        function.defvjp(lambda x: (x.sum(), x), lambda x, t: (x,))
        assert_array_equal(gradient(X), X)


def with_rules(fwd, bwd):
    function = thor.custom_vjp(np.negative)
    function.defvjp(fwd, bwd)
    return thor.grad(function)(X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: thor.grad(3), TypeError, "needs a function"),
        (lambda: thor.grad(np.sin)(X), TypeError, r"one float scalar, not float64 \(3,\)"),
        (lambda: thor.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: thor.grad(np.argmax)(X), TypeError, "one float scalar, not int64"),
        (lambda: thor.grad(cubes, has_aux=True)(X), TypeError, "must return a pair"),
        (lambda: thor.grad(cubes)(2), TypeError, "floats, not int"),
        (lambda: thor.grad(cubes)(np.arange(3)), TypeError, "floats, not int64"),
        (lambda: thor.grad(cubes, 1)(X), TypeError, "1 positional argument"),
        (lambda: thor.grad(cubes, "x"), TypeError, "argnums"),
        (lambda: thor.grad(lambda x: x * 1j)(1.0), TypeError, "holomorphic"),
        (lambda: thor.grad(lambda x: x if x > 0 else -x)(1.0), TypeError, "np.where"),
        (lambda: thor.grad(lambda x: float(x))(1.0), TypeError, "traced array"),
        (lambda: thor.jvp(np.sin, X, X), TypeError, "tuples or lists"),
        (lambda: thor.jvp(np.sin, (X,), (X[:2],)), ValueError, r"tangent is float64 \(2,\)"),
        (lambda: thor.jvp(lambda d: d["a"], ({"a": X},), ({"b": X},)), ValueError, "keys"),
        (lambda: thor.jvp(np.sin, (X,), ({"a": X},)), ValueError, "dict"),
        (lambda: thor.vmap(np.add)(X, X[:2]), ValueError, "one size"),
        (lambda: thor.vmap(np.add)(X, 1.0), ValueError, "None in in_axes"),
        (lambda: thor.vmap(np.add, (0,))(X, X), ValueError, "tuple of 1 for a tuple of 2"),
        (lambda: thor.vmap(np.sin, None)(X), ValueError, "no argument is mapped"),
        (lambda: thor.vmap(np.sin, 1)(X), np.exceptions.AxisError, "in_axes"),
        (lambda: thor.vmap(np.sin, 0, None)(X), ValueError, "depends on a mapped argument"),
        (lambda: thor.vmap(np.sin, "rows"), TypeError, "in_axes"),
        (lambda: thor.vmap(lambda x, to: to.fill(x), (0, None))(X, X.copy()), TypeError, "vmap"),
        (lambda: thor.grad(thor.custom_vjp(cubes))(X), TypeError, "defvjp"),
        (lambda: with_rules(lambda x: x.sum(), lambda _, t: (X,)), TypeError, "fwd must return"),
        (lambda: with_rules(lambda x: (x.sum(), x), lambda x, t: x), TypeError, "tuple of 1"),
        (lambda: with_rules(lambda x: (x.sum(), x), lambda x, t: (t,)), ValueError, r"for float64 \(3,\)"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


class TestFusion:
    @pytest.mark.parametrize("function", [softmax, thor.nn.softmax, thor.nn.log_softmax, thor.nn.layer_norm])
    def test_the_backward_of_a_row_function_is_one_kernel(self, function):
        rows = thor.spec((512, 1000), "float32")
        assert len(kinds(lambda x, t: thor.vjp(function, x)[1](t), rows, rows)) == 1

    @pytest.mark.parametrize(
        "function",
        [
            lambda x: softmax(np.where(np.tri(2, 3), x, -np.inf))[1, 0],
            lambda x: (np.log(np.exp(x - (top := x.max(0))).sum(0)) + top).sum(),
            lambda x: (np.log(np.exp(z := x.T - x.max(0)[:, None]).sum(1)) - z[np.arange(3), [1, 0, 1]]).sum(),
            lambda x: 0.7 * np.log(np.exp((x - (top := x.max())) / 0.7).sum()) + top,
            lambda x: ((e := np.exp((x - x.max()) / 0.7)) @ X / e.sum()).sum(),
        ],
    )
    def test_a_maximum_that_cancels_is_not_searched_for(self, function):
        assert " equal " in graph_text(thor.grad(lambda x: function(x) + x.max()), MATRIX)
        assert " equal " not in graph_text(thor.grad(function), MATRIX)

    def test_the_backward_of_a_stencil_is_one_map(self):
        def laplacian(u):
            return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]

        specs = thor.spec((300, 300), "float32"), thor.spec((298, 298), "float32")
        assert kinds(lambda u, t: thor.vjp(laplacian, u)[1](t), *specs) == ["map"]

    def test_the_backward_of_filling_a_row_costs_the_row(self):
        def history(row):
            rows = np.zeros((40, len(row)))
            rows[0] = row
            for step in range(39):
                rows[step + 1, 1:-1] = rows[step, 2:] * rows[step, :-2]
            return (rows * rows).sum()

        kernels = thor.grad(history).plan(thor.spec((1000,), "float64")).kernels
        assert sum(kernel.bytes_moved for kernel in kernels) < 30 * (40 * 1000 * 8)

    def test_what_has_no_gradient_costs_nothing(self):
        assert "multiply" not in graph_text(thor.grad(lambda x, y: (x + np.floor(x * y)).sum(), (0, 1)), X, X)


def test_compiled_gradients_match_the_interpreter(device, rng):
    def loss(parameters, images, tokens, labels):
        features = thor.nn.max_pool(thor.nn.relu(thor.nn.conv(images, parameters["taps"], padding=1)), 2)
        hidden = features.reshape(len(images), -1) + thor.nn.embedding(tokens, parameters["table"])
        return thor.nn.cross_entropy(thor.nn.layer_norm(hidden) @ parameters["table"].T, labels)

    parameters = {"taps": rng.standard_normal((2, 1, 3, 3), "f"), "table": rng.standard_normal((5, 8), "f")}
    batch = rng.standard_normal((6, 1, 4, 4), "f"), rng.integers(0, 5, 6), rng.integers(0, 5, 6)
    compiled = thor.grad(thor.jit(loss, device=device))(parameters, *batch)
    for name, expected in run(thor.grad(loss), parameters, *batch).items():
        assert_allclose(compiled[name], expected, rtol=1e-4, atol=1e-5, strict=True)
