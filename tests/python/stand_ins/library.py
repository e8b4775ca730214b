"""What the stand-ins share: entry points written in Python, and access to device memory."""

import ctypes
import itertools
import os
import subprocess
import traceback
import types

import numpy as np

_WORDS = 16  # No entry point has more arguments, and each is an integer or a pointer.
_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * _WORDS)
FAILURE = ctypes.create_string_buffer(b"the stand-in's refusal")


def read(address, dtype, count=1):
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype).tolist()


def write(address, dtype, values):
    data = np.array(values, dtype).tobytes()
    ctypes.memmove(address, data, len(data))


def as_int(word):
    """The upper half of a register that passes an int is undefined."""
    return ctypes.c_int32(word).value


def _driver(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*map(ctypes.c_uint64, arguments)) == 0, name


def current_context():
    context = np.zeros(1, np.uint64)
    _driver("cuCtxGetCurrent", context.ctypes.data)
    assert context[0], "no context is current"
    return context[0]


class DeviceArray:
    """A copy of strided device memory. It waits only for `stream`, so a call on the wrong one reads too early."""

    def __init__(self, address, dtype, shape, strides, stream):
        span = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        self._memory, self._address, self._stream = np.empty(span, dtype), address, stream
        _driver("cuMemcpyDtoHAsync_v2", self._memory.ctypes.data, address, self._memory.nbytes, stream)
        _driver("cuStreamSynchronize", stream)
        self.view = np.ndarray(
            shape, dtype, self._memory.view(np.uint8), 0, np.multiply(strides, self._memory.itemsize)
        )

    def store(self, values):
        self.view[...] = values
        _driver("cuMemcpyHtoDAsync_v2", self._address, self._memory.ctypes.data, self._memory.nbytes, self._stream)
        _driver("cuStreamSynchronize", self._stream)


def spoil(workspace, size, stream):
    """As the real library may, so that a workspace that is too short, or overlaps an array, shows."""
    assert workspace % 256 == 0
    if size:
        _driver("cuMemsetD8Async", workspace, 0xFF, size, stream)


class StandIn:
    """A shared library whose entry points are the methods that begin with `PREFIX`."""

    def __init__(self, site):
        self.path = site / self.FILE
        self.errors, self.runs, self.live = [], [], {}
        self._keys = itertools.count(0x1000, 16)
        self._entries = {name: self._wrap(getattr(self, name)) for name in dir(self) if name.startswith(self.PREFIX)}
        parameters = ", ".join(f"long a{k}" for k in range(_WORDS))
        source = "".join(
            f"long (*to_{name})({parameters});\n"
            f"long {name}({parameters}) {{ return to_{name}({parameters.replace('long ', '')}); }}\n"
            for name in self._entries
        )
        self.path.parent.mkdir(parents=True)
        command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-xc", "-", "-o", self.path]
        subprocess.run(command, input=source.encode(), check=True)
        library = ctypes.CDLL(str(self.path))
        for name, entry in self._entries.items():
            ctypes.c_void_p.in_dll(library, f"to_{name}").value = ctypes.cast(entry, ctypes.c_void_p).value

    def _wrap(self, method):
        def entry(*words):
            try:
                return method(*words[: method.__code__.co_argcount - 1]) or 0
            except Exception:
                self.errors.append(traceback.format_exc())
                return self.BAD_PARAMETER

        return _Entry(entry)

    def _create(self, place, kind, **fields):
        key = next(self._keys)
        self.live[key] = types.SimpleNamespace(kind=kind, attributes={}, **fields)
        write(place, np.int64, key)

    def _find(self, key, kind):
        assert self.live[key].kind == kind
        return self.live[key]

    def _destroy(self, key, kind):
        self._find(key, kind)
        del self.live[key]

    def _check_handle(self, key):
        assert self._find(key, "handle").context == current_context()
