"""The stand-in for cuDNN's graph interface."""

import ctypes
import types

import ml_dtypes
import numpy as np

from stand_ins import constants as nv
from stand_ins.library import FAILURE, DeviceArray, StandIn, as_int, current_context, read, spoil, write

_DTYPES = {
    nv.CUDNN_DATA_HALF: np.float16,
    nv.CUDNN_DATA_BFLOAT16: ml_dtypes.bfloat16,
    nv.CUDNN_DATA_FLOAT: np.float32,
    nv.CUDNN_DATA_DOUBLE: np.float64,
}
_SIZES = {nv.CUDNN_TYPE_INT64: np.int64}
_LINK = {nv.CUDNN_TYPE_BACKEND_DESCRIPTOR: np.int64}
_DATA_TYPE = {nv.CUDNN_TYPE_DATA_TYPE: np.int32}
_HANDLE = {nv.CUDNN_TYPE_HANDLE: np.int64}
_POINTERS = {nv.CUDNN_TYPE_VOID_PTR: np.int64}
_SCALE = {nv.CUDNN_TYPE_FLOAT: np.float32, nv.CUDNN_TYPE_DOUBLE: np.float64}
#: For each descriptor, the types of the attributes that it must be given.
_SCHEMAS = {
    "TENSOR": {
        "DATA_TYPE": _DATA_TYPE,
        **dict.fromkeys(["DIMENSIONS", "STRIDES", "UNIQUE_ID", "BYTE_ALIGNMENT"], _SIZES),
    },
    "CONVOLUTION": {
        "COMP_TYPE": _DATA_TYPE,
        "CONV_MODE": {nv.CUDNN_TYPE_CONVOLUTION_MODE: np.int32},
        **dict.fromkeys(["SPATIAL_DIMS", "PRE_PADDINGS", "POST_PADDINGS", "DILATIONS", "FILTER_STRIDES"], _SIZES),
    },
    "OPERATION_CONVOLUTION_FORWARD": {
        "ALPHA": _SCALE,
        "BETA": _SCALE,
        **dict.fromkeys(["X", "W", "Y", "CONV_DESC"], _LINK),
    },
    "OPERATIONGRAPH": {"OPS": _LINK, "HANDLE": _HANDLE},
    "ENGINEHEUR": {"OPERATION_GRAPH": _LINK, "MODE": {nv.CUDNN_TYPE_HEUR_MODE: np.int32}},
    "ENGINECFG": {},
    "ENGINE": {},
    "EXECUTION_PLAN": {"HANDLE": _HANDLE, "ENGINE_CONFIG": _LINK},
    "VARIANT_PACK": {"UNIQUE_IDS": _SIZES, "DATA_POINTERS": _POINTERS, "WORKSPACE": _POINTERS},
}


def engine(name, *notes, workspace=0, builds=True):
    notes = [getattr(nv, f"CUDNN_NUMERICAL_NOTE_{note}") for note in notes]
    return types.SimpleNamespace(name=name, notes=notes, workspace=workspace, builds=builds)


class Cudnn(StandIn):
    PREFIX, FILE, BAD_PARAMETER = "cudnn", "nvidia/cudnn/lib/libcudnn.so.9", 2000
    version, cuda_version = 91002, 12090
    #: The best come first, and each of those has a catch.
    engines = (
        engine("atomics", "NONDETERMINISTIC"),
        engine("narrow inputs", "TENSOR_CORE", "DOWN_CONVERT_INPUTS"),
        engine("narrow sums", "REDUCED_PRECISION_REDUCTION"),
        engine("greedy", workspace=2**40),
        engine("unbuildable", builds=False),
        engine("tensor cores", "TENSOR_CORE", workspace=1 << 20),
        engine("winograd", "WINOGRAD"),
        engine("fft", "FFT"),
    )
    fallbacks = (engine("plain", workspace=4096),)

    def cudnnGetVersion(self):
        return self.version

    def cudnnGetCudartVersion(self):
        return self.cuda_version

    def cudnnGetErrorString(self):
        return ctypes.addressof(FAILURE)

    def cudnnCreate(self, place):
        self._create(place, "handle", context=current_context(), stream=0)

    def cudnnSetStream(self, handle, stream):
        self._find(handle, "handle").stream = stream

    def cudnnBackendCreateDescriptor(self, kind, place):
        (name,) = (name for name in _SCHEMAS if getattr(nv, f"CUDNN_BACKEND_{name}_DESCRIPTOR") == as_int(kind))
        self._create(place, name, finished=False)

    def cudnnBackendDestroyDescriptor(self, key):
        del self.live[key]

    def cudnnBackendSetAttribute(self, key, attribute, element, count, address):
        descriptor = self.live[key]
        assert not descriptor.finished
        schema = _SCHEMAS[descriptor.kind]
        (name,) = (name for name in schema if getattr(nv, f"CUDNN_ATTR_{descriptor.kind}_{name}") == as_int(attribute))
        dtype = schema[name][as_int(element)]
        descriptor.attributes[name] = np.array(read(address, dtype, count), dtype)

    def _finished(self, keys, kind):
        (key,) = keys
        assert self._find(key, kind).finished
        return types.SimpleNamespace(**self.live[key].attributes)

    def _operation(self, graph):
        operation = self._finished(self._finished(graph, "OPERATIONGRAPH").OPS, "OPERATION_CONVOLUTION_FORWARD")
        tensors = [self._finished(keys, "TENSOR") for keys in (operation.X, operation.W, operation.Y)]
        return operation, self._finished(operation.CONV_DESC, "CONVOLUTION"), tensors

    def _configuration(self, plan):
        return self._finished(self._finished([plan], "EXECUTION_PLAN").ENGINE_CONFIG, "ENGINECFG")

    def _check_graph(self, graph):
        self._check_handle(*self._finished(graph, "OPERATIONGRAPH").HANDLE)
        operation, window, tensors = self._operation(graph)
        (dtype,) = {_DTYPES[tensor.DATA_TYPE.item()] for tensor in tensors}
        wide = np.float64 if dtype is np.float64 else np.float32
        assert _DTYPES[window.COMP_TYPE.item()] == operation.ALPHA.dtype == operation.BETA.dtype == wide
        assert (operation.ALPHA, operation.BETA, window.CONV_MODE) == (1, 0, nv.CUDNN_CROSS_CORRELATION)
        assert len({tensor.UNIQUE_ID.item() for tensor in tensors}) == 3
        rank = window.SPATIAL_DIMS.item()
        assert rank in (2, 3)
        assert len(window.PRE_PADDINGS) == len(window.DILATIONS) == len(window.FILTER_STRIDES) == rank
        assert window.PRE_PADDINGS.tolist() == window.POST_PADDINGS.tolist()

        def is_packed(tensor, order):
            return tensor.STRIDES[order].tolist() == [*np.cumprod(tensor.DIMENSIONS[order][:0:-1])[::-1], 1]

        orders = [list(range(rank + 2)), [0, *range(2, rank + 2), 1]]
        assert any(all(is_packed(tensor, order) for tensor in tensors) for order in orders)

    def cudnnBackendFinalize(self, key):
        descriptor = self.live[key]
        assert not descriptor.finished
        assert descriptor.attributes.keys() == _SCHEMAS[descriptor.kind].keys()
        if descriptor.kind == "EXECUTION_PLAN":
            self._check_handle(*descriptor.attributes["HANDLE"])
            if not self._finished(descriptor.attributes["ENGINE_CONFIG"], "ENGINECFG").engine.builds:
                return nv.CUDNN_STATUS_NOT_SUPPORTED
        descriptor.finished = True
        if descriptor.kind == "OPERATIONGRAPH":
            self._check_graph([key])
        return 0

    def _fill(self, address, room, kind, contents):
        """The caller creates the descriptors that it is given."""
        for key, attributes in zip(read(address, np.int64, room), contents, strict=False):
            assert not self._find(key, kind).finished
            self.live[key].attributes, self.live[key].finished = attributes, True

    def cudnnBackendGetAttribute(self, key, attribute, element, room, count, address):
        question = as_int(attribute), as_int(element)
        if question == (nv.CUDNN_ATTR_ENGINEHEUR_RESULTS, nv.CUDNN_TYPE_BACKEND_DESCRIPTOR):
            asked = self._finished([key], "ENGINEHEUR")
            offers = {nv.CUDNN_HEUR_MODE_A: self.engines, nv.CUDNN_HEUR_MODE_FALLBACK: self.fallbacks}
            answer = [{"engine": offer, "graph": asked.OPERATION_GRAPH} for offer in offers[asked.MODE.item()]]
            self._fill(address, room, "ENGINECFG", answer)
        elif question == (nv.CUDNN_ATTR_ENGINECFG_ENGINE, nv.CUDNN_TYPE_BACKEND_DESCRIPTOR):
            answer = [{"engine": self._finished([key], "ENGINECFG").engine}]
            self._fill(address, room, "ENGINE", answer)
        elif question == (nv.CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, nv.CUDNN_TYPE_NUMERICAL_NOTE):
            answer = self._finished([key], "ENGINE").engine.notes
            write(address, np.int32, answer[:room])
        else:
            assert question == (nv.CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, nv.CUDNN_TYPE_INT64)
            answer = [self._configuration(key).engine.workspace]
            write(address, np.int64, answer[:room])
        write(count, np.int64, len(answer))

    def cudnnBackendExecute(self, handle, plan, pack):
        self._check_handle(handle)
        stream, pack, chosen = (
            self.live[handle].stream,
            self._finished([pack], "VARIANT_PACK"),
            self._configuration(plan),
        )
        _, window, tensors = self._operation(chosen.graph)
        spoil(pack.WORKSPACE.item(), chosen.engine.workspace, stream)
        addresses = dict(zip(pack.UNIQUE_IDS.tolist(), pack.DATA_POINTERS.tolist(), strict=True))

        def fetch(tensor):
            address, dtype = addresses[tensor.UNIQUE_ID.item()], _DTYPES[tensor.DATA_TYPE.item()]
            assert address % tensor.BYTE_ALIGNMENT.item() == 0
            return DeviceArray(address, dtype, tensor.DIMENSIONS, tensor.STRIDES, stream)

        x, weight, y = map(fetch, tensors)
        result = _correlate(x.view.astype(np.float64), weight.view.astype(np.float64), window)
        assert result.shape == y.view.shape
        y.store(result)
        self.runs.append(chosen.engine.name)


def _correlate(x, weight, window):
    x = np.pad(x, [(0, 0), (0, 0), *zip(window.PRE_PADDINGS, window.POST_PADDINGS, strict=True)])
    spans = (np.array(weight.shape[2:]) - 1) * window.DILATIONS + 1
    patches = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    patches = patches[(..., *(slice(None, None, step) for step in [*window.FILTER_STRIDES, *window.DILATIONS]))]
    groups = x.shape[1] // weight.shape[1]
    summed = [1, *range(x.ndim, patches.ndim)], range(1, x.ndim)
    parts = zip(np.split(patches, groups, 1), np.split(weight, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*part, summed) for part in parts], -1), -1, 1)
