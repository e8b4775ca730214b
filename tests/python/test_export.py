"""`thor.export` and `thor.load`: what a program takes and gives, and the code that it brings."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import thor
from support import stored_programs
from support.compare import assert_close, assert_same
from support.counting import counted
from thor import _nest
from thor._commands import main
from thor._testing import interpreted

ROWS = thor.spec(("batch", 24), "float32")
WEIGHTS = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(24, 40), (40,), (40, 8)]]
BATCHES = (1, 7, 300)

FRESH_PROCESS = """
import json, sys, numpy as np, thor
path, device, *batches = sys.argv[1:]
program = thor.load(path, device=device)
results = [program(np.random.default_rng(n).standard_normal((n, 24), np.float32)) for n in map(int, batches)]
print(json.dumps({**thor.stats(), "bits": [result.tobytes().hex() for result in results]}))
"""


def mlp(x):
    first, bias, second = WEIGHTS
    return np.maximum(x @ first + bias, 0) @ second


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 24), np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.thor"


@pytest.fixture
def stored(path):
    """Exports and loads a function, by default with no code."""

    def round_trip(function, *specs, targets=()):
        thor.export(function, *specs, path=path, targets=targets)
        return thor.load(path)

    return round_trip


@pytest.fixture(scope="module")
def mlp_file(tmp_path_factory, pytestconfig):
    path = tmp_path_factory.mktemp("export") / "mlp.thor"
    thor.export(mlp, ROWS, path=path, targets=[thor._thor.find_device(pytestconfig.getoption("device")).target])
    return path


def test_a_fresh_process_gives_the_same_bits_with_no_trace_and_no_compilation(mlp_file, device, tmp_path):
    command = [sys.executable, "-c", FRESH_PROCESS, mlp_file, device, *map(str, BATCHES)]
    facts = json.loads(subprocess.check_output(command, env={**os.environ, "THOR_CACHE_DIR": str(tmp_path)}))
    assert (facts["traces"], facts["compilations"], facts["disk_hits"]) == (0, 0, 0)
    assert [entry for entry in tmp_path.rglob("*") if entry.is_file()] == []
    for batch, bits in zip(BATCHES, facts["bits"], strict=True):
        expected = thor.jit(mlp, device=device)(rows(batch))
        assert bits == expected.tobytes().hex()
        assert_close(expected, mlp(rows(batch).astype(np.float64)))


def test_the_file_holds_every_kernel_of_sizes_that_the_search_did_not_try(mlp_file, device, rng):
    loader, target = thor._export.read(mlp_file), thor._thor.find_device(device).target
    for batch in (2 ** rng.uniform(6, 30, 100)).astype(int).tolist():
        sources = thor._thor.kernel_sources(loader.graph({"batch": batch}, target), target, False)
        assert set(map(thor._export.digest, sources)) <= loader.code[target].keys(), batch


def test_arguments_of_any_layout_run_the_stored_code(mlp_file):
    program, x = thor.load(mlp_file), rows(9)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    with counted() as growth:
        for same in (np.asfortranarray(x), x[::-1].copy()[::-1], x.astype(">f4"), misaligned, thor.asarray(x)):
            assert_same(np.asarray(program(same)), program(x))
    assert (growth["traces"], growth["compilations"], growth["disk_hits"]) == (0, 0, 0)


def test_stored_code_serves_only_its_own_program_and_version(path):
    def double(x):
        return x + x

    def lend_code(manifest):
        (code,), (own,) = other["code"].values(), manifest["code"].values()
        manifest["code"] = {target: dict.fromkeys(code, *own.values()) for target in other["code"]}
        manifest["nodes"] = other["nodes"]

    x, other = np.arange(100, dtype=np.int32), {}
    thor.export(double, x, path=path)
    stored_programs.rewrite(path, other.update)
    thor.export(lambda x: x * x, x, path=path)
    stored_programs.rewrite(path, lend_code)  # The graph now doubles, and the code squares.
    assert_same(thor.load(path)(x), x * x)
    assert_same(thor.load(path, recompile=True)(x), x + x)
    assert_same(thor.jit(double)(x), x + x)
    stored_programs.rewrite(path, lambda manifest: manifest.update(thor="0.0.99"))
    assert_same(thor.load(path)(x), x + x)


def test_a_machine_that_no_stored_code_fits_compiles_from_the_graph(stored):
    x = np.arange(5, dtype=np.uint16)
    program = stored(lambda x: (x ^ 77) // 3 - x, x, targets="sm_89")
    with counted() as growth:
        assert_same(program(x), (x ^ 77) // 3 - x)
    assert (growth["traces"], growth["compilations"]) == (0, 1)


def test_the_bodies_of_loops_and_scalar_arguments_are_stored_too(path, tmp_path):
    def halvings(x, limit, rate):
        return thor.while_loop(lambda y: y.max() > limit, lambda y: y * rate, x)

    thor.export(halvings, thor.spec(40, "float32"), thor.spec((), "float32"), 0.1, path=path)
    script = """
import sys, numpy as np, thor
for limit in (np.float32(3), np.array(3, np.float32)):
    print(thor.load(sys.argv[1])(np.full(40, 16, np.float32), limit, 0.5)[0], thor.stats()["compilations"])
"""
    environment = {**os.environ, "THOR_CACHE_DIR": str(tmp_path / "empty")}
    assert subprocess.check_output([sys.executable, "-c", script, path], env=environment).split() == [b"2.0", b"0"] * 2


@pytest.mark.parametrize("n", [1, 2, 5])
def test_every_kind_of_node_and_nest_comes_back(stored, n):
    program = interpreted(stored(stored_programs.everything, *stored_programs.SPECS))
    arguments = stored_programs.arguments(n)
    actual, expected = program(*arguments), interpreted(stored_programs.everything)(*stored_programs.arguments(n))
    assert _nest.map_leaves(type, actual) == _nest.map_leaves(type, expected)
    assert actual["moments"]._fields == ("mean", "spread")
    assert actual["plain"][:3] == (2 * n + 1, None, 1.5)
    assert actual["plain"][3] is arguments[1]["count"]
    for own, reference in zip(_nest.leaves(actual), _nest.leaves(expected), strict=True):
        np.testing.assert_array_equal(own, reference, strict=True)


def test_captured_arrays_become_constants(stored):
    scale = np.full(3, 2.0)
    program = interpreted(stored(lambda x: x * scale, thor.spec(3, "float64")))
    scale[:] = 5
    assert_same(program(np.ones(3)), np.full(3, 2.0))


def test_a_written_argument_is_updated_unless_another_shares_its_memory(stored):
    def add_into(total, x):
        total += x

    program = stored(add_into, *[thor.spec("n", "int64")] * 2)
    memory = np.arange(8)
    program(memory[:4:2], memory[4:6])
    assert memory.tolist() == [4, 1, 7, 3, 4, 5, 6, 7]
    with pytest.raises(ValueError, match="shares memory with another"):
        program(memory[1:], memory[:-1])


def test_a_loaded_program_pickles_and_composes(mlp_file, stored):
    program, x = thor.load(mlp_file), rows(3)
    assert_same(pickle.loads(pickle.dumps(program))(x), program(x))
    gradients = [interpreted(thor.grad(lambda x, f=f: f(x).sum()))(x) for f in (program, mlp)]
    assert_same(*gradients)
    twice = stored(lambda x: program(np.concatenate([x, x])), ROWS)
    assert_same(interpreted(twice)(x), interpreted(mlp)(np.concatenate([x, x])))
    assert_close(interpreted(thor.vmap(program))(x[:, None])[:, 0], program(x))


def test_a_jitted_function_keeps_its_options(stored):
    function = thor.jit(lambda x, a, b: x * a + (1 if b > 0 else 0), fast_math=True, static_argnames="a")
    program = stored(function, thor.spec(3, "float32"), 2.0, 3.0)
    x = np.ones(3, np.float32)
    assert program.plan(x, 2.0, 3.0).kernels[0].source == function.plan(x, 2.0, 3.0).kernels[0].source
    for others in [(2.5, 3.0), (2.0, 4.0)]:  # One is static by name, and the other because Python read it.
        with pytest.raises(ValueError, match="exported for the fixed value"):
            program(x, *others)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda x, d: (x,), TypeError, "takes 2 arguments by position, but was given 1"),
        (lambda x, d: (x.astype("f8"), d), TypeError, r"argument 0 is float64 \(2, 3\).* float32 \('n', 3\)"),
        (lambda x, d: (x[:, :2], d), ValueError, r"argument 0 is float32 \(2, 2\)"),
        (lambda x, d: (x[0], d), ValueError, r"argument 0 is float32 \(3,\)"),
        (lambda x, d: (x[:0], d), ValueError, "'n' must be 1 or more"),
        (lambda x, d: (x[:1], d), ValueError, r"argument 1\['y'\]\[0\] is float32 \(2, 3\), which differ in .*'n'"),
        (lambda x, d: (x, {"z": 1}), TypeError, r"a dict of \['z'\]"),
        (lambda x, d: (x, {"y": [x]}), TypeError, "a tuple or list of 2"),
        (lambda x, d: (x, {"y": [x, 1]}), TypeError, "a Python float"),
        (lambda x, d: (1.0, d), TypeError, "argument 0 is float, but"),
    ],
)
def test_arguments_that_do_not_fit_are_named(stored, change, error, words):
    spec, x = thor.spec(("n", 3), "float32"), np.ones((2, 3), np.float32)
    program = stored(lambda x, d: x + d["y"][0] * d["y"][1], spec, {"y": [spec, 1.0]})
    with pytest.raises(error, match=words):
        program(*change(x, {"y": [x, 1.0]}))


def test_what_a_file_cannot_hold_is_refused_and_nothing_is_written(path):
    state = np.zeros(24, np.float32)
    for function, specs, words in [
        (lambda x: np.add(state, x.sum(0), out=state), [ROWS], "writes to an array that it captures"),
        (lambda x: x + np.random.rand(), [ROWS], "random generator"),
        (lambda x, f: f(x), [ROWS, np.exp], "ufunc.*functools.partial"),
        (lambda x: (x, object()), [ROWS], "object"),
        (ROWS, [], "needs a function"),
    ]:
        with pytest.raises(TypeError, match=words):
            thor.export(function, *specs, path=path)
    with pytest.raises(ValueError, match="'gpu' is unknown"):
        thor.export(mlp, ROWS, path=path, targets=["gpu"])
    with pytest.raises(FileNotFoundError):
        thor.export(mlp, ROWS, path=path / "missing" / "mlp.thor")
    assert list(path.parent.iterdir()) == []


def test_explain_prints_the_signature_the_code_and_the_plan(mlp_file, capsys):
    assert main(["explain", str(mlp_file), "batch=500"]) == 0
    text = capsys.readouterr().out
    assert f"mlp({ROWS})" in text
    assert f"code for {thor.devices()[0].target}" in text
    assert str(thor.jit(mlp).plan(rows(500))).partition("\n")[0] in text
    assert "f32[500, 24]" in text
    for arguments, words in [([str(mlp_file), "n=3"], "no dimension 'n'"), ([f"{mlp_file}x"], "cannot read")]:
        assert main(["explain", *arguments]) == 1
        assert words in capsys.readouterr().err
