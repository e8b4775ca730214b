"""The benchmarks must notice a wrong answer, and do their sums right."""

import os
import time
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import processes
from benchmarks.accuracy import find_fault
from benchmarks.chart import chart
from benchmarks.fields import FIELDS
from benchmarks.latency import IMPORTS, WARM_CALL
from benchmarks.limits import bound, bytes_read, limit_seconds
from benchmarks.processes import Failure, Worker
from benchmarks.report import render
from benchmarks.results import add_saved, load, no_results, save, speedups
from benchmarks.sizes import BLOCK, SCALABLE, recipe, sized_inputs
from benchmarks.targets import verdicts
from benchmarks.throughput import contenders

REFERENCE = np.linspace(-1, 1, 1000)


def with_one_element(value):
    result = REFERENCE.astype(np.float32)
    result[500] = value
    return result


def test_a_rounded_answer_is_right():
    assert find_fault([REFERENCE.astype(np.float32)], [REFERENCE], ["float32"]) == ""


@pytest.mark.parametrize(
    ("results", "fault"),
    [
        ([with_one_element(0.002)], "exceeds"),
        ([with_one_element(np.nan)], "nan"),
        ([REFERENCE], "float64[1000], not float32[1000]"),
        ([REFERENCE.astype(np.float32)[None]], "float32[1, 1000], not"),
        ([], "0 results"),
    ],
)
def test_a_wrong_answer_is_described(results, fault):
    assert fault in find_fault(results, [REFERENCE], ["float32"])


@pytest.mark.parametrize("name", SCALABLE)
def test_the_large_size_is_ten_times_the_standard(name):
    standard, large = (max(entry.outline().size for entry in recipe(name, work)) for work in (1, 10))
    power = {"gravity": 2, "causal_attention": 2, "mlp": 1.5}.get(name, 1)  # Of the inputs' size, in the work.
    assert (large / standard) ** power == pytest.approx(10, rel=0.07)


def test_sized_inputs_keep_primes_and_strides():
    x, _ = sized_inputs("row_correlation", 1 / 16)
    assert (x.shape, x.strides) == ((12_503, 41), (4, 4 * 12_503))
    assert np.array_equal(x.T.ravel()[BLOCK:], x.T.ravel()[: x.size - BLOCK])


def test_only_the_bytes_that_must_move_are_counted():
    table, items, weights = sized_inputs("embedding_bag", 1 / 64)
    rows = table[np.unique(items)]
    assert rows.nbytes < table.nbytes / 2
    read = bytes_read(FIELDS["embedding_bag"].makers, recipe("embedding_bag", 1 / 64))
    assert read == rows.nbytes + items.nbytes + weights.nbytes
    # The two unused fields of a record share a cache line with the others.
    assert bytes_read(FIELDS["ray_hits_box"].makers, recipe("ray_hits_box", 1)) == 2_000_003 * 32 - 8 + 24


MACHINE = {"name": "A machine", "cache_bytes": 10**7, "bandwidth": 4e9, "peaks": {"float32": 1e11}}


def work_of(size, operations=0):
    return {"bytes": size, "operations": operations, "precision": "float32"}


@pytest.mark.parametrize(
    ("work", "seconds", "kind"),
    [
        (work_of(4e9, 1e10), 1, "memory"),
        (work_of(4e9, 2e11), 2, "operations"),
        (work_of(4e6, 1e7), 1e-3, "cache"),
    ],
)
def test_the_limit_is_the_longer_of_bytes_and_operations(work, seconds, kind):
    assert (limit_seconds(work, MACHINE), bound(work, MACHINE)) == (seconds, kind)


def table_of(seconds, size=10**9):
    common = {"version": "1", "fault": "", "work": work_of(size), "kernels": 1, "memory": None}
    return {
        name: {runner: {**common, "seconds": time} for runner, time in row.items()} for name, row in seconds.items()
    }


def results_of(seconds):
    return no_results(MACHINE) | {"throughput": {"standard": table_of(seconds)}}


def test_the_report_compares_new_times_with_the_best_saved_peer(tmp_path):
    results = results_of({"softmax": {"thor": 1}, "gravity": {"thor": 2}})
    saved = {"softmax": {"thor": 9, "numpy": 8, "torch": 9}, "gravity": {"numpy": 5, "torch": 1}}
    save(results_of(saved), tmp_path / "saved.json")
    add_saved(results, load(tmp_path / "saved.json"))
    report = render(results)
    assert "**2.00**. Lowest: 0.50 (gravity)." in report
    assert "|8.00|25%|memory|1of1|" in report.replace(" ", "")
    assert "Not one run: figures for numpy, torch" in report


def test_two_peers_go_on_and_a_third_only_if_it_is_close():
    table = table_of({"softmax": {"thor": 1, "numpy": 16, "torch": 15, "numba": 10}})
    assert contenders(table["softmax"]) == ["thor", "numba", "torch"]
    table = table_of({"softmax": {"thor": 1, "numpy": 15, "torch": 14, "numba": 10, "numexpr": 15}})
    assert contenders(table["softmax"]) == ["thor", "numba", "torch", "numexpr"]
    assert contenders(table_of({"softmax": {"numpy": 99, "torch": 1}})["softmax"]) == ["thor", "torch", "numpy"]


def test_a_peer_with_a_wrong_answer_does_not_count():
    table = table_of({"softmax": {"thor": 2, "numpy": 16, "torch": 1}})
    table["softmax"]["torch"]["fault"] = "an error of 1"
    assert (speedups(table), contenders(table["softmax"])) == ({"softmax": 8}, ["thor", "numpy"])


@pytest.mark.parametrize(
    ("call", "patience", "failure"),
    [
        ((int, "x"), 300, "raised ValueError"),
        ((os._exit, 3), 300, "died with status 3"),
        ((time.sleep, 300), 0, "no answer"),
    ],
)
def test_a_worker_that_fails_says_how(call, patience, failure):
    with closing(Worker()) as worker, pytest.raises(Failure, match=failure):
        worker.call(*call, patience=patience)


def test_a_worker_that_takes_too_much_memory_is_killed(monkeypatch):
    monkeypatch.setattr(processes, "MEMORY_LIMIT", 0)
    with closing(Worker()) as worker, pytest.raises(Failure, match="memory"):
        worker.call(time.sleep, 300)


@pytest.fixture
def good_run():
    results = results_of({name: {"thor": 0.28, "numpy": 0.56} for name in SCALABLE})
    results["throughput"]["small"] = table_of({name: {"thor": 1, "numpy": 2} for name in SCALABLE}, 10**6)
    results["throughput"]["large"] = table_of({name: {"thor": 2.8, "numpy": 5.6} for name in SCALABLE}, 10**10)
    for row in results["throughput"]["large"].values():
        row["thor"]["memory"] = {"measured": 10**9, "planned": 10**9}
    results["first_calls"] = {name: {"thor": 1, "jax.jit": 4} for name in SCALABLE}
    results["latency"] = {title: {"thor": 1, "numpy": 1} for title in (WARM_CALL, *IMPORTS.values())}
    return results


def thor_on_softmax(results, size):
    return results["throughput"][size]["softmax"]["thor"]


@pytest.mark.parametrize(
    ("spoil", "missed"),
    [
        (lambda run: None, []),
        (lambda run: run["throughput"]["standard"]["softmax"]["numpy"].update(seconds=0.26), ["The original"]),
        (lambda run: thor_on_softmax(run, "small").update(seconds=2.3), ["The new"]),
        (lambda run: thor_on_softmax(run, "standard").update(seconds=0.3), ["Memory-bound"]),
        (lambda run: thor_on_softmax(run, "standard").update(seconds=0.25), ["Ten times the work: time"]),
        (lambda run: thor_on_softmax(run, "large")["memory"].update(measured=1.1e9), ["Ten times the work: memory"]),
        (lambda run: run["latency"][WARM_CALL].update(thor=1.1), ["Warm call"]),
        (lambda run: [row.update(thor=1.4) for row in run["first_calls"].values()], ["First call"]),
        (lambda run: run["latency"][IMPORTS["empty"]].update(thor=1.6), ["`import thor`"]),
    ],
)
def test_each_target_can_be_missed(good_run, spoil, missed):
    spoil(good_run)
    subjects = [verdict.subject for verdict in verdicts(good_run) if verdict.outcome != "met"]
    assert len(subjects) == len(missed)
    assert all(map(str.startswith, subjects, missed))


def test_a_partial_run_does_not_claim_a_target():
    outcomes = [verdict.outcome for verdict in verdicts(results_of({"softmax": {"thor": 1, "numpy": 2}}))]
    assert outcomes[:2] == ["met, in a partial run", "not measured"]


def test_the_chart_draws_a_loss_as_long_as_the_same_win_but_backwards():
    results = results_of({"softmax": {"thor": 1, "numpy": 2}, "gravity": {"thor": 2, "numpy": 1}})
    win, loss = (
        {key: float(bar.get(key)) for key in ("x", "width")}
        for bar in ElementTree.fromstring(chart(results)).findall("{*}rect")
    )
    assert win["width"] == loss["width"] == win["x"] - loss["x"] > 0
