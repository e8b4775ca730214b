"""Programs that are long, wide, deep or of many axes. Their cost is counted, never timed."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thor
from benchmarks.scaling import PROGRAMS
from support.counting import counted
from thor._testing import graph_text, interpreted

LENGTH = 20_000


def chain(x, length=LENGTH):
    for _ in range(length // 2):
        x = x * -1 + 1
    return x


def through_file(function, path, *args):
    thor.export(function, *args, path=path / "program.thor")
    return thor.load(path / "program.thor")


def test_a_long_chain_of_equal_steps_shares_its_kernels(device):
    x = np.arange(100, dtype=np.float32)
    with counted() as growth:
        assert_array_equal(thor.jit(chain, device=device)(x), x)
    assert growth["compilations"] <= 4


def test_a_long_chain_of_different_steps(rng):
    function, _ = PROGRAMS["different_steps"](LENGTH)
    x, y = rng.uniform(-1, 1, (2, 4))
    assert_array_equal(thor.jit(function)(x, y), function(x, y))


def test_a_chain_deeper_than_pythons_recursion_under_grad_and_vmap_through_a_file(tmp_path):
    function = thor.vmap(thor.value_and_grad(lambda x: chain(x * x, 2000).sum()))
    x = np.arange(6.0).reshape(2, 3)
    values, gradients = through_file(function, tmp_path, x)(x)
    assert_array_equal(values, (x * x).sum(axis=1))
    assert_array_equal(gradients, 2 * x)


def test_a_thread_with_a_small_stack_plans_compiles_prints_and_frees_a_long_chain():
    script = f"""
        import threading, numpy as np, thor

        def chain(x, length):
            for _ in range(length):
                x = abs(x) + 1
            return x

        def work():
            x = np.zeros(3)
            print(chain(thor.asarray(x), {LENGTH // 2}))
            chain(thor.asarray(x), {LENGTH // 2})  # Freed without ever being computed.
            print(len(thor.jit(chain).plan(x, 300, target="sm_90").kernels))

        threading.stack_size(96 * 1024)
        threading.Thread(target=work).start()
    """
    run = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["[10000. 10000. 10000.]", "3"], run.stderr


def mix(*arrays):
    total = sum(arrays)
    return [array * total for array in arrays]


def test_600_inputs_and_outputs(device, rng):
    arrays = list(rng.integers(-3, 4, (600, 5)).astype(np.float32))
    assert_array_equal(thor.jit(mix, device=device)(*arrays), mix(*arrays))


def test_600_inputs_and_outputs_lazily_transformed_and_through_a_file(rng, tmp_path):
    batch = rng.integers(-3, 4, (600, 5)).astype(np.float32)
    lazy = mix(*map(thor.asarray, batch))
    thor.eval(*lazy)
    assert_array_equal(lazy, mix(*batch))
    gradient = thor.vmap(thor.grad(lambda arrays: sum(mix(*arrays))))
    assert_array_equal(through_file(gradient, tmp_path, list(batch))(list(batch)), [2 * batch.sum(axis=0)] * 600)


def test_writes_find_the_few_aliases_among_600_arguments():
    def step(arrays):
        for array in arrays:
            array += 1

    def views(memory):
        return [*memory.reshape(598, 4), memory[2:10], memory[-3:]]

    ours, expected = np.zeros((2, 598 * 4))
    compiled = thor.jit(step)
    compiled(views(ours))
    step(views(expected))
    assert_array_equal(ours, expected)
    apart = [view.copy() for view in views(np.zeros(598 * 4))]
    compiled(apart)
    assert (np.concatenate(apart) == 1).all()


#: Each reads its argument twice.
DOUBLINGS = {
    "reuse": lambda x: x * 0.25 + x * 0.75,
    "views": lambda x: (x[::-1] + x[:, ::-1]) / 2,
    "transposes": lambda x: x * 0.99 + x.T * 0.01,
    "reshapes": lambda x: x.reshape(4, 16).T.reshape(8, 8) * 0.01 + x * 0.99,
    "concatenations": lambda x: np.concatenate([x[3:], x[:3]]),
    "reductions": lambda x: x.mean(axis=0) * 0.5 + x.mean(axis=1, keepdims=True) * 0.5,
    "where": lambda x: np.where(np.tri(8, dtype=bool), x.T, x[::-1]),
}


@pytest.mark.parametrize("name", DOUBLINGS)
def test_a_graph_that_doubles_at_each_of_60_levels(name, rng, tmp_path):
    def function(x):
        for _ in range(60):
            x = DOUBLINGS[name](x)
        return x

    x, weights = rng.uniform(1, 2, (2, 8, 8))
    assert_allclose(through_file(function, tmp_path, x)(x), function(x))
    assert_allclose(np.asarray(function(thor.asarray(x))), function(x))
    gradient = interpreted(thor.vmap(thor.grad(lambda x: (function(x) * weights).sum())))(x[None])
    assert_allclose((gradient * x).sum(), (function(x) * weights).sum())  # It is linear.
    kernels = thor.jit(function).plan(x, target="sm_90").kernels
    assert sum(len(kernel.source) for kernel in kernels) < 60 * 20_000


ORDER = np.random.default_rng(0).permutation(64).tolist()
ON_64_AXES = {
    "contiguous": lambda x: x * 2 + 1,
    "permuted": lambda x: x.transpose(ORDER).copy(),
    "broadcast": lambda x: x + x.T,
    "reduced": lambda x: x.sum(axis=tuple(range(0, 64, 3))),
    "complex": lambda x: x * 1j,
}


@pytest.mark.parametrize("name", ON_64_AXES)
def test_64_axes(name, device, rng):
    x = rng.integers(0, 9, (2, *(1,) * 9) * 6 + (1, 1, 3, 1)).astype(np.float32)
    assert_array_equal(thor.jit(ON_64_AXES[name], device=device)(x), ON_64_AXES[name](x), strict=True)


def test_64_axes_lazily_transformed_and_through_a_file(rng, tmp_path):
    x = rng.standard_normal((2, *(1,) * 20) * 3 + (3,))
    assert_array_equal(np.asarray(thor.asarray(x).T * 2), x.T * 2, strict=True)
    assert_array_equal(through_file(thor.vmap(thor.grad(lambda x: (x * x).sum())), tmp_path, x)(x), 2 * x, strict=True)


def work_of(name, operations):
    """The Python calls that tracing makes, the nodes that it leaves, and the bytes that the plan moves."""
    function, arguments = PROGRAMS[name](operations)
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        graph = graph_text(function, *arguments)
    finally:
        sys.setprofile(None)
    kernels = thor.jit(function).plan(*arguments).kernels
    return np.array([calls, graph.count("\n"), sum(kernel.bytes_moved for kernel in kernels)])


@pytest.mark.parametrize("name", ["many_arrays", "stencil", "column_updates", "grad_layers", "grad_traced_updates"])
def test_work_grows_in_proportion(name):
    work_of(name, 40)  # Imports and caches.
    assert (work_of(name, 600) / work_of(name, 200) < 3.4).all()


def test_a_loop_over_columns_compiles_few_kernels(rng):
    def sweep(x):
        y = x.copy()
        for column in range(1, x.shape[1]):
            y[:, column] -= y[:, 0] * y[:, column - 1]
        return y

    x = rng.uniform(0, 1, (300, 40))
    kernels = thor.jit(sweep).plan(x).kernels
    assert len({kernel.source for kernel in kernels[10:]}) == 1  # Only the first few columns are near the first.
    assert_array_equal(thor.jit(sweep)(x), sweep(x))


def test_no_kernel_grows_with_the_pieces_of_a_stack():
    def largest_kernel(operations):
        function, arguments = PROGRAMS["stacked_rows"](operations)
        return max(len(kernel.source) for kernel in thor.jit(function).plan(*arguments).kernels)

    assert largest_kernel(2400) < 1.5 * largest_kernel(800)
