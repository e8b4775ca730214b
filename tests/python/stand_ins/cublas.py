"""The stand-in for cuBLASLt."""

import ctypes

import ml_dtypes
import numpy as np

from stand_ins import constants as nv
from stand_ins.library import FAILURE, DeviceArray, StandIn, as_int, current_context, read, spoil, write

_DTYPES = {
    nv.CUDA_R_16F: np.float16,
    nv.CUDA_R_16BF: ml_dtypes.bfloat16,
    nv.CUDA_R_32F: np.float32,
    nv.CUDA_R_64F: np.float64,
}
_ALIGNMENTS = [getattr(nv, f"CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_{name}_BYTES") for name in "ABCD"]
_TRANSPOSES = [nv.CUBLASLT_MATMUL_DESC_TRANSA, nv.CUBLASLT_MATMUL_DESC_TRANSB]


class CublasLt(StandIn):
    PREFIX, FILE, BAD_PARAMETER = "cublasLt", "nvidia/cublas/lib/libcublasLt.so.12", 7
    version, cuda_version, has_algorithms = 120900, 12090, True

    def cublasLtGetVersion(self):
        return self.version

    def cublasLtGetCudartVersion(self):
        return self.cuda_version

    def cublasLtGetStatusString(self):
        return ctypes.addressof(FAILURE)

    def cublasLtCreate(self, place):
        self._create(place, "handle", context=current_context())

    def _set(self, descriptor, dtypes, attribute, address, size):
        dtype = np.dtype(dtypes[as_int(attribute)])
        assert size == dtype.itemsize
        (descriptor.attributes[as_int(attribute)],) = read(address, dtype)

    def cublasLtMatmulDescCreate(self, place, compute, scale):
        self._create(place, "operation", compute=as_int(compute), scale=_DTYPES[as_int(scale)])

    def cublasLtMatmulDescSetAttribute(self, key, attribute, address, size):
        self._set(self._find(key, "operation"), dict.fromkeys(_TRANSPOSES, np.int32), attribute, address, size)

    def cublasLtMatmulDescDestroy(self, key):
        self._destroy(key, "operation")

    def cublasLtMatrixLayoutCreate(self, place, dtype, rows, columns, leading):
        assert 0 < rows <= leading
        self._create(place, "layout", dtype=_DTYPES[as_int(dtype)], shape=(rows, columns), leading=leading)

    def cublasLtMatrixLayoutSetAttribute(self, key, attribute, address, size):
        dtypes = {
            nv.CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: np.int32,
            nv.CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: np.int64,
        }
        self._set(self._find(key, "layout"), dtypes, attribute, address, size)

    def cublasLtMatrixLayoutDestroy(self, key):
        self._destroy(key, "layout")

    def cublasLtMatmulPreferenceCreate(self, place):
        self._create(place, "preference")

    def cublasLtMatmulPreferenceSetAttribute(self, key, attribute, address, size):
        dtypes = dict.fromkeys([nv.CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, *_ALIGNMENTS], np.uint32)
        dtypes[nv.CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES] = np.uint64
        self._set(self._find(key, "preference"), dtypes, attribute, address, size)

    def cublasLtMatmulPreferenceDestroy(self, key):
        self._destroy(key, "preference")

    def cublasLtMatmulAlgoGetHeuristic(self, handle, operation, a, b, c, d, preference, wanted, results, count):
        """The algorithm's words record what it was chosen for."""
        self._check_handle(handle)
        wishes = self._find(preference, "preference").attributes
        assert wishes[nv.CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] == nv.CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
        assert as_int(wanted) >= 1
        workspace = wishes.get(nv.CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0)
        algorithm = [hash((operation, a, b, c, d)), workspace, *(wishes.get(key, 256) for key in _ALIGNMENTS), 0, 0]
        write(results, np.int64, [*algorithm, workspace, 0, 0, 0])
        write(count, np.int32, self.has_algorithms)

    def cublasLtMatmul(self, handle, key, alpha, a, la, b, lb, beta, c, lc, d, ld, algorithm, workspace, size, stream):
        self._check_handle(handle)
        operation, layouts = self._find(key, "operation"), [self._find(each, "layout") for each in (la, lb, lc, ld)]
        chosen_for, needed, *alignments = read(algorithm, np.int64, 6)
        assert chosen_for == hash((key, la, lb, lc, ld))
        assert (read(alpha, operation.scale), read(beta, operation.scale), c, lc) == ([1], [0], d, ld)
        (dtype,) = {layout.dtype for layout in layouts}
        (batch,) = {layout.attributes.get(nv.CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1) for layout in layouts}
        assert operation.scale is (np.float64 if dtype is np.float64 else np.float32)
        assert size >= needed
        spoil(workspace, needed, stream)

        arrays = []
        for address, layout, alignment in zip((a, b, c, d), layouts, alignments, strict=True):
            step = layout.attributes.get(nv.CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0)
            assert address % alignment == step * np.dtype(dtype).itemsize % alignment == 0
            arrays.append(DeviceArray(address, dtype, (batch, *layout.shape), (step, 1, layout.leading), stream))
        left, right = (
            {nv.CUBLAS_OP_N: array.view, nv.CUBLAS_OP_T: array.view.mT}[operation.attributes.get(flag, nv.CUBLAS_OP_N)]
            for array, flag in zip(arrays, _TRANSPOSES, strict=False)
        )
        product = left.astype(np.float64) @ right.astype(np.float64)
        assert product.shape == arrays[3].view.shape
        arrays[3].store(product)
        self.runs.append(operation.compute)
