"""One module for each family of operations. Importing it registers their rules."""

from thor._transforms.rules import (
    attention,
    branches,
    elementwise,
    holomorphic,
    host,
    indexing,
    loops,
    marks,
    products,
    reductions,
    views,
)

__all__ = [
    "attention",
    "branches",
    "elementwise",
    "holomorphic",
    "host",
    "indexing",
    "loops",
    "marks",
    "products",
    "reductions",
    "views",
]
