"""Every public name can be looked up, by `help` and by a type checker. tests/types has what the checker then sees."""

import ast
import inspect
from pathlib import Path

import pytest

import thor

MODULES = [thor, thor.fft, thor.linalg, thor.nn, thor.physical, thor.random]


def is_thors(value):
    return getattr(value, "__module__", "").partition(".")[0] == "thor"


def public_members(kind):
    for owner in filter(is_thors, kind.__mro__):
        for name, member in vars(owner).items():
            is_method = isinstance(member, (property, classmethod)) or callable(member)
            if is_method and not name.startswith("_"):
                yield f"{kind.__name__}.{name}", member


def public_callables(module):
    for name in dir(module):
        if not name.startswith("_") and callable(value := getattr(module, name)) and is_thors(value):
            yield name, value
            if inspect.isclass(value):
                yield from public_members(value)


def undocumented(callables):
    """A docstring must say more than the name, and more than the signature that nanobind writes."""
    assert callables

    def says_something(name, value):
        lines = (value.__doc__ or "").splitlines()
        words = " ".join(line for line in lines if not line.startswith((f"{name}(self", "(self"))).split()
        return len([word for word in words if word.strip("`.") != name]) >= 2

    return [name for name, value in callables.items() if not says_something(name.rpartition(".")[2], value)]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_function_class_and_method_has_a_docstring(module):
    assert undocumented({module.__name__: module, **dict(public_callables(module))}) == []


def test_so_has_what_they_return():
    jitted = thor.jit(lambda x: x + 1)
    plan = jitted.plan(thor.spec(4, "float32"))
    kinds = [type(value) for value in (plan, plan.kernels[0], thor.devices()[0], thor.__array_namespace_info__())]
    members = {name: member for kind in kinds for name, member in [(kind.__name__, kind), *public_members(kind)]}
    assert undocumented({"plan": jitted.plan, **members}) == []


def test_a_docstring_that_only_repeats_the_name_does_not_count():
    def exp(x):
        """Elementwise `exp`."""

    assert undocumented({"exp": exp, "bare": lambda: None}) == ["exp", "bare"]


def test_a_type_checker_sees_each_name_that_loads_late_where_python_finds_it():
    source = ast.parse(Path(thor.__file__).read_text())
    (block,) = (node for node in source.body if ast.unparse(getattr(node, "test", node)) == "_typing.TYPE_CHECKING")
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    declared = {alias.name: node.module for node in imports for alias in node.names}
    late = {name: f"thor.{module}" for name, module in thor._LATE_NAMES.items()}
    assert declared == late | dict.fromkeys(thor._LATE_MODULES, "thor")
    assert set(thor._LATE_NAMES) <= set(thor.__all__)  # Or else strict checkers take the name to be private.
