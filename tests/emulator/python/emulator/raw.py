"""The CUDA driver and NVRTC through ctypes, for tests that launch kernels without Thor."""

import contextlib
import ctypes
import functools
import importlib.metadata

import numpy as np


class CudaError(Exception):
    def __init__(self, symbol, result):
        description = ctypes.c_char_p()
        _driver().cuGetErrorString(result, ctypes.byref(description))
        super().__init__(f"{symbol} gave {result}: {(description.value or b'').decode()}")
        self.result = result


@functools.cache
def _driver():
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    return driver


def _word(argument):
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_uint64(argument) if isinstance(argument, int) else argument


def call(symbol, *arguments):
    """Call an entry point. Integers pass as 64 bits, and arrays as their addresses."""
    if result := getattr(_driver(), symbol)(*map(_word, arguments)):
        raise CudaError(symbol, result)


def create(symbol, *arguments):
    """Call an entry point whose first argument receives its result, and return that."""
    result = ctypes.c_uint64()
    call(symbol, ctypes.byref(result), *arguments)
    return result.value


@contextlib.contextmanager
def context(device=0):
    handle = create("cuDevicePrimaryCtxRetain", device)
    call("cuCtxPushCurrent_v2", handle)
    try:
        yield handle
    finally:
        create("cuCtxPopCurrent_v2")


def architecture(device=0):
    major, minor = (create("cuDeviceGetAttribute", attribute, device) for attribute in (75, 76))
    return 10 * major + minor


class DeviceArray:
    """A copy of an array in an allocation of exactly its size."""

    def __init__(self, values):
        values = np.ascontiguousarray(values)
        self.shape, self.dtype = values.shape, values.dtype
        self.address = create("cuMemAlloc_v2", values.nbytes)
        call("cuMemcpyHtoD_v2", self.address, values, values.nbytes)
        call("cuStreamSynchronize", 0)

    def numpy(self, stream=0):
        values = np.empty(self.shape, self.dtype)
        call("cuMemcpyDtoHAsync_v2", values, self.address, values.nbytes, stream)
        call("cuStreamSynchronize", stream)
        return values


def _dimensions(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


class Module:
    def __init__(self, ptx):
        self.handle = create("cuModuleLoadData", ptx.encode())

    def function(self, name):
        return create("cuModuleGetFunction", self.handle, name.encode())

    def launch(self, name, grid, block, *arguments, shared=0, stream=0):
        """Each argument is a `DeviceArray`, an address as a Python integer, or a NumPy scalar."""
        values = [np.array(getattr(argument, "address", argument)) for argument in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        shape = (*_dimensions(grid), *_dimensions(block))
        call("cuLaunchKernel", self.function(name), *shape, shared, stream, pointers, None)


@functools.cache
def _nvrtc():
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)


def include_option(distribution, folder):
    return f"-I{importlib.metadata.distribution(distribution).locate_file(folder)}"


@functools.cache
def compile_to_ptx(source, sm, options=("--minimal", "--fmad=false")):
    return _compile(source, (f"-arch=compute_{sm}", *options), "PTX").rstrip(b"\0").decode()


def compile_to_cubin(source, sm):
    return _compile(source, (f"-arch=sm_{sm}", "--minimal"), "CUBIN")


def _compile(source, options, product):
    nvrtc, program, size = _nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()

    def read(what):
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    words = [word.encode() for word in ("--std=c++17", *options)]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"test.cu", 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words)):
            raise ValueError(read("ProgramLog").decode())
        return read(product)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
