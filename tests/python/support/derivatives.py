"""Checks of the transformations on one function, in the reference interpreter."""

import numpy as np

import thor
from thor._testing import interpreted

STEP = 1e-5


def random_like(x, rng):
    noise = rng.standard_normal(np.shape(x))
    return np.asarray(noise + 1j * rng.standard_normal(np.shape(x)) if np.iscomplexobj(x) else noise)


def pairing(cotangents, tangents):
    return sum(np.sum(a * b).real for a, b in zip(cotangents, tangents, strict=True))


def assert_derivatives(function, args, rng, order=2):
    """Forward mode must match finite differences, and reverse mode its transpose. So must their own derivatives.

    `function` takes float64 or complex128 arrays, and returns one or a tuple.
    """

    def plain(*values):
        results = function(*values)
        return tuple(results) if isinstance(results, (tuple, list)) else (results,)

    def forward(*values):
        return thor.jvp(plain, values[: len(args)], values[len(args) :])[1]

    def reverse(*values):
        return thor.vjp(plain, *values[: len(args)])[1](values[len(args) :])

    tangents = [random_like(x, rng) for x in args]
    evaluate = interpreted(plain)
    after, before = (
        evaluate(*[np.asarray(x + step * t) for x, t in zip(args, tangents, strict=True)]) for step in (STEP, -STEP)
    )
    cotangents = [random_like(y, rng) for y in after]
    pushed, pulled = interpreted(lambda x, t, c: (forward(*x, *t), reverse(*x, *c)))(args, tangents, cotangents)

    for ours, high, low in zip(pushed, after, before, strict=True):
        expected = np.asarray((high - low) / (2 * STEP))
        scale = 1 + np.abs(expected).max(initial=0)
        np.testing.assert_allclose(np.asarray(ours), expected, rtol=0, atol=2e-6 * scale, equal_nan=False, strict=True)
    assert [np.shape(x) for x in pulled] == [np.shape(x) for x in args]
    np.testing.assert_allclose(
        pairing(pulled, tangents), pairing(cotangents, pushed), rtol=1e-9, atol=1e-9, equal_nan=False
    )
    if order > 1:
        count = len(args)

        def both(*values):
            return *forward(*values[: 2 * count]), *reverse(*values[:count], *values[2 * count :])

        assert_derivatives(both, [*args, *tangents, *cotangents], rng, order - 1)


def assert_batches(function, batches):
    """`vmap` must match a loop, over all the arguments and over the first and the last alone. It maps the last axis."""
    count, size = len(batches), len(batches[0])
    evaluate = interpreted(function)
    for mapped in {range(count), range(1), range(count - 1, count)}:
        rows = [[np.asarray(batch[row * (k in mapped)]) for k, batch in enumerate(batches)] for row in range(size)]
        expected = np.stack([evaluate(*row) for row in rows])
        args = [np.stack(batch, axis=-1) if k in mapped else rows[0][k] for k, batch in enumerate(batches)]
        in_axes = [-1 if k in mapped else None for k in range(count)]
        ours = interpreted(thor.vmap(function, in_axes))(*args)
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-12, strict=True)
