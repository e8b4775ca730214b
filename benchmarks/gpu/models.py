"""The four real architectures through `torch.compile(backend="thor")`, with random weights: there is no network."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

from benchmarks.gpu.races import Settings, StepError, Worker
from benchmarks.gpu.report import Report
from benchmarks.models import TOLERANCE, relative_error

#: The class in `transformers`, how its configuration differs from the default, and the shape of one example.
ARCHITECTURES: dict[str, tuple[str, dict[str, int], tuple[int, ...]]] = {
    "gpt2": ("GPT2LMHeadModel", {}, (128,)),
    "minilm": ("BertModel", {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}, (64,)),
    "resnet50": ("ResNetForImageClassification", {"num_labels": 1000}, (3, 224, 224)),
    "vit": ("ViTForImageClassification", {"num_labels": 1000}, (3, 224, 224)),
}
#: Each is an architecture and how it is run.
CHECKS = [*((name, "inference") for name in ARCHITECTURES), ("gpt2", "autocast"), ("minilm", "gradients")]
_TOLERANCES = {"inference": TOLERANCE, "autocast": 5e-2, "gradients": 1e-3}
_BATCH = 8
_REPEATS = 9


def _build(name: str, settings: Settings) -> tuple[Any, dict[str, Any]]:
    import torch
    import transformers

    kind, changes, shape = ARCHITECTURES[name]
    architecture = getattr(transformers, kind)
    model = architecture(architecture.config_class(**changes)).to(settings.peer_device).eval()
    shape = (max(1, round(_BATCH * settings.scale)), *shape)
    if model.main_input_name == "pixel_values":
        return model, {"pixel_values": torch.randn(shape, device=model.device)}
    tokens = torch.randint(model.config.vocab_size, shape, device=model.device)
    is_real = torch.arange(shape[1]) < shape[1] - 1 - torch.arange(shape[0])[:, None]
    return model, {"input_ids": tokens, "attention_mask": is_real.to(tokens)}


def check(name: str, manner: str, settings: Settings) -> tuple[float, dict[str, int], list[float]]:
    """Thor's error, what it left to PyTorch, and the seconds of its first call, of a warm one and of an eager one."""
    import torch

    import thor
    from thor._torch.backend import compile_graph

    torch.manual_seed(0)
    torch.compiler.reset()
    torch.backends.cudnn.allow_tf32 = False
    model, inputs = _build(name, settings)
    is_gpu = model.device.type == "cuda"

    def run(forward: Callable[..., Any]) -> Any:
        with torch.set_grad_enabled(manner == "gradients"):
            with torch.autocast(model.device.type, torch.bfloat16, enabled=manner == "autocast"):
                output = forward(**inputs)
            if manner != "gradients":
                return output
            found = torch.autograd.grad(output.pooler_output.square().sum(), list(model.parameters()))
        return {"gradients": torch.cat([gradient.flatten() for gradient in found])}

    def seconds(function: Callable[[], Any]) -> float:
        start = time.perf_counter()
        function()
        if is_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    if is_gpu:  # Work on any other stream would not wait for the inputs.
        torch.cuda.synchronize()
        torch.cuda.set_stream(torch.cuda.Stream())
    ours, eager = (functools.partial(run, x) for x in (torch.compile(model, backend=compile_graph), model))
    first, error = seconds(ours), relative_error(ours(), eager())
    repeats = max(1, round(_REPEATS * settings.scale))
    warm = [statistics.median(seconds(function) for _ in range(repeats)) for function in (ours, eager)]
    return error, thor.torch_fallbacks(reset=True), [first, *warm]


def run_models(names: list[str], settings: Settings, report: Report) -> None:
    report.table(["Model", "Error", "Left to PyTorch", "First call, s", "thor, ms", "eager, ms"])
    worker = Worker()
    for name, manner in (pair for pair in CHECKS if pair[0] in names):
        title = f"{name}, {manner}"
        worker.send(check, name, manner, settings)
        try:
            error, fallbacks, (first, *warm) = worker.receive(report.seconds_left)
        except StepError as problem:
            report.log(f"{title}: {problem}")
            report.row([title, "failed", str(problem).strip().splitlines()[-1], "", "", ""])
            report.failures.append(title)
            continue
        times = [f"{first:.1f}", *(f"{each * 1e3:.2f}" for each in warm)]
        report.row([title, f"{error:.1e}", ", ".join(fallbacks) or "none", *times])
        if fallbacks or error > _TOLERANCES[manner]:
            report.failures.append(title)
    worker.close()
