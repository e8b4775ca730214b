"""The operations. Importing a module enters its functions in the table that tensors dispatch through."""

from thor._ops import (  # noqa: F401
    assignment,
    conversion,
    creation,
    elementwise,
    indexing,
    inspection,
    joining,
    protocols,
    reductions,
    views,
)
