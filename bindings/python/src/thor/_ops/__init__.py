"""The operations. Importing a module enters its functions in the table that tensors dispatch through."""

from thor._ops import (  # noqa: F401
    assignment,
    conversion,
    creation,
    einsum,
    elementwise,
    indexing,
    inspection,
    joining,
    parts,
    placement,
    products,
    protocols,
    reductions,
    sorting,
    views,
)
