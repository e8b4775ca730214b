"""Tensors outside `jit`."""

import copy
import pickle

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.counting import counted

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_an_expression_runs_once_when_needed_and_fused():
    with counted() as building:
        result = np.sqrt(thor.asarray(X) * 2 + 1).T
    with counted() as reading:
        assert_same(np.asarray(result), np.sqrt(X * 2 + 1).T)
        assert_same(result.numpy(), np.sqrt(X * 2 + 1).T)
    assert (building["launches"], reading["launches"]) == (0, 1)


def test_eval_computes_several_tensors_together():
    shared = thor.asarray(X) * 3
    first, second = shared + 1, shared - 1
    with counted() as new:
        thor.eval(first, {"second": second})
        assert_same(first, X * 3 + 1)
        assert_same(second, X * 3 - 1)
    assert new["launches"] == 1


def test_programs_that_differ_only_in_a_constant_or_a_layout_are_told_apart():
    for x in (X, np.asfortranarray(X), X[::-1]):
        for k in (0.0, -0.0, 2):
            assert_same(thor.asarray(x, copy=False) * k, x * k)


def test_a_result_does_not_change_when_its_source_is_written_later():
    source = X.copy()
    tensor = thor.asarray(source)
    results = [tensor + 0, tensor.copy(), thor.zeros(()).astype("float32") + source, thor.from_dlpack(source)]
    source[:] = -1
    tensor += 5
    for result in results:
        assert_same(result, X)
    with pytest.raises(ValueError, match="read-only"):
        tensor.numpy()[0] = 1
    assert np.array(tensor).flags.writeable


def test_copy_false_shares_memory_both_ways():
    source = X.copy()
    tensor = thor.asarray(source, copy=False)
    source[0] = 7
    earlier = tensor * 1
    tensor[1] = 9
    assert (earlier[:, 0].tolist(), source[:, 0].tolist()) == ([7, 4, 8], [7, 9, 8])
    with pytest.raises(ValueError, match="without a copy"):
        thor.asarray(source, dtype=thor.int8, copy=False)


def test_views_stay_views_after_they_are_read():
    tensor = thor.asarray(X) + 1
    row = tensor[1]
    assert_same(row, X[1] + 1)
    thor.eval(tensor)
    tensor *= 2
    row[0] = 0
    assert (row.tolist(), tensor[:, 0].tolist()) == ([0, 12, 14, 16], [2, 0, 18])


def test_tensors_go_into_jit_and_come_out():
    jitted = thor.jit(lambda x, y: (x + y, x.sum(), x, x[1:].reshape(-1)))
    for _ in range(2):
        tensor = thor.asarray(X) * 2
        added, total, same, view = jitted(tensor, X)
        assert {type(added), type(total), type(view)} == {thor.Tensor}
        assert (same is tensor, float(total)) == (True, 132)
        view[0] = -1
        assert_same(added, X * 3)
        assert float(tensor[1, 0]) == -1
    assert type(jitted(X, X)[0]) is np.ndarray


def test_jit_updates_a_tensor_but_not_what_was_computed_from_it():
    @thor.jit
    def increment(x, other):
        x += 1
        return other * 1

    tensor = thor.zeros(3)
    for step in range(3):
        earlier, twin = tensor * 1, tensor.copy()
        assert increment(tensor[1:], twin).tolist() == earlier.tolist() == [0, step, step]
    assert tensor.tolist() == [0, 3, 3]


def test_python_reads_values():
    tensor = thor.arange(4) * 2
    assert (int(tensor[1]), float(tensor.mean()), bool(tensor[0]), 6 in tensor, len(tensor)) == (2, 3, False, True, 4)
    assert (repr(tensor), f"{tensor.sum():03}") == ("Tensor([0, 2, 4, 6], dtype=int64)", "012")
    assert tensor[tensor > 2].tolist() == [4, 6]
    assert (tensor.device, tensor.__array_namespace__()) == (thor.devices()[0], thor)
    for same in (pickle.loads(pickle.dumps(tensor)), copy.deepcopy(tensor), np.from_dlpack(tensor)):
        assert_same(same, np.arange(4) * 2)


def test_a_numpy_array_can_be_updated_from_a_tensor():
    total = X.copy()
    total += thor.asarray(X) * 2
    assert type(total) is np.ndarray
    assert_same(total, X * 3)


def test_a_deep_expression_needs_no_recursion():
    tensor, expected = thor.asarray(X), X
    for _ in range(3000):
        tensor, expected = tensor * 0.999 + 1, expected * 0.999 + 1
    assert_same(tensor, expected)
