"""What `torch.compile(backend="thor")` does besides arithmetic: layouts, writes, sizes, weights and the report."""

import gc
import weakref

import pytest
import torch
from compiling import assert_like_eager, compiled
from torch import nn
from torch.nn import functional

import thor
from thor._torch import weights

pytestmark = pytest.mark.filterwarnings("ignore:torch.compile. Thor leaves")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def launches(function, *arguments):
    before = thor.stats()["launches"]
    function(*arguments)
    return thor.stats()["launches"] - before


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option 'max_autotune'"):
        compiled(torch.neg, options={"max_autotune": True})(torch.ones(2))


def test_a_softmax_with_its_neighbours_is_one_kernel():
    x, function = torch.randn(8, 100), compiled(lambda x: (x * 2).softmax(-1).clone() + 1, mode="reduce-overhead")
    assert launches(function, x) == 1


def test_results_have_the_strides_of_eager_mode():
    def function(x, image):
        return x.t() * 2, x[:, ::2] + 1, (x + 1)[1:, 2], (x * 3)[:1].expand(5, -1), image.relu(), x[:0] + 1, x.sum()

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert_like_eager(function, torch.randn(4, 6), image)


def test_results_alias_as_in_eager_mode():
    def function(x):
        y = x + 1
        return y, y.t()[1], y.clone(), x[1]

    x = torch.zeros(3, 3)
    y, column, clone, row = compiled(function)(x)
    column += 1
    row += 5
    assert (y.sum(), clone.sum(), x.sum()) == (12, 9, 15)


def test_writes_reach_the_arguments():
    def function(x, y, index):
        before = x.clone()
        x[1:, ::2] += y[0, ::2]
        y.t().mul_(2)
        x[index] = y[:2]
        return before, x

    assert_like_eager(function, torch.randn(4, 6), torch.randn(6, 4).t(), torch.tensor([0, 3]))


def test_a_write_to_overlapping_arguments():
    def function(left, right):
        left += right
        return right * 2

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    torch.testing.assert_close(
        compiled(function)(ours[1:], ours[:-1].clone()), function(theirs[1:], theirs[:-1].clone())
    )
    torch.testing.assert_close(compiled(function)(ours[:3], ours[3:]), function(theirs[:3], theirs[3:]))
    torch.testing.assert_close(compiled(function)(ours, ours.view(6)), function(theirs, theirs.view(6)))
    torch.testing.assert_close(ours, theirs)


def test_an_argument_can_still_be_resized():
    x = torch.ones(3)
    compiled(torch.neg)(x)
    assert x.resize_(100).shape == (100,)


def test_tensors_may_start_at_any_byte():
    x = torch.frombuffer(bytearray(4 * 70 + 1), dtype=torch.float32, offset=1).copy_(torch.arange(70))
    assert torch.equal(compiled(lambda x: x.flip(0) * 2)(x), torch.arange(138.0, -1, -2))
    compiled(lambda x: x.add_(1))(x)
    assert torch.equal(x, torch.arange(1.0, 71))


@pytest.mark.parametrize("index", [4, -1])
def test_an_embedding_refuses_an_index_out_of_range(index):
    with pytest.raises(IndexError):
        compiled(functional.embedding)(torch.tensor([0, index]), torch.ones(4, 2))


def test_an_assertion_is_checked_and_does_not_cut_a_part():
    def function(x):
        torch._assert_async((x > 0).all(), "not positive")
        return x.log()

    ours, before = compiled(function), thor.stats()["traces"]
    assert_like_eager(function, torch.ones(3), ours=ours)
    assert thor.stats()["traces"] == before + 1
    with pytest.raises(RuntimeError, match="not positive"):
        ours(-torch.ones(3))


def test_autocast():
    model = nn.Sequential(nn.Linear(16, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 4))
    with torch.autocast("cpu", torch.bfloat16):
        assert_like_eager(model, torch.randn(8, 16, requires_grad=True), rtol=0.02, atol=0.02)
        with torch.no_grad():
            assert_like_eager(model, torch.randn(8, 16), rtol=0.02, atol=0.02)


def test_new_sizes_reuse_the_graph_and_the_kernels():
    def function(x):
        return torch.cat([x, x[1:] / x.shape[0]]).flatten().tanh(), x.shape[0] * 2 + 1

    ours = compiled(function, dynamic=True)
    assert_like_eager(function, torch.randn(101, 67, requires_grad=True), ours=ours)
    before = thor.stats()["compilations"]
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows, columns in ((103, 69), (91, 75), (101, 67)):
            assert_like_eager(function, torch.randn(rows, columns, requires_grad=True), ours=ours)
    assert thor.stats()["compilations"] == before


def test_a_float_that_changes():
    def function(x, scale):
        return x * scale + 1

    ours = compiled(function)
    for scale in (0.5, 1.5, 2.5):
        assert_like_eager(function, torch.randn(5), scale, ours=ours)


@torch.library.custom_op("thor_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


doubled.register_fake(torch.empty_like)


def test_pytorch_runs_what_thor_lacks_between_fused_parts():
    def function(x):
        y = x.sin().t()
        return doubled(y + 1).cos() * y, torch.fft.rfft(y).real + x.cummax(0)[1].sum(), doubled(x)

    ours, x = compiled(function), torch.randn(4, 6)
    with pytest.warns(RuntimeWarning, match="leaves thor_tests.doubled.default to PyTorch"):
        ours(x)
    counts = {"thor_tests.doubled.default": 4, "aten._fft_r2c.default": 2, "aten.cummax.default": 2}
    assert_like_eager(function, x, ours=ours, fallbacks=counts)


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_that_depend_on_the_data():
    def function(x):
        return x[x > 0].exp() * x.argmax().item()

    ours, counts = compiled(function), {"aten.index.Tensor": 1, "aten._local_scalar_dense.default": 1}
    for x in (torch.randn(9), torch.randn(9) + 1, -torch.rand(9)):
        assert_like_eager(function, x, ours=ours, fallbacks=counts)


def test_pytorch_can_draw_the_random_numbers():
    def function(x):
        torch.manual_seed(3)
        return drop(x)

    drop, x = nn.Dropout(), torch.ones(50)
    expected = function(x)
    drop = compiled(drop, options={"fallback_random": True})
    assert torch.equal(function(x), expected)
    assert thor.torch_fallbacks() == {"aten.native_dropout.default": 1}


def small_network():
    model = nn.Sequential(nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 36, 32))
    for tensor in (*model[1].parameters(), model[1].running_mean, model[1].running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return model.eval()


def train_for_a_step(model, x):
    with torch.enable_grad():
        model(x).sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.01, fused=True).step()


UPDATES = {
    "one element in place": lambda model, x: model[4].weight[3, 5].add_(9),
    "through data": lambda model, x: model[0].weight.data.mul_(2),
    "one element of a small tensor through data": lambda model, x: model[1].bias.data[7].add_(9),
    "new data": lambda model, x: setattr(model[4].weight, "data", torch.randn_like(model[4].weight) / 30),
    "new parameter": lambda model, x: setattr(model[0], "bias", nn.Parameter(torch.randn(32))),
    "load_state_dict": lambda model, x: model.load_state_dict(small_network().state_dict()),
    "running statistics": lambda model, x: (model.train()(x), model.eval()),
    "optimizer": train_for_a_step,
}


@torch.no_grad()
def test_weights_are_folded_once_and_again_after_any_update():
    model, x = small_network(), torch.randn(8, 32, 8, 8)
    ours = compiled(model)
    first, warm = launches(ours, x), launches(ours, x)
    assert warm < first
    for name, update in UPDATES.items():
        stale = ours(x)
        update(model, x)
        torch.testing.assert_close(ours(x), model(x), rtol=1e-4, atol=1e-4, msg=name)
        assert not torch.allclose(ours(x), stale), name
        assert launches(ours, x) == warm, name


@torch.no_grad()
def test_with_nothing_folded_every_write_is_noticed():
    model, x = small_network(), torch.randn(8, 32, 8, 8)
    ours = compiled(model, options={"fold_weights": False})
    assert launches(ours, x) == launches(ours, x)
    model[0].weight.data[3, 5, 1, 1] += 9
    assert_like_eager(model, x, ours=ours, rtol=1e-4, atol=1e-4)


def test_models_share_a_graph_and_sizes_share_folded_weights_until_the_model_goes():
    gc.collect()
    others = len(weights._folded)
    with torch.inference_mode():
        models = [small_network(), small_network()]
        run = compiled(lambda model, x: model(x))
        for batch in (8, 9, 8):
            for position in (0, 1):
                x = torch.randn(batch, 32, 8, 8)
                torch.testing.assert_close(run(models[position], x), models[position](x), rtol=1e-4, atol=1e-4)
            if batch == 8:
                held = {id(folded.latest[0]) for folded in weights._folded.values()}
            assert {id(folded.latest[0]) for folded in weights._folded.values()} == held
    memory = weakref.ref(models.pop()[0].weight.untyped_storage())
    gc.collect()
    assert memory() is None
    assert len(weights._folded) - others <= (len(held) - others) // 2


def test_a_compiled_optimizer():
    def train(compiler):
        torch.manual_seed(0)
        model = nn.Linear(4, 3)
        step = compiler(torch.optim.AdamW(model.parameters(), lr=0.1, foreach=True).step)
        for _ in range(3):
            model(torch.randn(5, 4)).square().sum().backward()
            step()
        return list(model.parameters())

    torch.testing.assert_close(train(lambda step: compiled(step, fullgraph=False)), train(lambda step: step))
    assert thor.torch_fallbacks() == {}
