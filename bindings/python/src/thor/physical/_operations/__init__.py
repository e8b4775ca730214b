"""What each operation of an expression means in the graph. Importing a module enters its operations in the table."""

from thor.physical._operations import attention, elementwise, products, reductions, rotary, scans, shapes  # noqa: F401
