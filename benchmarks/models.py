"""`torch.compile(backend="thor")` on pretrained models, against eager PyTorch and the default backend."""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from benchmarks import pretrained
from benchmarks.processes import process
from benchmarks.report import markdown

TASKS = ("inference", "generation", "tuning")
BACKENDS = ("thor", "inductor")
#: The largest difference from eager PyTorch, over the largest magnitude in the result.
TOLERANCE = 1e-4
_LOSS_TOLERANCE = 1e-3
_ROUNDS, _ROUND_SECONDS = 5, 0.4
_SETTLING_SECONDS = 0.1  # For one contestant's threads to stop spinning before the next starts.
_NEW_TOKENS = 32
_STEPS, _BATCH, _CHAPTERS = 20, 8, ("types", "compound")

#: In a contestant's process, its warm calls by name.
_calls: dict[str, Callable[[], Any]] = {}


class FirstCall(NamedTuple):
    seconds: float
    error: float
    fallbacks: dict[str, int]


class Section(NamedTuple):
    text: str
    is_right: bool


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def relative_error(result: Any, expected: Any) -> float:
    """The largest over the tensors of a model's output. A NaN counts as infinite."""
    pairs = [(result[name].float(), tensor.float()) for name, tensor in expected.items() if hasattr(tensor, "shape")]
    return max(float(((x - y).abs().max() / y.abs().max()).nan_to_num(float("inf"))) for x, y in pairs)


def _fallbacks() -> dict[str, int]:
    import thor

    return dict(thor.torch_fallbacks(reset=True))


def _listing(fallbacks: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in fallbacks.items()) or "none"


def _first_call(name: str, backend: str) -> FirstCall:
    import torch

    torch.set_grad_enabled(False)
    model, inputs = pretrained.load(name), pretrained.inputs(name)
    expected = model(**inputs)  # First, so that neither backend pays for reading the weights from disk.

    def compile_and_call() -> Any:
        _calls[backend] = functools.partial(torch.compile(model, backend=backend), **inputs)
        return _calls[backend]()

    _calls["eager"] = functools.partial(model, **inputs)
    seconds, result = _timed(compile_and_call)
    return FirstCall(seconds, relative_error(result, expected), _fallbacks())


def _warm_calls(contestant: str) -> list[float]:
    time.sleep(_SETTLING_SECONDS)
    _calls[contestant]()
    times: list[float] = []
    while sum(times) < _ROUND_SECONDS:
        times.append(_timed(_calls[contestant])[0])
    return times


@contextmanager
def _process_with_empty_caches() -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        # The default backend keeps its precompiled headers in the temporary folder.
        settings = dict.fromkeys(("THOR_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"), folder)
        with process("tuned", settings) as executor:
            yield executor


def _race(name: str, backends: Sequence[str]) -> tuple[dict[str, FirstCall], dict[str, float]]:
    """The contestants take turns, so that a change in the machine's speed falls on all."""
    with ExitStack() as stack:
        workers = {backend: stack.enter_context(_process_with_empty_caches()) for backend in backends}
        firsts = {backend: worker.submit(_first_call, name, backend).result() for backend, worker in workers.items()}
        workers["eager"] = workers[backends[-1]]
        times: dict[str, list[float]] = {contestant: [] for contestant in workers}
        for _ in range(_ROUNDS):
            for contestant, worker in workers.items():
                times[contestant] += worker.submit(_warm_calls, contestant).result()
    return firsts, {contestant: statistics.median(each) for contestant, each in times.items()}


def measure_inference(names: Sequence[str], with_default: bool) -> Section:
    rows, speedups, is_right = [], [], True
    for name in names:
        firsts, warm = _race(name, BACKENDS if with_default else BACKENDS[:1])
        ours = firsts["thor"]
        is_right &= ours.error <= TOLERANCE
        row = [
            name,
            f"{ours.error:.1e}",
            _listing(ours.fallbacks),
            *(f"{warm[x] * 1e3:.1f}" for x in ("eager", "thor")),
        ]
        row.append(f"{ours.seconds:.1f}")
        if theirs := firsts.get("inductor"):
            speedups.append(warm["inductor"] / warm["thor"])
            row += [f"{warm['inductor'] * 1e3:.1f}", f"{theirs.seconds:.1f}"]
            row += [f"{speedups[-1]:.2f}", f"{ours.seconds / theirs.seconds:.2f}"]
        rows.append(row)
        print(*row, sep="  ", file=sys.stderr, flush=True)
    header = ["Model", "Error", "Left to PyTorch", "Eager, ms", "Thor, ms", "Thor's first call, s"]
    header += ["Default, ms", "Default's first call, s", "Speed-up", "First call's share"] * with_default
    text = f"### Pretrained models\n\n{markdown(header, rows)}"
    if speedups:
        mean = statistics.geometric_mean(speedups)
        text += f"\n\nGeometric mean of the speed-ups: **{mean:.2f}**. Lowest: {min(speedups):.2f}."
    return Section(text, is_right)


def measure_generation() -> Section:
    import torch

    import thor

    model, prompt = pretrained.load("gpt2"), pretrained.tokenizer("gpt2")(pretrained.PROMPT, return_tensors="pt")
    generate = functools.partial(model.generate, **prompt, max_new_tokens=_NEW_TOKENS, do_sample=False)
    expected = generate()
    eager_seconds, _ = _timed(generate)

    model.compile(backend="thor")
    graphs = torch._dynamo.utils.counters["stats"]
    built = [0]  # After each token, how many graphs and kernels have been compiled.
    model.register_forward_hook(
        torch.compiler.disable(lambda *_: built.append(graphs["unique_graphs"] + thor.stats()["compilations"]))
    )
    first_seconds, tokens = _timed(generate)
    compiling = [str(step) for step in range(1, len(built)) if built[step] > built[step - 1]]
    seconds, _ = _timed(generate)
    is_same = bool(torch.equal(tokens, expected))
    return Section(
        f"### GPT-2's greedy generation of {_NEW_TOKENS} tokens\n\n"
        f"The tokens are {'the same as' if is_same else '**not**'} eager's. Left to PyTorch: {_listing(_fallbacks())}. "
        f"Tokens that compiled anything: {', '.join(compiling)}. The first generation takes {first_seconds:.1f} s and "
        f"the second {seconds:.2f} s, against eager's {eager_seconds:.2f} s.",
        is_same,
    )


def _tuning_steps(backend: str | None, dropout: float) -> Iterator[tuple[float, float]]:
    """Teaches MiniLM which chapter a paragraph is from. It gives each step's time and loss."""
    import torch

    torch.manual_seed(0)
    options = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    model = pretrained.load("minilm", "AutoModelForSequenceClassification", **options).train()
    forward = torch.compile(model, backend=backend) if backend else model
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    chapters = [pretrained.paragraphs(chapter) for chapter in _CHAPTERS]
    labels = torch.arange(_BATCH) % len(chapters)
    texts = [chapters[k % len(chapters)] for k in range(_STEPS * _BATCH)]
    encoded = pretrained.encode([chapter[k // len(chapters) % len(chapter)] for k, chapter in enumerate(texts)])

    def step(batch: dict[str, Any]) -> float:
        loss = forward(**batch, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    for start in range(0, _STEPS * _BATCH, _BATCH):
        time.sleep(_SETTLING_SECONDS)
        yield _timed(functools.partial(step, {name: x[start : start + _BATCH].clone() for name, x in encoded.items()}))


def measure_tuning() -> Section:
    rows, gaps = [], {}
    for dropout in (0.0, 0.1):
        steps = list(zip(_tuning_steps(None, dropout), _tuning_steps("thor", dropout), strict=True))
        eager, ours = (statistics.median(step[side][0] for step in steps) for side in (0, 1))
        gaps[dropout] = max(abs(theirs[1] - own[1]) for theirs, own in steps)
        losses = [f"{steps[0][side][1]:.4f} to {steps[-1][side][1]:.4f}" for side in (0, 1)]
        times = [f"{eager * 1e3:.0f}", f"{ours * 1e3:.0f}", f"{eager / ours:.2f}"]
        rows.append([f"{dropout:g}", *losses, f"{gaps[dropout]:.1e}", _listing(_fallbacks()), *times])
    header = ["Dropout", "Eager's loss", "Thor's loss", "Largest gap", "Left to PyTorch", "Eager, ms", "Thor, ms"]
    return Section(
        f"### {_STEPS} steps of fine-tuning MiniLM\n\n{markdown([*header, 'Speed-up'], rows)}\n\n"
        "A step includes AdamW's, which is eager. With dropout, the two draw different numbers.",
        gaps[0.0] <= _LOSS_TOLERANCE,
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with --only models").add_argument
    add("--models", nargs="+", choices=pretrained.MODELS, default=list(pretrained.MODELS), help="default: all")
    add("--tasks", nargs="+", choices=TASKS, default=TASKS, help="default: all")
    add("--no-default-backend", action="store_true", help="leave it out, since it takes minutes to compile")


def measure_models(options: argparse.Namespace) -> Iterator[Section]:
    if "inference" in options.tasks:
        yield measure_inference(options.models, not options.no_default_backend)
    for task, name, measure in (("generation", "gpt2", measure_generation), ("tuning", "minilm", measure_tuning)):
        if task in options.tasks and name in options.models:
            with _process_with_empty_caches() as worker:
                yield worker.submit(measure).result()
