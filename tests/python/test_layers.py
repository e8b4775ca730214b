"""Nothing flows backwards: a file includes or imports only from its own layer and from those before it."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "bindings/python/src/thor"

#: A file is in the part with the longest name that its path starts with. Parts in one set do not use each other.
CXX_LAYERS = [
    {"src/support", "kernels"},
    {"src/ir"},
    {"src/kernel"},
    {"src/runtime/launch.h"},  # What a schedule hands to the runtime.
    {"src/nest"},
    {"src/runtime"},
    {"src/fusion"},
    {"src/passes", "src/cpu", "src/cuda"},
    {"src"},  # The pipeline, and `calls`, which runs it again on each body.
    {"bindings/python/native"},
]

PYTHON_LAYERS = [
    {"_thor", "_build", "_limits"},
    {"_bytecode", "_dtypes", "_errors", "_nest"},
    {"_array/context", "_array/dispatch", "_host", "_host_dlpack", "_pickling", "_streams"},
    {"_tracing/user_code"},
    {"_origins"},
    {"_graph", "_backends", "_standard"},
    {"_exchange", "_info", "_spec"},
    {"_array"},
    {"_foreign"},
    {"_ops", "_random"},
    {"_tracing", "fft", "linalg", "random"},
    {"_jit", "nn"},
    {"_control", "_export", "_testing", "_transforms"},
    {"_dask", "_torch", "_torch_calls", "physical"},
    {"__init__"},
    {"_inspect"},
    {"_commands"},
    {"__main__"},
]


def violations(dependencies, layers):
    """Those of the (user, used) pairs of paths that go against `layers`."""
    ranks = {part: rank for rank, layer in enumerate(layers) for part in layer}

    def part_of(path):
        parts = [part for part in ranks if Path(path).is_relative_to(part)]
        assert parts, f"{path} is in no layer. Add it to {Path(__file__).name} and to docs/architecture.md."
        return max(parts, key=len)

    pairs = {(user, used): (part_of(user), part_of(used)) for user, used in dependencies}
    return [pair for pair, (user, used) in pairs.items() if user != used and ranks[user] <= ranks[used]]


def includes():
    for folder in ("src", "kernels", "bindings/python/native"):
        for file in (path for path in (ROOT / folder).rglob("*") if path.suffix in (".cpp", ".h", ".cuh")):
            for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                # The others are generated, or are a backend's own `table.h` and `config.h`.
                for header in filter(Path.exists, (file.parent / name, ROOT / "src" / name)):
                    yield str(file.relative_to(ROOT)), str(header.resolve().relative_to(ROOT.resolve()))


def imported_on_loading(statements):
    """An import in a function is how a lower layer hands over to an optional one, and one for types never runs."""
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            assert statement.level == 0, "Imports are absolute."
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)
        elif not isinstance(statement, ast.FunctionDef) and "TYPE_CHECKING" not in condition_of(statement):
            yield from imported_on_loading(ast.iter_child_nodes(statement))


def condition_of(statement):
    return ast.unparse(statement.test) if isinstance(statement, ast.If) else ""


def imports():
    for file in PACKAGE.rglob("*.py"):
        for name in imported_on_loading(ast.parse(file.read_text()).body):
            package, _, rest = name.partition(".")
            if package == "thor" and rest:
                yield str(file.relative_to(PACKAGE).with_suffix("")), rest.replace(".", "/")


@pytest.mark.parametrize(
    ("find", "layers", "known"),
    [
        (includes, CXX_LAYERS, ("src/compiler.cpp", "src/fusion/planner.h")),
        (imports, PYTHON_LAYERS, ("_array/tensor", "_array/memory")),
    ],
    ids=["includes", "imports"],
)
def test_dependencies_point_to_earlier_layers(find, layers, known):
    dependencies = set(find())
    assert known in dependencies
    assert sorted(violations(dependencies, layers)) == []


@pytest.mark.parametrize(
    "planted",
    [
        ("src/cpu/device.cpp", "src/cuda/driver.h"),
        ("src/cuda/device.cpp", "src/cpu/isa.h"),
        ("src/ir/graph.h", "src/passes/rebuild.h"),
        ("src/nest/nest.h", "src/runtime/plan.h"),
        ("src/fusion/planner.cpp", "src/compiler.h"),
    ],
)
def test_a_backward_include_is_found(planted):
    assert violations([planted], CXX_LAYERS) == [planted]
