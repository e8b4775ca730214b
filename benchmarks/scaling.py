"""How the time to trace, plan and compile grows with the size of a program. It should grow in proportion."""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.processes import in_new_process

SIZES = (2_000, 20_000)

Program = tuple[Callable[..., Any], list[Any]]  # A function and its arguments.


class Seconds(NamedTuple):
    trace: float
    plan: float
    compile: float


def _vector(length: int = 1000) -> Any:
    return np.linspace(0.1, 0.9, length, dtype=np.float32)


def equal_steps(operations: int) -> Program:
    def chain(x: Any) -> Any:
        for _ in range(operations // 2):
            x = x * 0.5 + 0.25
        return x

    return chain, [_vector()]


def different_steps(operations: int) -> Program:
    """No two stretches are alike, so no kernel serves twice."""
    steps = np.random.default_rng(0).choice(["add", "subtract", "multiply", "maximum"], operations).tolist()

    def chain(x: Any, y: Any) -> Any:
        for number, name in enumerate(steps):
            x = getattr(np, name)(x, y if number % 3 else 0.5)
        return x

    return chain, [_vector(), _vector()]


def many_arrays(operations: int) -> Program:
    """An optimiser's step, in place."""

    def step(weights: list[Any], gradients: list[Any]) -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= gradient * 0.1

    return step, [[_vector(16) for _ in range(operations // 2)] for _ in range(2)]


def many_readers(operations: int) -> Program:
    def readers(x: Any) -> Any:
        shared = np.exp(x)
        return [shared * (number + 2) for number in range(operations)]

    return readers, [_vector()]


def many_reductions(operations: int) -> Program:
    def normalise(x: Any) -> Any:
        for _ in range(operations // 2):
            x = x / x.sum(axis=-1, keepdims=True)
        return x

    return normalise, [_vector().reshape(10, 100)]


def stacked_rows(operations: int) -> Program:
    def rows(x: Any) -> Any:
        return np.stack([row.sum() for row in x])

    return rows, [_vector(operations * 25).reshape(-1, 50)]


def layers(operations: int) -> Program:
    def network(x: Any, weight: Any) -> Any:
        for _ in range(operations // 3):
            x = x + np.tanh(x @ weight)
        return x

    return network, [_vector(1024).reshape(32, 32)] * 2


def stencil(operations: int) -> Program:
    def heat(u: Any) -> Any:
        u = u.copy()
        for _ in range(operations // 10):
            u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        return u

    return heat, [_vector(10_000).reshape(100, 100)]


def column_updates(operations: int) -> Program:
    def recurrence(x: Any) -> Any:
        y = x.copy()
        for column in range(1, x.shape[1]):
            y[:, column] = y[:, column - 1] * 0.5 + x[:, column]
        return y

    return recurrence, [_vector(operations // 5 * 64).reshape(64, -1)]


def traced_updates(operations: int) -> Program:
    """Reads at fixed places, between updates at places that only the running program knows."""

    def fill(x: Any, places: Any) -> Any:
        y = x.copy()
        for row in range(len(places)):
            y[places[row]] = y[row] * 0.5
            y[row] += 1
        return y

    rows = operations // 8
    return fill, [_vector(rows * 64).reshape(rows, 64), np.arange(rows)[::-1].copy()]


def gradient_of(make: Callable[[int], Program]) -> Callable[[int], Program]:
    def program(operations: int) -> Program:
        import thor

        function, arguments = make(operations)
        return thor.grad(lambda *arrays: function(*arrays).sum()), arguments

    return program


_PLAIN = (equal_steps, different_steps, many_arrays, many_readers, stacked_rows, stencil)
_ALSO_DIFFERENTIATED = (many_reductions, layers, column_updates, traced_updates)
PROGRAMS: dict[str, Callable[[int], Program]] = {
    **{make.__name__: make for make in (*_PLAIN, *_ALSO_DIFFERENTIATED)},
    **{f"grad_{make.__name__}": gradient_of(make) for make in _ALSO_DIFFERENTIATED},
}


def measure(name: str, operations: int) -> Seconds:
    """Processor time, on all threads. Each phase is what it adds to those before."""
    import thor
    from thor import _thor
    from thor._jit import Tracer

    thor.jit(lambda x: thor.grad(lambda y: y[1:].sum())(x))(_vector())  # Loads modules and LLVM.
    function, arguments = PROGRAMS[name](operations)
    start = time.process_time()
    lowered = Tracer(function).lower(arguments, {})
    traced = time.process_time()
    _thor.make_plan(lowered.graph, "cpu", False)
    planned = time.process_time()
    lowered.load("cpu")
    return Seconds(traced - start, planned - traced, max(time.process_time() - planned - (planned - traced), 0))


def main(names: Sequence[str] = tuple(PROGRAMS)) -> int:
    small, large = SIZES
    print(f"Seconds to trace + plan + compile, with an empty cache. Linear growth is {large // small} times.\n")
    print(f"| Program | {small:,} operations | {large:,} operations | Growth |\n|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            times = [
                in_new_process(measure, name, size, settings={"THOR_CACHE_DIR": f"{cache}/{size}"}) for size in SIZES
            ]
        cells = [" + ".join(f"{phase:.2f}" for phase in seconds) for seconds in times]
        print(f"| `{name}` | {' | '.join(cells)} | {sum(times[1]) / sum(times[0]):.1f} |", flush=True)
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("-p", "--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), metavar="NAME")
    sys.exit(main(parser.parse_args().programs))
