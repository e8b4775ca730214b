"""Input past each limit of docs/limits.md is refused, within a cap on memory and time."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thor
from thor import _limits

ROOT = Path(__file__).parents[2]


def constant(path, name):
    return int(re.search(rf"\b{name} = ([\d']+);", (ROOT / path).read_text())[1].replace("'", ""))


#: By how each row of the table begins.
ROWS = {
    "Axes of an argument": _limits.MOST_AXES,
    "Axes of a complex array": _limits.MOST_AXES - 1,
    "Axes of a value": _limits.MOST_INNER_AXES,
    "Axes longer than one": constant("src/nest/expressions.h", "kMaxLoops"),
    "Bytes in an array": _limits.MOST_BYTES,
    "Operations in a trace": _limits.MOST_NODES,
    "Depth of branches": _limits.DEEPEST_BODIES,
    "Conditionals inside": _limits.MOST_CONDITIONALS,
    "Depth of tuples": _limits.DEEPEST_NEST,
    "Items in them": _limits.MOST_ITEMS,
}


def test_the_table_agrees_with_the_constants():
    table = (ROOT / "docs/limits.md").read_text().partition("|---|---|---|\n")[2].partition("\n\n")[0]
    stated = {}
    for line in table.splitlines():
        subject, figure = line.split(" | ")[:2]
        (name,) = [name for name in ROWS if subject.startswith(f"| {name}")]
        stated[name] = 2**63 - 1 if figure == "2⁶³ − 1" else int(figure.replace(",", ""))  # noqa: RUF001
    assert stated == ROWS
    assert constant("bindings/python/native/signature.cpp", "kDeepestNest") == _limits.DEEPEST_NEST
    assert constant("bindings/python/native/signature.cpp", "kMostItems") == _limits.MOST_ITEMS


CAPPED = """
import json, os, resource, sys
import numpy as np, thor

x = np.ones(3)

def repeated(step, value, times):
    for _ in range(times):
        value = step(value)
    return value

def recurse(x):
    return thor.cond(x.sum() > 0, lambda: recurse(x - 1), lambda: x)

def endless(x):
    while True:
        x = np.concatenate([x * 1j] * 2)[:3].imag

def doubling_conditionals(levels):
    from thor.physical import Expression as ex, Outputs
    return repeated(lambda y: Outputs.if_else(ex.input("p"), y, y), ex.outputs({"y": ex.input("x")}), levels)

circle = []
circle.append(circle)
deep = repeated(lambda nest: [nest], x, 100_000)
doubled = repeated(lambda nest: [nest, nest], x, 60)
twos = thor.spec((2,) * 45, np.int8)
thor.jit(lambda x: x + 1).plan(x)

for case in json.loads(sys.argv[1]):
    if os.fork() == 0:
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
        try:
            exec(case)
        except (ValueError, TypeError) as error:
            print(json.dumps([case, str(error)]), flush=True)
        finally:
            os._exit(0)
    os.wait()
"""

TAKING_A_NEST = [
    "thor.jit(len)({})",
    "thor.jit(len).plan({})",
    "thor.jit(lambda: {})()",
    "thor.eval({})",
    "thor.jit(lambda: thor.fori_loop(0, 2, max, {}))()",
    "thor.jit(lambda: thor.grad(len)({}))()",
    "thor.vjp(lambda x: {}, x)",
    "thor.jit(lambda: thor.vmap(len)({}))()",
    "thor.vmap(lambda x: {})(x)",
    "thor.export(len, {}, path='unwritten')",
    "thor.export(lambda: {}, path='unwritten')",
]
PAST_A_LIMIT = {
    "thor.jit(lambda x: x[(None,) * 64] + 1)(x)": "limit of 64",
    "np.asarray(thor.ones((1,) * 65) + x)": "limit of 64",
    "thor.jit(np.fft.fft)(np.ones((1,) * 64))": "limit of 63 axes",
    "thor.jit(lambda x: repeated(lambda y: y[None], x, 10**9))(x)": "limit of 192",
    "thor.jit(lambda a: np.tensordot(a, a, 20)).plan(twos)": "limit of 64 axes",
    "thor.jit(lambda x: repeated(lambda y: np.concatenate([y, y]), x, 70)[:3])(x)": "must fit in 63 bits",
    "thor.jit(lambda x: np.broadcast_to(x, (2**40, 2**40, 3)).sum())(x)": "must fit in 63 bits",
    "thor.jit(np.negative).plan(thor.spec(2**64, 'int8'))": "must fit in 63 bits",
    # The true limit takes too long to reach in every run of the tests.
    "thor._limits.MOST_NODES = 20_000; thor.jit(endless)(x)": "limit of 20000 operations",
    "thor.jit(recurse)(x)": "limit of 64 levels",
    "doubling_conditionals(60).compile()": "limit of 1000",
    **{
        call.format(nest): message
        for nest, message in [("circle", "200 levels"), ("doubled", "1000000 items")]
        for call in TAKING_A_NEST
    },
    "thor.jit(len)(deep)": "200 levels",
    "thor.jit(lambda: deep)()": "200 levels",
    "thor.jit(lambda x: np.array(repeated(lambda nest: [nest], x, 150)))(x)": "64",
}


@pytest.fixture(scope="module")
def refusals():
    run = subprocess.run([sys.executable, "-c", CAPPED, json.dumps(list(PAST_A_LIMIT))], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return dict(map(json.loads, run.stdout.splitlines()))


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(refusals, case):
    assert PAST_A_LIMIT[case] in refusals.get(case, "It was not refused.")


def test_input_at_the_limits_of_depth_is_taken():
    def descend(x, depth):
        return thor.fori_loop(0, 1, lambda _, y: descend(y, depth - 1), x) if depth else x + 1

    assert thor.jit(descend)(np.zeros(2), _limits.DEEPEST_BODIES).tolist() == [1, 1]
    nest = 1.5
    for _ in range(_limits.DEEPEST_NEST):
        nest = [nest]
    assert thor.jit(lambda nest: nest)(nest) == nest


def test_each_trace_has_its_own_budget_and_lazy_tensors_have_none(monkeypatch):
    def steps(x, count):
        for _ in range(count):
            x = -x
        return x

    monkeypatch.setattr(_limits, "MOST_NODES", 100)
    x = np.ones(2)
    with pytest.raises(TypeError, match=r"thor\.fori_loop"):
        thor.jit(lambda x: steps(thor.jit(steps)(x, 60), 60))(x)
    assert [thor.jit(steps)(x, count)[0] for count in (90, 91)] == [1, -1]
    assert np.asarray(steps(thor.asarray(x), 200))[0] == 1
