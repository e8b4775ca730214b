"""The table from ATen operations to Thor's nodes. Each module here enters one family."""

from thor._torch.aten import (  # noqa: F401
    activations,
    attention,
    convolution,
    copies,
    creation,
    foreach,
    indexing,
    normalization,
    pointwise,
    pooling,
    products,
    random,
    reductions,
    scattering,
    views,
)
from thor._torch.aten.table import TABLE

__all__ = ["TABLE"]
