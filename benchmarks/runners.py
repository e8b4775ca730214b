"""The contestants. Each imports its library only in the process that it runs in."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

Function = Callable[..., Any]


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Runner:
    version: str
    xp: Any
    compile: Callable[[Function], Function] = _unchanged
    adopt: Callable[[Any], Any] = _unchanged  # From NumPy to the library's own array, which is not timed.
    wait: Callable[[Any], Any] = _unchanged
    rewritten: Mapping[str, Function] | None = None  # By name, for a library that cannot run array code.

    def expresses(self, workload: Function) -> bool:
        return self.rewritten is None or workload.__name__ in self.rewritten

    def prepare(self, workload: Function) -> Function:
        if self.rewritten is not None:
            return self.rewritten[workload.__name__]
        xp = self.xp
        return self.compile(lambda *arrays: workload(xp, *arrays))


def _namespace(module: Any, **changes: Any) -> SimpleNamespace:
    return SimpleNamespace(**{**vars(module), **changes})


def _thor(device: str = "cpu") -> Runner:
    import thor

    adopt = _unchanged if device == "cpu" else functools.partial(thor.asarray, device=device)
    xp = _namespace(
        thor,
        conv=thor.nn.conv,
        depthwise_conv=lambda x, weight: thor.nn.conv(x, weight, padding=1, groups=x.shape[1]),
        grad=thor.grad,
        max_pool=thor.nn.max_pool,
    )
    return Runner(thor.__version__, xp, compile=thor.jit, adopt=adopt)


def _numpy_conv(x: Any, weight: Any, bias: None, stride: int, padding: int) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("nchwij,fcij->nfhw", windows, weight, optimize=True)


def _numpy_depthwise_conv(x: Any, weight: Any) -> Any:
    padded, (height, width) = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), x.shape[2:]
    return sum(padded[..., i : i + height, j : j + width] * weight[:, :, i, j, None] for i, j in np.ndindex(3, 3))


def _numpy_max_pool(x: Any, size: int, stride: int) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]
    return functools.reduce(np.maximum, (windows[..., i, j] for i, j in np.ndindex(size, size)))


def _numpy() -> Runner:
    from scipy.special import erf

    xp = _namespace(np, conv=_numpy_conv, depthwise_conv=_numpy_depthwise_conv, erf=erf, max_pool=_numpy_max_pool)
    return Runner(np.__version__, xp)


def _in_float64(runner: Runner) -> Runner:
    xp = _namespace(runner.xp, float16=np.float64, float32=np.float64)
    return replace(runner, xp=xp, adopt=lambda x: x.astype(np.float64) if x.dtype.kind == "f" else x)


def float64_numpy() -> Runner:
    """The reference: NumPy, with every float widened."""
    return _in_float64(_numpy())


def float64_jax() -> Runner:
    """The reference for gradients."""
    return _in_float64(_jax())


def _torch(device: str = "cpu") -> Runner:
    import torch

    def causal_attention(*arrays: Any) -> Any:
        batched = (array[None] for array in arrays)  # The flash kernel takes only four dimensions.
        return torch.nn.functional.scaled_dot_product_attention(*batched, is_causal=True)[0]

    torch.set_grad_enabled(False)
    if device != "cpu":
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32, for everyone.
        torch.backends.cudnn.benchmark = True
    xp = _namespace(
        torch,
        arange=lambda count: torch.arange(count, device=device),
        astype=lambda x, dtype: x.to(dtype),
        causal_attention=causal_attention,
        conv=torch.nn.functional.conv2d,
        cumulative_sum=lambda x, axis: torch.cumsum(x, axis),
        depthwise_conv=lambda x, weight: torch.nn.functional.conv2d(x, weight, padding=1, groups=x.shape[1]),
        max=lambda x, axis, keepdims=False: torch.amax(x, axis, keepdims),
        max_pool=torch.nn.functional.max_pool2d,
        min=lambda x, axis: torch.amin(x, axis),
        permute_dims=torch.permute,
        take_along_axis=lambda x, indices, axis: torch.gather(x, axis, indices),
    )
    return Runner(str(torch.__version__), xp, adopt=functools.partial(torch.tensor, device=device))


def _torch_compile(device: str = "cpu") -> Runner:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # No pool of compilers starts up while something is timed.
    import torch

    def compile_whole(function: Function) -> Any:
        torch.compiler.reset()  # The workloads share one wrapper, which would soon hit the limit on recompilations.
        return torch.compile(function, fullgraph=True, dynamic=False)

    eager = _torch(device)
    return Runner(eager.version, eager.xp, compile=compile_whole, adopt=eager.adopt)


def _jax(device: str = "cpu") -> Runner:
    import jax
    import jax.numpy
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)  # Python scalars stay weak, so float32 workloads stay float32.
    jax.config.update("jax_platforms", device)
    jax.devices()

    def wait(results: Any) -> None:
        for result in results if isinstance(results, tuple) else (results,):
            result.block_until_ready()

    def conv(x: Any, weight: Any, bias: None, stride: int, padding: int) -> Any:
        return jax.lax.conv_general_dilated(x, weight, (stride, stride), [(padding, padding)] * 2)

    def depthwise_conv(x: Any, weight: Any) -> Any:
        return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", feature_group_count=x.shape[1])

    def max_pool(x: Any, size: int, stride: int) -> Any:
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, size, size), (1, 1, stride, stride), "VALID")

    xp = _namespace(
        jax.numpy, conv=conv, depthwise_conv=depthwise_conv, erf=jax.scipy.special.erf, grad=jax.grad, max_pool=max_pool
    )
    return Runner(jax.__version__, xp, compile=jax.jit, adopt=jax.numpy.array, wait=wait)


def _numba() -> Runner:
    import numba

    from benchmarks.peers import field_loops, loops  # noqa: F401 (it adds to the loops)

    return Runner(numba.__version__, None, rewritten=loops.LOOPS)


def _numexpr() -> Runner:
    import numexpr

    from benchmarks.peers.formulas import FORMULAS

    numexpr.set_num_threads(min(len(os.sched_getaffinity(0)), numexpr.MAX_THREADS))
    return Runner(numexpr.__version__, None, rewritten=FORMULAS)


# Thor, PyTorch and JAX take a device.
RUNNERS: dict[str, Callable[..., Runner]] = {
    "thor": _thor,
    "numpy": _numpy,
    "torch": _torch,
    "torch.compile": _torch_compile,
    "jax.jit": _jax,
    "numba": _numba,
    "numexpr": _numexpr,
}
