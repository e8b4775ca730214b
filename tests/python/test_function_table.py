"""Every function in docs/functions.md agrees with NumPy. The cases are in function_cases/."""

import itertools
import warnings

import numpy as np
import pytest

import function_cases
import thor
from function_cases import arguments
from support.compare import assert_same, assert_within, epsilon
from thor import _nest
from thor._testing import interpreted
from tools import function_table

CASES = function_cases.collect()
ENTRIES = function_table.entries()
BATCH = 32  # Cases that share a program, and so many of their kernels.


def first_case_of_each_entry():
    firsts = {next((case for case in CASES if case.names.intersection(entry.names)), None) for entry in ENTRIES}
    return [case for case in CASES if case in firsts]


def answer(case, values):
    """NumPy's, or `None` if it refuses these arguments."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return case.oracle()(*(values[name].copy() for name in case.parameters))
        except (TypeError, ValueError, IndexError, ArithmeticError):
            return None


def usual_arguments(case):
    """Those of the first dtype that NumPy takes."""
    values = next((v for v in map(arguments, case.dtypes) if answer(case, v) is not None), None)
    assert values is not None, f"NumPy refuses every input of {case.source}"
    return values


def sweep(case):
    dtype = usual_arguments(case)["x"].dtype.name
    yield from map(arguments, case.dtypes if set("xyabvw").intersection(case.parameters) else [dtype])
    if set("xym").intersection(case.parameters):
        yield from (arguments(dtype, shape) for shape in case.shapes)
        if case.nonfinite and "float" in dtype:
            yield arguments(dtype, nonfinite=True)


def compare(case, actual, expected, label):
    pairs = itertools.zip_longest(_nest.leaves(actual), _nest.leaves(expected))
    for number, (result, exact) in enumerate(pairs):
        where = f"result {number} of {case.source}, {label},"
        if not case.lazy:
            assert isinstance(result, np.ndarray) == isinstance(exact, np.ndarray), f"{where} is a {type(result)}"
        result, exact = np.asarray(result), np.asarray(exact)
        assert result.dtype == exact.dtype, f"{where} is {result.dtype}, not {exact.dtype}"
        if exact.dtype.kind not in "fc" or case.ulps == 0:
            assert_same(result, exact, label=where)
            continue
        bound = case.ulps * epsilon(exact.real.dtype) * float(np.abs(exact[np.isfinite(exact)]).max(initial=1))
        if exact.dtype.kind == "c":  # Which part of an overflow is NaN is tested with the standard's special cases.
            result, exact = (np.where(np.isfinite(z), z, np.nan) for z in (result, exact))
        for part in (np.real, np.imag):
            assert_within(part(result), part(exact), bound, label=where)


def run_lazily(case, xp, values, device):
    return case.function(xp)(*(thor.asarray(values[name], device=device) for name in case.parameters))


def test_the_document_is_current():
    assert function_table.DOCUMENT.read_text() == function_table.document(), "Run tools/function_table.py."


def test_every_entry_has_a_case():
    mentioned = set().union(*(case.names for case in CASES))
    assert [entry.names for entry in ENTRIES if not mentioned.intersection(entry.names)] == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.source[:60])
def test_agrees_with_numpy_over_dtypes_and_edge_shapes(case, monkeypatch):
    # The interpreter runs lazy tensors too, or each dtype and shape would cost a compilation.
    evaluate = thor._array.memory.evaluate
    monkeypatch.setattr("thor._array.memory.evaluate", lambda outputs, once: evaluate(outputs, True))
    runs = [(np, values) for values in sweep(case)] + [(xp, usual_arguments(case)) for xp in case.spellings()[1:]]
    functions = {xp: interpreted(case.function(xp)) for xp in case.spellings()}
    for xp, values in runs:
        if (expected := answer(case, values)) is not None:
            label = f"with xp = {xp.__name__} and x of {values['x'].dtype}{values['x'].shape}"
            if case.lazy:
                compare(case, run_lazily(case, xp, values, "cpu"), expected, label)
            else:
                compare(case, functions[xp](*(values[name].copy() for name in case.parameters)), expected, label)


COMPILED = [case for case in first_case_of_each_entry() if not case.lazy]


@pytest.mark.parametrize("first", range(0, len(COMPILED), BATCH))
def test_compiled_entries_agree_with_numpy(device, first):
    batch = [(case, case.function(np), usual_arguments(case)) for case in COMPILED[first : first + BATCH]]
    calls = [(function, values["x"].dtype.name, case.parameters) for case, function, values in batch]

    def program(by_dtype):
        return [function(*(by_dtype[dtype][name] for name in names)) for function, dtype, names in calls]

    results = thor.jit(program, device=device)({dtype: arguments(dtype) for _, dtype, _ in calls})
    for (case, _, values), result in zip(batch, results, strict=True):
        compare(case, result, answer(case, values), f"on {device}")


@pytest.mark.parametrize(
    "case", [case for case in first_case_of_each_entry() if case.lazy], ids=lambda c: c.source[:60]
)
def test_lazy_entries_agree_with_numpy(device, case):
    values = usual_arguments(case)
    compare(case, run_lazily(case, np, values, device), answer(case, values), f"on {device}")
