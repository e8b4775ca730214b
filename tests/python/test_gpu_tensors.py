"""Tensors that live on a GPU, and jitted functions of them."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.counting import counted
from support.gpu_runtime import (
    X,
    address_of,
    double,
    driver_calls,
    increment,
    on_gpu,
    plus_table,
    take,
    thor_python_calls,
)

pytestmark = pytest.mark.cuda

MATRIX = X.reshape(8, 8)


def assert_on_gpu(tensor, expected):
    assert (type(tensor), tensor.device) == (thor.Tensor, "cuda:0")
    assert_same(tensor.numpy(), expected)


@pytest.mark.parametrize(
    "array",
    [
        X,
        MATRIX.T,
        MATRIX[::-2, 1::3],
        np.broadcast_to(X[:3], (2, 3)),
        X.astype(">f4"),
        X.astype(ml_dtypes.bfloat16),
        X > 5,
        np.zeros((0, 3)),
        np.array(7, np.int8),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}{array.strides}",
)
def test_an_array_goes_to_the_gpu_and_back_with_no_kernel(array):
    expected = array.astype(array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype)
    with counted() as new:
        tensor = on_gpu(array)
        back = tensor.to("cpu")
    assert_on_gpu(tensor, expected)
    assert (back.device, new["launches"]) == ("cpu", 0)
    assert_same(back.numpy(), expected)
    assert tensor.flags.f_contiguous == expected.flags.f_contiguous


@pytest.mark.parametrize("length", [64, 5_000_000])
def test_a_later_write_to_the_source_changes_nothing(length):
    source = np.ones(length, np.float32)
    tensor = on_gpu(source)
    source[:] = 2
    assert (tensor.numpy() == 1).all()


def test_moving_to_where_it_is_gives_the_tensor_itself():
    tensor = on_gpu(X)
    assert tensor.to("cuda:0") is tensor.to_device(tensor.device) is thor.asarray(tensor, copy=False) is tensor
    with pytest.raises(ValueError, match="without a copy"):
        thor.asarray(tensor, device="cpu", copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(tensor, copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        thor.asarray(X, device="cuda", copy=False)


def test_lazy_expressions_run_fused_on_the_gpu():
    x = on_gpu(X)
    with counted() as new:
        y, on_cpu = thor.eval((x + X) * 2, thor.asarray(X) + 1)
    assert (new["launches"], on_cpu.device) == (2, "cpu")
    assert_on_gpu(y, X * 4)
    assert (y[3].item(), bool(y[0] == 0)) == (12, True)


def test_creation_functions_cost_nothing_until_they_are_needed():
    with counted() as new:
        y = thor.arange(64, dtype="float32", device="cuda") + thor.ones(64, "float32", device="cuda")
        like = thor.zeros_like(y)
    assert (new["launches"], like.device, thor.zeros_like(y, device="cpu").device) == (0, "cuda:0", "cpu")
    assert_on_gpu(y, X + 1)
    assert_on_gpu(double(like), X * 0)


def test_a_tensor_stays_on_its_gpu_when_it_is_overwritten():
    x = on_gpu(X)
    x[...] = 3
    assert_on_gpu(x, X * 0 + 3)


def test_a_result_that_needs_no_element_is_still_on_the_gpu():
    integers = on_gpu(np.arange(4))
    results = [thor.isnan(integers), integers**0, integers[:0].sum(), integers < 2**70, np.nonzero(integers)[0]]
    assert [result.device for result in results] == ["cuda:0"] * len(results)


def test_jit_runs_where_its_inputs_are():
    assert_on_gpu(double(on_gpu(X)), X * 2)
    assert_on_gpu(thor.jit(np.add)(X, on_gpu(X)), X * 2)
    assert double(thor.asarray(X)).device == "cpu"


def test_results_are_like_the_arguments_and_not_like_what_was_captured():
    weights = on_gpu(X)
    assert_same(thor.jit(lambda x: x + weights)(X), X * 2)
    assert_on_gpu(thor.jit(lambda: weights * 2)(), X * 2)
    assert thor.jit(lambda x: x * 2, device="cuda")(thor.asarray(X)).device == "cpu"


def test_a_python_float_comes_back_as_one():
    y, half = thor.jit(lambda x, a: (x * 2, a / 2))(on_gpu(X), 3.0)
    assert (type(half), half) == (float, 1.5)
    assert_on_gpu(y, X * 2)


def test_a_function_for_the_cpu_refuses_gpu_arrays():
    with pytest.raises(ValueError, match="device='cpu', but was given an array on cuda:0"):
        thor.jit(np.negative, device="cpu")(on_gpu(X))


@pytest.mark.parametrize(
    "view",
    [lambda a: a[4:36], lambda a: a[1:33], lambda a: a[::-2], lambda a: a.reshape(8, 8).T],
    ids=["aligned", "unaligned", "reversed", "transposed"],
)
def test_views_are_read_and_written_where_they_lie(view):
    tensor, expected = on_gpu(X), X.copy()
    with counted() as new:
        doubled = double(view(tensor))
    assert new["launches"] == 1
    assert_on_gpu(doubled, view(X) * 2)
    increment(view(tensor))
    view(expected)[...] += 1
    assert_on_gpu(tensor, expected)


def test_a_view_of_an_argument_comes_back_as_a_view():
    tensor = on_gpu(X)
    assert address_of(thor.jit(lambda x: x[2:])(tensor)) == address_of(tensor) + 8


def test_an_update_in_place_keeps_the_memory_and_spares_earlier_expressions():
    tensor = on_gpu(X)
    address, earlier = address_of(tensor), tensor * 2
    increment(tensor)
    increment(tensor)
    assert address_of(tensor) == address
    assert_on_gpu(tensor, X + 2)
    assert_on_gpu(earlier, X * 2)


@pytest.mark.parametrize("reader", [lambda t, view: view.copy(), lambda t, view: view + 0, lambda t, view: t[4:36] + 0])
def test_an_update_through_a_view_spares_earlier_expressions(reader):
    tensor = on_gpu(X)
    view = tensor[4:36]
    earlier = reader(tensor, view)
    increment(view)
    assert_on_gpu(earlier, X[4:36])
    assert_on_gpu(view, X[4:36] + 1)


def test_arguments_that_overlap_see_each_others_writes():
    def function(a, b):
        a += b
        return b * 2

    tensor, array = on_gpu(X), X.copy()
    assert_on_gpu(thor.jit(function)(tensor[2::2], tensor[:-2:2]), function(array[2::2], array[:-2:2]))
    assert_on_gpu(tensor, array)


def test_a_host_argument_is_updated_beside_gpu_ones():
    def function(total, x):
        total += x

    total = X.copy()
    thor.jit(function)(total[::-1], on_gpu(X))
    assert_same(total, X + X[::-1])


def test_printing_copying_and_pickling_keep_the_device():
    tensor = on_gpu(X[:2])
    assert repr(tensor) == "Tensor([0., 1.], dtype=float32, device='cuda:0')"
    assert_on_gpu(pickle.loads(pickle.dumps(tensor)), X[:2])
    duplicate = copy.deepcopy(tensor)
    increment(duplicate)
    assert_on_gpu(tensor, X[:2])


def test_a_bad_index_is_raised_once_at_the_next_synchronisation():
    x, bad = on_gpu(X), on_gpu(np.array([1, 64]))
    for wait in (thor.Tensor.numpy, lambda y: y.device.synchronize(), lambda y: thor.Event().record().synchronize()):
        y = take(x, bad)
        with pytest.raises(IndexError, match="index 64 is out of bounds for an axis of size 64"):
            wait(y)
        assert take(x, on_gpu(np.array([1, -1]))).tolist() == [1, 63]


def test_a_warm_call_runs_no_python():
    x = on_gpu(X)
    view = on_gpu(X)[4:36]
    double(view), double(x), increment(x)
    with thor_python_calls() as calls:
        y = double(double(x))
        increment(y)
        double(view)
    assert calls == []
    assert_on_gpu(y + y, (X + 1) * 8 + 2)


@pytest.mark.emulator
def test_a_warm_call_is_one_call_of_the_driver():
    x, indices = on_gpu(X), on_gpu(np.array([1, 2]))
    table = thor.jit(plus_table)
    for call in (
        lambda: double(x),
        lambda: take(x, indices),
        lambda: table(x),
        lambda: increment(x),
        lambda: increment(x[4:36]),
    ):
        call()
        with driver_calls() as made:
            call()
        assert made == {"cuLaunchKernel": 1}


def test_a_plan_is_by_default_for_the_gpu_that_its_arrays_are_on():
    function = thor.jit(lambda x: x * 2)
    assert str(function.plan(on_gpu(X))).startswith(f"plan for {thor.devices()[1].target}:")
    assert str(function.plan(X)).startswith(f"plan for {thor.devices()[0].target}:")
