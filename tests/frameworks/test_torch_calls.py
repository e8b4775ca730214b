"""Jitted functions on PyTorch's tensors: with no copy, under autograd, and inside a compiled model."""

import dataclasses
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import thor
from thor._testing import interpreted
from thor._torch.backend import compile_graph


def leaves(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, dtype=dtype, generator=generator, requires_grad=True) for shape in shapes]


def assert_same_gradients(actual, expected, inputs):
    assert_close(actual, expected)
    cotangents = [torch.randn_like(x) for x in expected]
    assert_close(*(torch.autograd.grad(outputs, inputs, cotangents) for outputs in (actual, expected)))


def launches(step):
    before = thor.stats()["launches"]
    result = step()
    return result, thor.stats()["launches"] - before


def test_a_warm_call_runs_no_python():
    function, events = thor.jit(lambda a, b: a * b + a), []
    a, b = torch.arange(6.0).reshape(2, 3).T, torch.nn.Parameter(torch.ones(2, 3).T)
    with torch.no_grad():
        function(a, b)
        sys.setprofile(lambda frame, event, _: events.append(event))
        result = function(a, b)
        sys.setprofile(None)
    assert "call" not in events
    assert_close(result, 2 * a, check_stride=True)


@pytest.mark.parametrize("has_exchange_api", [True, False])
def test_tensors_share_memory_and_the_count_of_writes(monkeypatch, has_exchange_api):
    kind = type("Tensor", (torch.Tensor,), {} if has_exchange_api else {"__dlpack_c_exchange_api__": None})
    if not has_exchange_api:
        monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None)

    def function(x):
        x += 1
        return x[1:].T, x * 2

    x = torch.zeros(8, 3)[2::2].as_subclass(kind)
    for count in (1, 2):
        view, doubled = interpreted(function)(x)
        assert (x._version, view._version, view.data_ptr()) == (count, count, x[1:].data_ptr())
        assert (view.tolist(), doubled.tolist()) == ([[count] * 2] * 3, [[2 * count] * 3] * 3)


def test_tensors_that_are_more_or_less_than_their_memory():
    negate, z = interpreted(lambda x: -x), torch.tensor([1 + 2j, 3j])
    for x in (z.conj(), z.conj().imag, torch.empty(0, 3), torch.tensor(2), torch.ones(1).expand(4)):
        assert_close(negate(x), -x)
    with pytest.raises(TypeError, match="on meta"):
        negate(torch.empty(3, device="meta"))


def test_the_backward_of_an_elementwise_formula_is_one_kernel():
    function, (a, b) = thor.jit(lambda a, b, rate: np.tanh(a * b * rate) + a), leaves(9, 9)
    for rate in (0.5, 2.0):
        result, forward = launches(lambda rate=rate: function(a, b, rate))
        gradients, backward = launches(lambda result=result: torch.autograd.grad(result, (a, b), torch.ones_like(a)))
        assert_close(gradients, torch.autograd.grad((torch.tanh(a * b * rate) + a).sum(), (a, b)))
        assert (forward <= 2, backward) == (True, 1)
    with torch.no_grad():
        assert not function(a, b, 0.5).requires_grad


def test_gradients_reach_captured_parameters_through_any_nest_of_results():
    x, weight, unused = leaves((5, 3), (3, 4), 2)
    shift = np.arange(4.0)
    Pair = dataclasses.make_dataclass("Pair", ["hidden", "best"])

    @interpreted
    def layer(x, unused):
        hidden = np.exp(x @ weight + shift)
        return {"pair": Pair(hidden / hidden.sum(1, keepdims=True), hidden.argmax(1)), "views": [x.T, x[::-1], x]}

    result = layer(x, unused)
    expected = [torch.softmax(x @ weight + torch.tensor(shift), 1), x.T, x.flip(0), x]
    shift += 1  # PyTorch cannot notice this, so the backward must not read it.
    assert_same_gradients([result["pair"].hidden, *result["views"]], expected, (x, weight))
    assert not result["pair"].best.requires_grad


def test_second_and_complex_derivatives_follow_pytorch():
    assert torch.autograd.gradgradcheck(interpreted(lambda a, b: np.sin(a @ b).sum(0) ** 2), leaves((2, 3), (3, 2)))
    z, w = leaves(3, 3, dtype=torch.complex128)
    assert_same_gradients(interpreted(lambda z, w: [z * np.exp(w), abs(z)])(z, w), [z * torch.exp(w), abs(z)], (z, w))


def test_custom_rules_and_attention_are_differentiated_as_by_grad():
    identity = thor.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, cotangent: (-cotangent,))
    q, k = leaves((2, 40, 4), (2, 40, 4))
    result = interpreted(lambda q, k: thor.nn.attention(identity(q), k, k))(q, k)
    assert max(tensor.numel() for tensor in result.grad_fn.saved_tensors) == q.numel()  # So no scores are kept.
    expected = torch.nn.functional.scaled_dot_product_attention(2 * q.detach() - q, k, k)
    assert_same_gradients([result], [expected], (q, k))


def test_writes_that_would_spoil_a_gradient_are_errors():
    def accumulate(total, x):
        total += x

    (x,), other = leaves(3), torch.ones(3, dtype=torch.float64)
    for arguments in [(x, other), (other, x)]:
        with pytest.raises(TypeError, match=r"write in place.*no_grad"):
            interpreted(accumulate)(*arguments)
    product = x * other
    interpreted(accumulate)(other, x.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    with pytest.raises(TypeError, match="Pass a PyTorch tensor first"):
        interpreted(np.add)(thor.asarray(np.ones(3)), x)


def test_a_loaded_program_takes_tensors_and_gives_gradients(tmp_path):
    (weight,), (x,) = leaves(3), leaves((2, 3))
    thor.export(lambda x: x * x * weight, thor.spec(("n", 3), "float64"), path=tmp_path / "f", targets=())
    assert_same_gradients([thor.load(tmp_path / "f")(x)], [x * x * weight], [x])


@interpreted
def gate(x, *, power):
    scaled = np.tanh(x) ** power
    return {"gated": (scaled * x).T, "rest": (np.concatenate([x, x]).argmax(1), power)}


@pytest.mark.parametrize("backend", ["aot_eager", compile_graph], ids=["aot_eager", "thor"])
def test_a_compiled_model_holds_the_call_in_one_graph_for_every_size(backend):
    def model(x, weight):
        result = gate(x @ weight, power=2)
        return result["gated"].T + result["rest"][1], result["rest"][0]

    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for rows, stance in [(5, "default"), (7, "fail_on_recompile")]:
        inputs = leaves((rows, 3), (3, 4))
        with torch.compiler.set_stance(stance):
            actual, expected = compiled(*inputs), model(*inputs)
        assert_close(actual[1], expected[1])
        assert_same_gradients(actual[:1], expected[:1], inputs)
    assert "thor.call.default" not in thor.torch_fallbacks()


def test_a_jitted_method_reads_its_modules_parameters_afresh_and_may_be_compiled():
    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.nn.Linear(3, 3, dtype=torch.float64)

        @interpreted
        def scaled(self, x):
            return x * self.inner.bias

    module, (x,) = Scale(), leaves(3)
    for call in (module.scaled, torch.compile(lambda x: module.scaled(x) + 0, backend="eager")):
        module.inner.bias = torch.nn.Parameter(torch.randn(3, dtype=torch.float64))
        assert_same_gradients([call(x)], [x * module.inner.bias], (x, module.inner.bias))


def test_a_call_that_no_operator_can_stand_for_breaks_the_graph_and_is_right():
    x, weight = leaves(3, 3)
    calls = torch.zeros((), dtype=torch.int64)

    @interpreted
    def counted(x, calls):
        calls += 1
        return x * weight

    torch.compiler.reset()
    compiled = torch.compile(lambda x: counted(x.sin(), calls).cos(), backend="aot_eager")
    for count in (1, 2):
        assert_same_gradients([compiled(x)], [(x.sin() * weight).cos()], (x, weight))
        assert calls == count
