"""Tiny versions, with random weights, of the architectures that the benchmarks run with pretrained ones."""

import copy

import pytest
import torch
import transformers
from compiling import assert_within_scale, compiled

import thor
from support.pictures import lines_of, parse

ENCODER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}


def gpt2():
    sizes = {"vocab_size": 99, "n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "initializer_range": 0.3}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=None)), text()


def bert():
    config = transformers.BertConfig(vocab_size=99, hidden_dropout_prob=0, attention_probs_dropout_prob=0, **ENCODER)
    return transformers.BertForSequenceClassification(config), text()


def resnet():
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1])
    return transformers.ResNetForImageClassification(config), {"pixel_values": torch.randn(2, 3, 32, 32)}


def vit():
    config = transformers.ViTConfig(image_size=32, patch_size=8, **ENCODER)
    return transformers.ViTForImageClassification(config), {"pixel_values": torch.randn(2, 3, 32, 32)}


def text():
    """The second row is padded on the left, so that under a causal mask its first queries see nothing."""
    is_real = torch.arange(12) >= torch.tensor([[0], [3]])
    return {"input_ids": torch.randint(99, (2, 12)), "attention_mask": is_real.long()}


@pytest.fixture(autouse=True)
def nothing_is_left_to_pytorch():
    torch.manual_seed(0)
    yield
    assert thor.torch_fallbacks() == {}


@pytest.mark.parametrize("build", [gpt2, bert, resnet, vit])
@torch.no_grad()
def test_inference(build):
    model, inputs = build()
    assert_within_scale(compiled(model.eval())(**inputs).logits, model(**inputs).logits)


@torch.no_grad()
def test_a_profile_draws_a_model_with_its_source_lines(tmp_path):
    def forward(x):
        hidden = linear(x)
        return torch.erfc(hidden).cumsum(0)

    linear = torch.nn.Linear(23, 37)
    with thor.profile() as profile:
        compiled(forward)(torch.ones(29, 23))
    profile.save(tmp_path / "plans.html")
    lines = lines_of(parse((tmp_path / "plans.html").read_text(encoding="utf-8")))
    assert "cumulative_sum" in lines["return torch.erfc(hidden).cumsum(0)"]
    assert "hidden = linear(x)" in lines


@torch.no_grad()
def test_the_fast_paths_of_torch_nn():
    def run(x, padding, causal):
        attended = attention(x, x, x, padding), attention(x, x, x, attn_mask=causal, average_attn_weights=False)
        return attended, attention(x, x, x, need_weights=False)[0], after(x, causal, padding), before(x)

    attention = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval()
    after = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    before = torch.nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True, norm_first=True).eval()
    inputs = torch.randn(2, 6, 16), torch.arange(6) > torch.tensor([[3], [5]]), torch.ones(6, 6).triu(1).bool()
    assert_within_scale(compiled(run)(*inputs), run(*inputs))


def test_greedy_generation_gives_the_same_tokens_and_stops_compiling():
    model, prompt = gpt2()[0], {name: rows[:1] for name, rows in text().items()}
    options = {"max_new_tokens": 32, "do_sample": False, "pad_token_id": 0}
    expected = model.eval().generate(**prompt, **options)
    assert len(expected[:, 12:].unique()) > 4
    model.forward, compilations = compiled(model.forward), []
    graphs = torch._dynamo.utils.counters["stats"]
    model.register_forward_hook(lambda *_: compilations.append((graphs["unique_graphs"], thor.stats()["compilations"])))
    assert torch.equal(model.generate(**prompt, **options), expected)
    assert compilations[2] == compilations[-1]


def test_fine_tuning_follows_the_loss_of_eager_mode():
    def losses(model, forward):
        optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
        for _ in range(20):
            loss = forward(**inputs, labels=torch.tensor([0, 1])).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    model, inputs = bert()
    twin = copy.deepcopy(model)
    expected = list(losses(twin, twin))
    assert expected[-1] < expected[0] * 0.8
    assert list(losses(model, compiled(model))) == pytest.approx(expected, rel=1e-3)
