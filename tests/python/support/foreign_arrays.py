"""Small GPU array libraries, one for each way of exchanging memory, written from the protocols' specifications.

Their arrays hold float32. Each works on a stream of its own and never waits unless asked, and memory that is let go is
overwritten at once: so on the emulator's deferred streams a missing dependency or reference gives a wrong answer.
"""

import ctypes
import math
import types
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np
from emulator import raw

CUDA = 2
READ_ONLY = 1
POISON = -777.0


def _structure(name, **fields):
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Deleter = ctypes.PYFUNCTYPE(None, c_void_p)
DLTensor = _structure(
    "DLTensor",
    data=c_void_p,
    device_type=c_int32,
    device_id=c_int32,
    rank=c_int32,
    code=c_uint8,
    bits=c_uint8,
    lanes=c_uint16,
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
    byte_offset=c_uint64,
)
Legacy = _structure("Legacy", tensor=DLTensor, context=c_void_p, deleter=Deleter)
Versioned = _structure(
    "Versioned", major=c_uint32, minor=c_uint32, context=c_void_p, deleter=Deleter, flags=c_uint64, tensor=DLTensor
)
FromObject = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(c_void_p))
ToObject = ctypes.PYFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))
CurrentStream = ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
ExchangeApi = _structure(
    "ExchangeApi",
    major=c_uint32,
    minor=c_uint32,
    older=c_void_p,
    allocate=c_void_p,
    from_object=FromObject,
    to_object=ToObject,
    view=c_void_p,
    current_stream=CurrentStream,
)
_NAMES = {Legacy: (b"dltensor", b"used_dltensor"), Versioned: (b"dltensor_versioned", b"used_dltensor_versioned")}


def _python(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, c_void_p)
_is_capsule = _python("PyCapsule_IsValid", c_int, ctypes.py_object, c_char_p)
_capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)
_rename_capsule = _python("PyCapsule_SetName", c_int, ctypes.py_object, c_char_p)
_new_reference = _python("Py_NewRef", c_void_p, ctypes.py_object)

#: What each exported tensor keeps alive, by its address, until its deleter is called.
exported = {}
_delete = Deleter(lambda address: exported.pop(address) and None)


def driver(symbol, *arguments):
    with raw.context():
        raw.call(symbol, *arguments)


def create(symbol, *arguments):
    with raw.context():
        return raw.create(symbol, *arguments)


def new_stream(blocking=False):
    return create("cuStreamCreate", 0 if blocking else 1)


def order(first, second):
    """Makes the stream `second` wait for what `first` holds."""
    if first != second:
        event = create("cuEventCreate", 2)
        driver("cuEventRecord", event, first)
        driver("cuStreamWaitEvent", second, event, 0)
        driver("cuEventDestroy_v2", event)


def _fill(address, count, value, stream):
    driver("cuMemsetD32Async", address, int(np.float32(value).view(np.uint32)), count, stream)


class _Memory:
    def __init__(self, count):
        self.count, self.address = count, create("cuMemAlloc_v2", 4 * count)

    def __del__(self):
        stream = new_stream()  # Freeing it would wait for the GPU, and hide work that still reads it.
        _fill(self.address, self.count, POISON, stream)
        driver("cuStreamSynchronize", stream)
        driver("cuStreamDestroy_v2", stream)


class Taken:
    """A tensor from another library, which is given back when this is dropped."""

    def __init__(self, managed):
        self.managed, tensor = managed, managed.tensor
        self.address = (tensor.data or 0) + tensor.byte_offset
        self.shape, self.strides = tuple(tensor.shape[: tensor.rank]), tuple(tensor.strides[: tensor.rank])

    @classmethod
    def out_of(cls, capsule):
        kind = Versioned if _is_capsule(capsule, _NAMES[Versioned][0]) else Legacy
        managed = kind.from_address(_capsule_pointer(capsule, _NAMES[kind][0]))
        _rename_capsule(capsule, _NAMES[kind][1])
        return cls(managed)

    def __del__(self):
        self.managed.deleter(ctypes.addressof(self.managed))


class Array:
    """`strides` count elements. Each subclass is a library, with its own current `stream`."""

    stream = None
    read_only = False

    def __init__(self, owner, address, shape, strides=None):
        self.owner, self.address, self.shape, self.strides = owner, address, shape, strides

    @classmethod
    def full(cls, shape, value):
        memory = _Memory(math.prod(shape))
        return cls(memory, memory.address, shape).fill(value)

    @classmethod
    def from_dlpack(cls, array, **options):
        return cls._taking(Taken.out_of(array.__dlpack__(stream=cls.stream, **options)))

    @classmethod
    def _taking(cls, taken):
        return cls(taken, taken.address, taken.shape, taken.strides)

    def fill(self, value):
        _fill(self.address, math.prod(self.shape), value, self.stream)
        return self

    def read(self):
        """The elements in the order of memory, once its own stream gets there. It must be gapless."""
        values = np.empty(math.prod(self.shape), np.float32)
        driver("cuMemcpyDtoHAsync_v2", values, self.address, values.nbytes, self.stream)
        driver("cuStreamSynchronize", self.stream)
        return values.tolist()

    def copy(self):
        """It is only queued."""
        result = self.full(self.shape, POISON)
        driver("cuMemcpyDtoDAsync_v2", result.address, self.address, 4 * math.prod(self.shape), self.stream)
        return result

    def _export(self, kind):
        shape, strides = ((c_int64 * len(n))(*n) if n is not None else None for n in (self.shape, self.strides))
        offset = self.address % 256  # As the specification would have it, though few libraries do.
        tensor = DLTensor(self.address - offset, CUDA, 0, len(self.shape), 2, 32, 1, shape, strides, offset)
        header = {"major": 1, "minor": 1, "flags": READ_ONLY * self.read_only} if kind is Versioned else {}
        managed = kind(tensor=tensor, deleter=_delete, **header)
        exported[ctypes.addressof(managed)] = managed, shape, strides, self.owner
        return ctypes.addressof(managed)

    def _capsule(self, kind, stream):
        assert stream != 0, "DLPack forbids stream 0"
        if stream != -1:
            order(self.stream, stream or 1)
        return _new_capsule(self._export(kind), _NAMES[kind][0], None)


class LegacyDlpack(Array):
    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, stream=None):
        return self._capsule(Legacy, stream)


class Dlpack(LegacyDlpack):
    def __dlpack__(self, *, stream=None, max_version=None):
        return self._capsule(Versioned if max_version else Legacy, stream)

    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=lambda array: self.from_dlpack(array, max_version=(1, 1)))


class Interface(Array):
    @property
    def __cuda_array_interface__(self):
        strides = self.strides and tuple(4 * stride for stride in self.strides)
        fields = {"shape": self.shape, "strides": strides, "data": (self.address, self.read_only)}
        return {"version": 3, "typestr": "<f4", "stream": self.stream, **fields}

    @classmethod
    def from_interface(cls, array):
        interface = array.__cuda_array_interface__
        if interface["stream"] is not None:
            order(interface["stream"], cls.stream)
        return cls(array, interface["data"][0], interface["shape"])


class Both(Dlpack, Interface):
    """As CuPy's arrays are."""


class Exchange(Dlpack):
    """As PyTorch's tensors are."""

    def __dlpack__(self, **options):
        raise AssertionError("the C API should have been used")


@FromObject
def _from_object(array, out):
    out[0] = array._export(Versioned)
    return 0


@ToObject
def _to_object(address, out):
    out[0] = _new_reference(Exchange._taking(Taken(Versioned.from_address(address))))
    return 0


@CurrentStream
def _current_stream(device_type, device_id, out):
    out[0] = Exchange.stream
    return 0


_API = ExchangeApi(1, 3, from_object=_from_object, to_object=_to_object, current_stream=_current_stream)
_API_NAME = b"dlpack_exchange_api"
Exchange.__dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_API), _API_NAME, None)

LIBRARIES = [LegacyDlpack, Dlpack, Interface, Both, Exchange]


class Graph:
    """A context that captures a stream's work as another library would, in the strictest mode."""

    def __init__(self, stream):
        self.stream = stream

    def __enter__(self):
        driver("cuStreamBeginCapture_v2", self.stream, 0)
        return self

    def __exit__(self, *exception):
        graph = c_uint64()
        driver("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        self.instance = create("cuGraphInstantiateWithFlags", graph.value, 0)
        driver("cuGraphDestroy", graph.value)

    def replay(self):
        driver("cuGraphLaunch", self.instance, self.stream)
        driver("cuStreamSynchronize", self.stream)

    def destroy(self):
        driver("cuGraphExecDestroy", self.instance)
