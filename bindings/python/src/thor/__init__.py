"""Thor: NumPy code in, fused CPU and CUDA kernels out.

`thor.jit` compiles a function. The module itself is an array API namespace, whose functions trace inside `jit` and
are lazy outside it.
"""

# The native module may start to load LLVM on another thread, and no extension module can be loaded meanwhile.
import array as _array_module  # noqa: F401
import bisect as _bisect  # noqa: F401
import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

import numpy as _np

from thor import _dtypes, _standard, _thor
from thor._array.tensor import Tensor
from thor._info import build_info, devices, stats
from thor._jit import jit
from thor._ops.conversion import asarray, astype, eval, from_dlpack
from thor._ops.creation import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from thor._ops.einsum import einsum
from thor._ops.elementwise import (
    abs,
    acos,
    acosh,
    add,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    clip,
    conj,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    floor_divide,
    greater,
    greater_equal,
    hypot,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    reciprocal,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from thor._ops.indexing import take, take_along_axis
from thor._ops.inspection import broadcast_shapes, can_cast, finfo, iinfo, isdtype, result_type
from thor._ops.joining import concat, diff, repeat, roll, stack, tile
from thor._ops.masks import nonzero
from thor._ops.parts import imag, real
from thor._ops.products import matmul, tensordot, vecdot
from thor._ops.reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumulative_prod,
    cumulative_sum,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from thor._ops.sorting import argsort, sort
from thor._ops.views import (
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    permute_dims,
    reshape,
    squeeze,
    unstack,
)
from thor._spec import spec
from thor._streams import Event, Stream

__version__: str = _thor.version
__array_api_version__ = _standard.VERSIONS[-1]
__array_namespace_info__ = _standard.NamespaceInfo

newaxis = None
bool = _np.dtype("bool")
int8 = _np.dtype("int8")
int16 = _np.dtype("int16")
int32 = _np.dtype("int32")
int64 = _np.dtype("int64")
uint8 = _np.dtype("uint8")
uint16 = _np.dtype("uint16")
uint32 = _np.dtype("uint32")
uint64 = _np.dtype("uint64")
float16 = _np.dtype("float16")
float32 = _np.dtype("float32")
float64 = _np.dtype("float64")
complex64 = _np.dtype("complex64")
complex128 = _np.dtype("complex128")

#: The public names that are imported on first use, with the module that defines each.
_LATE_NAMES = {
    "DataType": "physical._data_types",
    "pad": "_ops.padding",
    "profile": "_inspect.profile",
    **dict.fromkeys(("scatter_add", "segment_sum"), "_ops.scattering"),
    **dict.fromkeys(("isin", "searchsorted", "top_k"), "_ops.searching"),
    **dict.fromkeys(("unique_all", "unique_counts", "unique_inverse", "unique_values"), "_ops.sets"),
    **dict.fromkeys(("grad", "jvp", "value_and_grad", "vjp"), "_transforms.derivatives"),
    **dict.fromkeys(("custom_vjp", "stop_gradient"), "_transforms.custom"),
    "torch_fallbacks": "_torch.report",
    "vmap": "_transforms.vmap",
    **dict.fromkeys(("cond", "fori_loop", "scan", "while_loop"), "_control.functions"),
    **dict.fromkeys(("export", "load"), "_export"),
}
#: The public modules that are imported on first use.
_LATE_MODULES = ("fft", "linalg", "nn", "random", "physical")

if _typing.TYPE_CHECKING:
    from thor import fft, linalg, nn
    from thor import physical as physical
    from thor import random as random
    from thor._control.functions import cond, fori_loop, scan, while_loop
    from thor._export import export, load
    from thor._inspect.profile import profile
    from thor._ops.padding import pad
    from thor._ops.scattering import scatter_add, segment_sum
    from thor._ops.searching import isin, searchsorted, top_k
    from thor._ops.sets import unique_all, unique_counts, unique_inverse, unique_values
    from thor._torch.report import torch_fallbacks
    from thor._transforms.custom import custom_vjp, stop_gradient
    from thor._transforms.derivatives import grad, jvp, value_and_grad, vjp
    from thor._transforms.vmap import vmap
    from thor.physical._data_types import DataType

    __git_version__: str
    bfloat16: _dtypes.DType
    float8_e4m3fn: _dtypes.DType
    float8_e5m2: _dtypes.DType


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE_NAMES, *_LATE_MODULES})


def _find_late(name: str) -> _typing.Any:
    if name in _LATE_NAMES:
        return globals().setdefault(name, getattr(_importlib.import_module(f"thor.{_LATE_NAMES[name]}"), name))
    if name in _LATE_MODULES:
        return _importlib.import_module(f"thor.{name}")
    if name == "__git_version__":
        return _importlib.import_module("thor._build").commit or "unknown"
    if name in _dtypes.EXTENDED:  # Importing ml_dtypes would double the cost of importing Thor.
        return _dtypes.extended(name)
    if not name.startswith("_") and callable(getattr(_np, name, None)):
        raise AttributeError(f"Thor has no function named {name!r}. Its functions are listed in thor.__all__.")
    raise AttributeError(f"module 'thor' has no attribute {name!r}")


if not _typing.TYPE_CHECKING:  # A type checker would take it to define every name, misspelt ones too.
    __getattr__ = _find_late


# fmt: off
__all__ = [
    "DataType",
    "Event",
    "Stream",
    "Tensor",
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "build_info",
    "can_cast",
    "ceil",
    "clip",
    "complex64",
    "complex128",
    "concat",
    "cond",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "custom_vjp",
    "devices",
    "diff",
    "divide",
    "e",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "erf",
    "eval",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "export",
    "eye",
    "fft",
    "finfo",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "fori_loop",
    "from_dlpack",
    "full",
    "full_like",
    "grad",
    "greater",
    "greater_equal",
    "hypot",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "jit",
    "jvp",
    "less",
    "less_equal",
    "linalg",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "meshgrid",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "nan",
    "negative",
    "newaxis",
    "nextafter",
    "nn",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "pad",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "prod",
    "profile",
    "real",
    "reciprocal",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "roll",
    "round",
    "rsqrt",
    "scan",
    "scatter_add",
    "searchsorted",
    "segment_sum",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "spec",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "stats",
    "std",
    "stop_gradient",
    "subtract",
    "sum",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "top_k",
    "torch_fallbacks",
    "tril",
    "triu",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "value_and_grad",
    "var",
    "vecdot",
    "vjp",
    "vmap",
    "where",
    "while_loop",
    "zeros",
    "zeros_like",
]
# fmt: on
