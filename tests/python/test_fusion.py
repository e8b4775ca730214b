"""What the planner fuses, and what it refuses. A lost fusion gives the right numbers, so these check plans too."""

import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same

TARGETS = ["cpu", "sm_90"]


def spec(*shape):
    return thor.spec(shape, "float32")


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def layer_norm_with_statistics(x):
    mean = x.mean(axis=-1, keepdims=True)
    scale = 1 / np.sqrt(((x - mean) ** 2).mean(axis=-1, keepdims=True) + 1e-5)
    return (x - mean) * scale, mean, scale


def jacobi(u):
    out = np.zeros_like(u)
    out[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return out


def blur(x):
    padded = np.pad(x, 1)
    return sum(padded[i : i + x.shape[0], j : j + x.shape[1]] for i in range(3) for j in range(3)) / 9


def nearest(points, centres):
    return ((points[:, None] - centres[None]) ** 2).sum(axis=-1).min(axis=1)


ONE_KERNEL = {
    "independent results of one input": (lambda x: (np.sin(x), np.cos(x)), [(300, 70)]),
    "reductions of one row": (lambda x: (x.min(axis=1), x.max(axis=1), (x * x).sum(axis=1)), [(3000, 70)]),
    "a result and its row sums": (lambda x: (np.exp(x), np.exp(x).sum(axis=1)), [(3000, 70)]),
    "a norm and its statistics": (layer_norm_with_statistics, [(3000, 201)]),
    "softmax twice": (lambda x: softmax(softmax(x)), [(3000, 201)]),
    "rows of three": (lambda x: x / np.sqrt((x * x).sum(axis=1, keepdims=True)), [(5000, 3)]),
    "a reduction inside a reduction": (nearest, [(9000, 21), (33, 21)]),
    "a reduction over two axes": (lambda x: x - x.mean(axis=(1, 2), keepdims=True), [(3000, 9, 11)]),
    "a scan between maps": (lambda x: np.tanh(np.cumsum(x * 0.1, axis=1)), [(3000, 70)]),
    "a scan inside a reduction": (lambda x: np.cumsum(x, axis=1).max(axis=1), [(3000, 70)]),
    "a scan of a softmax": (lambda x: np.cumsum(softmax(x), axis=1), [(3000, 70)]),
    "a reshape of a transpose": (lambda x: np.exp(x.T.reshape(-1)), [(30, 70)]),
    "unequal pieces": (lambda a, b: np.concatenate([np.exp(a), b * 2]), [(31, 70), (17, 70)]),
    "a scratch array": (jacobi, [(67, 93)]),
    "a padded stencil": (blur, [(67, 93)]),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_it_is_one_kernel_with_no_temporaries(device, rng, name):
    function, shapes = ONE_KERNEL[name]
    arrays = [rng.standard_normal(shape, dtype=np.float32) for shape in shapes]
    compiled = thor.jit(function, device=device)
    results, exact = compiled(*arrays), function(*(array.astype(np.float64) for array in arrays))
    for actual, expected in zip(*((results, exact) if isinstance(exact, tuple) else ([results], [exact])), strict=True):
        assert_close(actual, expected)
    for target in TARGETS:
        plan = compiled.plan(*arrays, target=target)
        assert (len(plan.kernels), plan.peak_bytes) == (1, 0), str(plan)


def three_neighbours(x):
    y = np.tanh(np.exp(np.sin(x)))
    return y[:-2] + y[1:-1] + y[2:]


REFUSED = {
    "split to run in parallel": (lambda x: x.sum(), [(3_000_000,)]),
    "too few rows to run in parallel": (lambda x: x - x.max(), [(3_000_000,)]),
    "cheaper than computing it": (three_neighbours, [(3_000_000,)]),
    "its reader's rows do not": (lambda x: np.cumsum(np.cumsum(x, axis=0), axis=1), [(300, 70)]),
    "not read in order": (lambda x: np.cumsum(x, axis=1)[:, ::2] + x[:, 1::2], [(300, 70)]),
    "one piece of a larger array": (lambda x: np.concatenate([x.sum(axis=1), x[0]]), [(300, 70)]),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_boundary_says_why_it_is_there(device, rng, reason):
    function, shapes = REFUSED[reason]
    arrays = [rng.uniform(0, 1, shape).astype(np.float32) for shape in shapes]
    compiled = thor.jit(function, device=device)
    assert_close(compiled(*arrays), function(*(array.astype(np.float64) for array in arrays)))
    assert reason in str(compiled.plan(*arrays, target="cpu"))


def test_rows_and_columns_of_one_array_do_not_share_a_row_kernel(device, rng):
    def centre(x):
        return x - x.mean(axis=0, keepdims=True) - x.mean(axis=1, keepdims=True)

    x = rng.standard_normal((500, 500), dtype=np.float32)  # Square, so that only the axes tell them apart.
    compiled = thor.jit(centre, device=device)
    assert_close(compiled(x), centre(x.astype(np.float64)))
    assert len(compiled.plan(x).kernels) > 1


def test_an_index_that_is_sliced_away_is_still_checked(device):
    with pytest.raises(IndexError, match="7"):
        thor.jit(lambda x, i: x[i][:1] * 2, device=device)(np.ones(3), np.array([0, 7]))


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_are_named_for_their_kind(target):
    functions = {"map": lambda x: x + 1, "reduce": softmax, "scan": lambda x: np.cumsum(x, axis=1)}
    for kind, function in functions.items():
        assert [kernel.kind for kernel in thor.jit(function).plan(spec(4000, 50), target=target).kernels] == [kind]


def test_a_plan_counts_bytes_and_operations():
    (kernel,) = thor.jit(lambda x, bias: (x + bias) * x).plan(spec(100, 30), spec(30)).kernels
    assert (kernel.bytes_moved, kernel.flops) == (4 * (3000 + 30 + 3000), 2 * 3000)


def test_updating_part_of_an_argument_moves_only_that_part(device):
    def bump(x):
        x[10:20] += 1

    x = np.zeros((1000, 8), np.float32)
    compiled = thor.jit(bump, device=device)
    assert [kernel.bytes_moved for kernel in compiled.plan(x).kernels] == [2 * x[10:20].nbytes]
    compiled(x)
    assert x.sum() == x[10:20].sum() == 80


def test_an_update_that_reads_its_own_row_needs_no_copy(device, rng):
    def centre(x):
        x -= x.mean(axis=1, keepdims=True)

    x = rng.standard_normal((300, 70), dtype=np.float32)
    exact = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    compiled = thor.jit(centre, device=device)
    assert compiled.plan(x).peak_bytes == 0
    compiled(x)
    assert_close(x, exact)


def test_a_long_chain_is_cut_into_pieces_that_share_code_and_space():
    def chain(x):
        for _ in range(5000):
            x = x * 0.999 + 1
        return x

    plan = thor.jit(chain).plan(spec(1024))
    assert len(plan.kernels) > 10
    assert len({kernel.source for kernel in plan.kernels}) <= 3
    assert plan.peak_bytes == 2 * 4096


def test_a_graph_that_doubles_at_each_level_is_not_expanded(device):
    def smooth(x):
        for _ in range(60):
            x = x[1:] * 0.5 + x[:-1] * 0.5
        return x

    x = np.arange(200, dtype=np.float32) ** 2
    assert_same(thor.jit(smooth, device=device)(x), smooth(x))


def test_hundreds_of_pieces_concatenate(device):
    def join(pieces):
        return np.concatenate([piece * 2 for piece in pieces])

    pieces = [np.full(1 + k % 3, k, np.float32) for k in range(200)]
    assert_same(thor.jit(join, device=device)(pieces), join(pieces))


def test_thor_debug_prints_each_stage(monkeypatch, capfd):
    monkeypatch.setenv("THOR_DEBUG", "1")
    thor.jit(softmax).plan(spec(8, 100))
    stages = [line.split()[2] for line in capfd.readouterr().err.splitlines() if line.startswith("== thor:")]
    assert stages[0] == "trace"
    assert stages[-5:] == ["plan-fusion", "lower", "schedule", "emit", "plan"]
