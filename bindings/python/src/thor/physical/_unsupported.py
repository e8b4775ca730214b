"""The names of thor-cuda 0.0.38 that Thor lacks. docs/physical.md lists them too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

Class = TypeVar("Class", bound=type)

MODULE_NAMES = (
    *("PhysicalRaggedTensor", "DynamicExpression", "DynamicExpressionBuild", "DynamicExpressionVariant"),
    *("PreparedDynamicExpression", "CudaKernelExpression", "CudaKernelExpressionBuilder", "CudaKernelDimExpr"),
    *("CudaKernelLaunchConfig", "CudaKernelLaunchContext", "cuda_kernel_signing_public_keys_from_json"),
    *("cuda_kernel_out_of_band_keys_from_json", "cuda_kernel_source_info_from_json"),
)
_ADVICE = "Not implemented. docs/physical.md says what to use instead."


def refuse(name: str) -> NoReturn:
    raise NotImplementedError(f"thor.physical does not implement {name}. docs/physical.md says what to use instead.")


class _Refusing(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(cls.__name__)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"{cls.__name__}.{name}")


def placeholder(name: str) -> type:
    """It can be imported and can annotate, so that a program runs until it really uses the name."""
    return _Refusing(name, (), {"__doc__": _ADVICE, "__module__": "thor.physical"})


def lacks(*names: str) -> Callable[[Class], Class]:
    def add_placeholders(kind: Class) -> Class:
        for name in names:
            setattr(kind, name, placeholder(f"{kind.__name__}.{name}"))
        return kind

    return add_placeholders
