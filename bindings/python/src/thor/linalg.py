"""The array API standard's linear algebra extension.

Norms, traces and products fuse like any other expression. Decompositions and solvers are steps that NumPy runs on the
host, which `plan` shows.
"""

from numpy.linalg import LinAlgError

from thor._ops.decompositions import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from thor._ops.matrices import cross, diagonal, matrix_power, trace
from thor._ops.norms import matrix_norm, matrix_rank, vector_norm
from thor._ops.products import matmul, outer, tensordot, vecdot
from thor._ops.views import matrix_transpose

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
