"""The benchmarks count a workload's operations from JAX's trace of its source."""

import jax
import numpy as np
import pytest

from benchmarks.limits import ELEMENTARY_OPERATIONS, count_operations


@pytest.mark.parametrize(
    ("function", "operations"),
    [
        (lambda x: x.T[1:].reshape(-1), 0),
        (lambda x: x * x + 1, 2 * 15),
        (lambda x: x @ x.T, 2 * 3 * 5 * 3),
        (lambda x: jax.numpy.exp(x).sum(axis=1), 15 * ELEMENTARY_OPERATIONS + 15),
        (lambda x: jax.jit(lambda y: y * y)(x), 15),
        (lambda x: [x * x, x + x][1], 15),
    ],
)
def test_the_arithmetic_that_the_results_need_is_counted(function, operations):
    assert count_operations(jax.make_jaxpr(function)(np.ones((3, 5), np.float32)).jaxpr) == operations
