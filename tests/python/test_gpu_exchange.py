"""DLPack and `__cuda_array_interface__`, against the small libraries of `support.foreign_arrays`."""

import contextlib
import types

import ml_dtypes
import numpy as np
import pytest

import thor
from support import foreign_arrays
from support.compare import assert_same
from support.data import Forwarding
from support.foreign_arrays import LIBRARIES, Both, Dlpack, Exchange, Interface, LegacyDlpack, Taken
from support.gpu_runtime import (
    X,
    address_of,
    bytes_in_use,
    double,
    driver_calls,
    gpu,
    increment,
    on_gpu,
    start_afresh,
    take,
    thor_python_calls,
)
from thor import _thor

pytestmark = pytest.mark.cuda

SHAPE = (64,)
every_library = pytest.mark.parametrize("library", LIBRARIES)
either_stream = pytest.mark.parametrize("stream", [contextlib.nullcontext, thor.Stream], ids=["default", "chosen"])


@pytest.fixture(autouse=True)
def _libraries():
    for library in LIBRARIES:
        library.stream = foreign_arrays.new_stream()
    start_afresh()
    yield
    start_afresh()
    assert not foreign_arrays.exported, "a deleter was not called"


def values(array):
    return set(array.tolist() if isinstance(array, thor.Tensor) else array.read())


@every_library
@either_stream
def test_a_call_waits_for_its_arguments_and_answers_in_kind(library, stream):
    x = library.full(SHAPE, 3)
    with stream():
        y = double(x)
    assert type(y) is (thor.Tensor if library in (LegacyDlpack, Interface) else library)
    assert values(y) == {6}


@pytest.mark.parametrize("library", [LegacyDlpack, Dlpack, Interface, Both])
def test_an_argument_is_held_until_the_work_on_it_is_done(library):
    y = double(library.full(SHAPE, 3))
    double(on_gpu(X))  # Each call lets go of what is finished.
    assert values(y) == {6}


@pytest.mark.parametrize("library", [Interface, Both, Exchange])
@either_stream
def test_a_librarys_later_work_waits_for_thors(library, stream):
    x = library.full(SHAPE, 3)
    with stream():
        increment(x)
        assert values(x) == {4}
        y = double(x)
    assert values(x.fill(9)) == {9}
    assert values(y) == {8}


def test_arrays_of_several_libraries_meet_in_one_call():
    arrays = [Exchange.full(SHAPE, 1), Both.full(SHAPE, 2), Dlpack.full(SHAPE, 4), on_gpu(X * 0 + 8)]
    total = thor.jit(lambda a, b, c, d: a + b + c + d)(*arrays)
    assert (type(total), values(total)) == (Exchange, {15})


@every_library
def test_asarray_copies_unless_it_is_told_to_share(library):
    x = library.full(SHAPE, 3)
    copied, operand, shared = thor.asarray(x), on_gpu(X * 0) + x, thor.asarray(x, copy=False)
    assert (address_of(shared), shared.device, values(shared)) == (x.address, "cuda:0", {3})
    shared[...] = 5
    gpu().synchronize()
    assert (values(x), values(copied), values(operand)) == ({5}, {3}, {3})
    assert values(thor.asarray(x, device="cpu")) == {5}


@pytest.mark.parametrize("library", [Dlpack, Interface])
def test_strides_offsets_and_the_read_only_flag_are_honoured(library):
    tensor = on_gpu(X)
    tensor.numpy()
    view = library(tensor, address_of(tensor) + 4, (4, 2), (1, 8))
    view.read_only = True
    assert_same(thor.asarray(view, copy=False).numpy(), X[1:17].reshape(2, 8).T[:4])
    with pytest.raises(ValueError, match="read-only"):
        increment(view)


def test_a_consumer_that_cannot_be_told_of_read_only_memory_gets_a_copy():
    tensor = on_gpu(X)
    tensor.numpy()
    view = Dlpack(tensor, address_of(tensor), (64,), (1,))
    view.read_only = True
    taken = LegacyDlpack.from_dlpack(thor.asarray(view, copy=False))
    assert taken.address != address_of(tensor)
    assert taken.read() == X.tolist()
    for read_only in (thor.asarray(view, copy=False), thor.asarray(X)):
        with pytest.raises(BufferError, match="read-only memory needs max_version"):
            read_only.__dlpack__(copy=False)


def test_a_bad_index_is_raised_by_a_later_call_if_only_the_library_has_waited():
    x = Exchange.full(SHAPE, 3)
    take(x, on_gpu(np.array([64, 0]))).read()
    with pytest.raises(IndexError, match="index 64"):
        double(x)


def test_a_view_of_an_argument_comes_back_as_one_unless_it_is_reversed():
    x = Exchange.full(SHAPE, 3)
    tail, reversed_copy = thor.jit(lambda x: (x[2:], x[::-1]))(x)
    assert (tail.address, tail.shape) == (x.address + 8, (62,))
    assert (reversed_copy.strides, values(reversed_copy)) == ((1,), {3})


@pytest.mark.emulator
def test_a_warm_call_through_the_c_api_runs_no_python_and_only_launches():
    Exchange.stream = 0
    x = Exchange.full(SHAPE, 3)
    double(x)
    with driver_calls() as made, thor_python_calls() as calls:
        y = double(x)
    assert (made, calls, values(y)) == ({"cuLaunchKernel": 1}, [], {6})


CONSUMERS = {
    "legacy": LegacyDlpack.from_dlpack,
    "versioned": lambda tensor: Dlpack.from_dlpack(tensor, max_version=(1, 0)),
    "interface": Interface.from_interface,
}


@pytest.mark.parametrize("consume", CONSUMERS.values(), ids=CONSUMERS)
@either_stream
def test_a_consumer_shares_a_tensor_and_waits_for_it(consume, stream):
    with stream():
        y = double(on_gpu(X))
    taken = consume(y)
    assert (taken.address, taken.read()) == (address_of(y), (X * 2).tolist())


@pytest.mark.parametrize("consume", CONSUMERS.values(), ids=CONSUMERS)
def test_memory_is_not_reused_while_a_consumers_work_may_read_it(consume):
    queued_copy = consume(on_gpu(X)).copy()
    assert_same(on_gpu(-X).numpy(), -X)
    assert queued_copy.read() == X.tolist()


def test_memory_that_consumers_have_had_is_reused_in_the_end():
    x, before = on_gpu(X), _thor.gpu_memory(gpu())[0]
    for _ in range(200):
        LegacyDlpack.from_dlpack(double(x))
    assert _thor.gpu_memory(gpu())[0] - before < 100 * X.nbytes


def test_a_tensor_keeps_the_memory_that_its_interface_named():
    tensor = on_gpu(X)
    address = tensor.__cuda_array_interface__["data"][0]
    tensor += 1
    assert (address_of(tensor), Interface.from_interface(tensor).read()) == (address, (X + 1).tolist())


def test_a_capsule_holds_the_memory_until_it_is_dropped_unused():
    before = bytes_in_use()
    capsule = on_gpu(X).__dlpack__()
    assert bytes_in_use() == before + X.nbytes
    del capsule
    assert bytes_in_use() == before


def test_what_is_exported_describes_the_view():
    tensor = on_gpu(X)
    view = tensor.reshape(8, 8)[1:, ::2].T
    taken = Taken.out_of(view.__dlpack__(stream=-1, max_version=(1, 0)))
    assert (taken.address, taken.shape, taken.strides) == (address_of(tensor) + 32, (4, 7), (2, 8))
    assert (taken.managed.major, taken.managed.flags, view.__dlpack_device__()) == (1, 0, (2, 0))
    assert view.__cuda_array_interface__ == {
        "version": 3,
        "shape": (4, 7),
        "strides": (8, 32),
        "typestr": "<f4",
        "data": (taken.address, False),
        "stream": 1,
    }
    assert Taken.out_of(thor.broadcast_to(tensor, (2, 64)).__dlpack__(max_version=(1, 0))).managed.flags == 1
    copied = Taken.out_of(tensor.__dlpack__(max_version=(1, 0), copy=True))
    assert (copied.managed.flags, copied.address == address_of(tensor)) == (2, False)
    assert not hasattr(thor.asarray(X), "__cuda_array_interface__")
    assert_same(np.from_dlpack(tensor, device="cpu"), X)


@pytest.mark.parametrize(
    ("dtype", "code"),
    [(bool, 6), (np.int8, 0), (np.uint64, 1), (np.float16, 2), (ml_dtypes.bfloat16, 4), (ml_dtypes.float8_e5m2, 12)],
)
@pytest.mark.parametrize("length", [0, 3])
def test_dtypes_have_dlpacks_codes(dtype, code, length):
    array = X[:length].astype(dtype)
    taken = Taken.out_of(on_gpu(array).__dlpack__())
    assert (taken.managed.tensor.code, taken.managed.tensor.bits) == (code, 8 * array.itemsize)
    assert_same(thor.from_dlpack(Forwarding(on_gpu(array)), copy=False).numpy(), array)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"stream": 0}, ValueError, "the stream is 0"),
        ({"typestr": "<f16"}, TypeError, "float128"),
        ({"typestr": ">f4"}, TypeError, "byte order"),
        ({"mask": object()}, TypeError, "masked"),
        ({"strides": (6,)}, ValueError, "not aligned"),
        ({"strides": (4, 4)}, ValueError, "describe no array"),
        ({"data": (X.ctypes.data, False)}, ValueError, "in no GPU's memory"),
    ],
)
def test_a_bad_interface_is_explained(change, error, message):
    tensor = on_gpu(X)
    with pytest.raises(error, match=message):
        thor.asarray(types.SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__ | change))


def test_bad_requests_for_a_capsule_are_explained():
    with pytest.raises(ValueError, match="the stream is 0"):
        on_gpu(X).__dlpack__(stream=0)
    for options in ({"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError, match="is on cuda:0"):
            on_gpu(X).__dlpack__(**options)
