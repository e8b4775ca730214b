"""The explicit interface of thor-cuda 0.0.x: build expressions, compile them, stamp them for tensors, and run them.

See docs/physical.md. New programs are shorter with `thor.jit`.
"""

import typing as _typing

from thor.physical import _unsupported, numpy_dtypes
from thor.physical._devices import DeviceType, MachineEvaluator, Placement, ScopedGpu
from thor.physical._equation import Equation, FusedEquation, TensorScalarBinding
from thor.physical._expression import Expression
from thor.physical._operations.attention import AttentionMaskKind, AttentionTensorLayout
from thor.physical._operations.rotary import RotaryScalingKind
from thor.physical._operations.scans import ScanOp
from thor.physical._operations.shapes import COPY_DIM, INFER_DIM
from thor.physical._outputs import ExpressionDefinition, Outputs
from thor.physical._streams import Event, Stream
from thor.physical._tensor import PhysicalTensor
from thor.physical._transformer_functions import cudnn_frontend_attention_available

# These are left out of `__all__`, so that `import *` hides no built-in function.
sum, min, max, product, arg_min, arg_max = ScanOp

__all__ = [
    "COPY_DIM",
    "INFER_DIM",
    "AttentionMaskKind",
    "AttentionTensorLayout",
    "DeviceType",
    "Equation",
    "Event",
    "Expression",
    "ExpressionDefinition",
    "FusedEquation",
    "MachineEvaluator",
    "Outputs",
    "PhysicalTensor",
    "Placement",
    "RotaryScalingKind",
    "ScanOp",
    "ScopedGpu",
    "Stream",
    "TensorScalarBinding",
    "cudnn_frontend_attention_available",
    "numpy_dtypes",
]


def __getattr__(name: str) -> _typing.Any:
    if name in _unsupported.MODULE_NAMES:
        return _unsupported.placeholder(name)
    raise AttributeError(f"module 'thor.physical' has no attribute {name!r}")
