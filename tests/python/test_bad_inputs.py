"""Short, seeded runs of the parsers' fuzzers, and each kind of fault that they or a reading of the code have found."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thor
from support.stored_programs import rewrite
from thor.physical import Expression as ex
from thor.physical import Outputs

ROWS = thor.spec(("n", 4), "float32")


@pytest.mark.parametrize(("parser", "count"), [("files", 400), ("expressions", 600), ("subscripts", 400)])
def test_mutated_input_works_or_is_refused_clearly(parser, count):
    command = [sys.executable, "-m", "bad_inputs", parser, "0", str(count)]
    run = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search(r"\d ran.*\d refused", run.stdout)


def altered(tmp_path, function, op, change):
    path = tmp_path / "program.thor"
    thor.export(function, ROWS, path=path, targets=())
    rewrite(path, lambda manifest: next(node for node in manifest["nodes"] if node["op"] == op).update(change))
    return path


def branch(x):
    return thor.cond(x[0, 0] > 0, lambda: x + 1, lambda: x * 2)


@pytest.mark.parametrize(
    ("function", "op", "change", "words"),
    [
        (np.sin, "sin", {"dtype": "float64"}, r"sin gives float32 \(32, 4\), not float64"),
        (np.sin, "sin", {"shape": ["n", 400]}, r"sin gives float32 \(32, 4\), not float32 \(32, 400\)"),
        (np.sin, "sin", {"dtype": "complex64"}, "cannot give complex"),
        (np.ravel, "reshape", {"operands": []}, "cannot have 0 operands"),
        (np.ravel, "reshape", {"shape": [["*", *[2**62] * 100_000]]}, "too large"),
        (np.ravel, "reshape", {"shape": [2**63]}, "does not fit in 64 bits"),
        (lambda x: x + 1, "constant", {"bits": "0x100000000"}, "are not a float32"),
        (lambda x: x @ x.T, "contract", {"left_axes": [2**31 - 1, -1]}, "is not an axis"),
        (lambda x: x[:, 0], "view", {"axes": [{"offset": 0, "steps": [2**62]}] * 2, "shape": [5]}, "leaves axis"),
        (branch, "result", {"position": 1}, "is not result 1"),
        (branch, "result", {"operands": [0]}, "is not result 0"),
    ],
)
def test_a_node_that_is_not_what_it_says_is_refused_at_load(tmp_path, function, op, change, words):
    with pytest.raises(ValueError, match=f"is not a valid program: .*{words}"):
        thor.load(altered(tmp_path, function, op, change))


def test_a_node_that_is_right_only_at_the_example_size_is_refused_at_others(tmp_path):
    program = thor.load(altered(tmp_path, np.sin, "sin", {"shape": [32, 4]}))
    with pytest.raises(ValueError, match=r"sin gives float32 \(2, 4\)"):
        program(np.ones((2, 4), np.float32))


def test_deep_nesting_in_a_file_is_refused(tmp_path):
    size = 4
    for _ in range(600):
        size = ["+", 0, size]
    with pytest.raises(ValueError, match="nested too deeply"):
        thor.load(altered(tmp_path, np.sin, "sin", {"shape": ["n", size]}))


def test_an_endless_shape_in_an_expression_is_refused():
    document = json.loads(ex.outputs({"y": ex.input("x").broadcast_to([2])}).to_json())
    document["nodes"][1]["attributes"]["shape"] = [2**62] * 1000
    with pytest.raises(RuntimeError, match="at most 64"):
        Outputs.from_json(json.dumps(document))
