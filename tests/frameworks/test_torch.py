"""Thor with PyTorch, which is too large a download for `make test`."""

import os
import subprocess
from pathlib import Path

import pytest
import torch

import thor


def test_torch_tensors_go_in_and_come_out():
    def function(x):
        x[0] = 5
        return x * 2, x.sum(), x[1:]

    for dtype in (torch.float32, torch.int16):
        x = torch.ones(3, dtype=dtype)
        doubled, total, view = thor.jit(function)(x)
        assert (x.tolist(), doubled.tolist(), doubled.dtype, total.item()) == ([5, 1, 1], [10, 2, 2], dtype, 7)
        assert view.data_ptr() == x[1:].data_ptr()
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        doubled = thor.jit(lambda x: x + x)(torch.ones(3, dtype=dtype))
        for result in (doubled, torch.from_dlpack(thor.asarray(doubled))):
            assert (result.dtype, result.float().tolist()) == (dtype, [2, 2, 2])
    with pytest.raises(TypeError, match="detach"):
        thor.asarray(torch.ones(3, requires_grad=True))


def test_a_lazily_conjugated_tensor_is_read_as_its_value():
    z, double = torch.tensor([1 + 2j, -3j]), thor.jit(lambda z: z + z)
    assert [double(value).tolist() for value in (z, z.conj())] == [[2 + 4j, -6j], [2 - 4j, 6j]]


def test_declarations_of_dlpack_match_the_header_that_torch_ships():
    root = Path(__file__).parents[2]
    headers = [f"-I{root / 'bindings/python/native'}", f"-isystem{Path(torch.__file__).parent / 'include'}"]
    source = root / "tests/python/support/dlpack_abi_check.cpp"
    subprocess.run([os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", *headers, source], check=True)
