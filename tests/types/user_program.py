"""What a user's type checker sees. `mypy` checks this file, and nothing runs it.

Each `type: ignore` marks a mistake that must be reported: in strict mode, one that silences nothing is an error.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import assert_type

import thor
from thor import Tensor, nn

Floats = NDArray[np.float32]


@thor.jit
def doubled(x: Floats) -> Floats:
    return x + x


@thor.jit(fast_math=True)
def loss(x: Tensor, scale: float) -> Tensor:
    return thor.exp(x * scale).sum()


class Model:
    @thor.jit
    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        return x, -x


def jitted_functions_keep_their_types(a: Floats, x: Tensor) -> None:
    assert_type(doubled(a), Floats)
    assert_type(loss(x, scale=2.0), Tensor)
    assert_type(Model().forward(a), tuple[Floats, Floats])
    assert_type(doubled(x), Any)  # It takes any kind of array.
    assert_type(doubled.plan(thor.spec((8, 4), "float32"), target="sm_90").kernels[0].bytes_moved, int)


def operations_give_tensors(a: Floats, x: Tensor) -> None:
    assert_type(thor.asarray(a), Tensor)
    assert_type(thor.exp(a), Tensor)
    assert_type(thor.less(x, 1), Tensor)
    assert_type(-(2 * x + 1) @ x.T, Tensor)
    assert_type(x[1:].mean(axis=0) > 0, Tensor)
    assert_type(x.shape, tuple[int, ...])
    assert_type(thor.devices()[0].name, str)


def names_that_load_late_have_types(x: Tensor) -> None:
    assert_type(thor.grad(loss).plan(x, 2.0).peak_bytes, int)
    assert_type(thor.vmap(doubled).plan(x).peak_bytes, int)
    assert_type(thor.load("program.thor").plan(x).peak_bytes, int)
    assert_type(thor.top_k(x, 3).indices, Tensor)
    assert_type(thor.nn.softmax(x), Tensor)
    assert_type(nn.tanh(x), Tensor)
    assert_type(thor.random.normal(thor.random.key(0), (3,)), Tensor)
    assert_type(thor.linalg.solve(x, x), Tensor)
    assert_type(thor.fft.rfft(x), Tensor)
    assert_type(thor.physical.Stream(0).get_gpu_num(), int)
    assert_type(thor.bfloat16.itemsize, int)


def mistakes_are_reported(x: Tensor) -> None:
    thor.exq(x)  # type: ignore[attr-defined]
    thor.grad(loss, argnums="x")  # type: ignore[arg-type]
    thor.nn.softmax(x, dim=1)  # type: ignore[call-arg]
    thor.jit(loss, fastmath=True)  # type: ignore[call-overload]
