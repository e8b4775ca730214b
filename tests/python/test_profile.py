"""`thor.profile`. Counts and bytes are checked exactly, and times only against each other."""

import itertools
import json
import threading

import numpy as np
import pytest

import thor
from support.pictures import lines_of, parse
from thor._inspect import machine, timeline

X = np.ones((40, 50), np.float32)
BANDWIDTH, PEAK = 1e9, 4e9


def two_kernels(x):
    running = np.cumsum(x, axis=0)
    return np.cumsum(np.exp(running * 0), axis=1)


@pytest.fixture
def known_limits(monkeypatch):
    monkeypatch.setattr(machine, "copy_bandwidth", lambda device: BANDWIDTH)
    monkeypatch.setattr(machine, "peak_flops", lambda dtype, device: PEAK)


def test_each_kernel_has_its_calls_time_rate_and_share_of_the_limit(device, known_limits):
    function = thor.jit(two_kernels, device=device)
    for _ in range(3):  # By now a GPU would run a graph.
        function(X)
    with thor.profile() as profile:
        for _ in range(5):
            np.testing.assert_array_equal(function(X), np.cumsum(X, axis=1))
    function(X)

    first_line = two_kernels.__code__.co_firstlineno
    rows = sorted(profile.kernels, key=lambda row: row.line)
    assert [row.line for row in rows] == [f"test_profile.py:{first_line + k}" for k in (1, 2)]
    (plan,) = profile.plans
    for row, kernel in zip(rows, plan.kernels, strict=True):
        assert (row.calls, row.bytes_moved, row.flops) == (5, 5 * 2 * X.nbytes, 5 * kernel.flops)
        assert row.device.startswith(device) and row.seconds > 0
        assert row.gigabytes_per_second == pytest.approx(row.bytes_moved / row.seconds / 1e9)
        assert row.share_of_limit == pytest.approx(max(row.bytes_moved / BANDWIDTH, row.flops / PEAK) / row.seconds)
    assert profile.kernels[0].seconds >= profile.kernels[1].seconds

    summary, heading, first, _, limits = str(profile).splitlines()
    assert summary.endswith("in 10 kernel calls")
    assert "GB/s" in heading and "of limit" in heading and f"{profile.kernels[0].share_of_limit:.0%}" in first
    assert limits.endswith("1 GB/s, 4 GFLOP/s in float32")


def test_a_loop_counts_the_trips_that_ran(device):
    @thor.jit(device=device)
    def grow(x):
        return thor.while_loop(lambda x: x[0, 0] < 100, lambda x: np.cumsum(x * 2, axis=0), x)

    with thor.profile() as profile:
        grow(X)
    (loop,) = (row for row in profile.kernels if row.body)
    (scan,) = (row for row in loop.body if row.name.startswith("scan"))
    assert (loop.calls, scan.calls) == (1, 7)
    assert loop.bytes_moved == sum(row.bytes_moved for row in loop.body) >= 7 * 2 * X.nbytes


def test_profiles_nest_and_see_every_thread_and_lazy_tensors():
    function = thor.jit(two_kernels)
    with thor.profile() as outer:
        float((thor.asarray(X) + 1).sum())
        with thor.profile() as inner:
            thread = threading.Thread(target=function, args=(X,))
            thread.start()
            thread.join()
    assert [sum(row.calls for row in profile.kernels) for profile in (outer, inner)] == [3, 2]


def test_the_timeline_has_the_trace_the_plan_and_each_launch_in_order(device, tmp_path):
    function = thor.jit(two_kernels, device=device)
    with thor.profile() as profile:
        function(X), function(X)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["name"] for span in spans[:2]] == ["trace two_kernels", "plan"]
    assert {span["tid"] for span in spans} == {event["tid"] for event in events if event["name"] == "thread_name"}
    launches = [span for span in spans if span["cat"] == "kernel"]
    assert [span["args"]["bytes"] for span in launches] == [2 * X.nbytes] * 4
    assert sum(span["dur"] for span in launches) == pytest.approx(1e6 * sum(row.seconds for row in profile.kernels))
    rounding = 1  # Microseconds: a GPU's times are floats.
    assert all(a["ts"] + a["dur"] <= b["ts"] + rounding for a, b in itertools.pairwise(launches))


def test_compilations_take_a_row_each_only_while_they_overlap():
    spans = [(-1, "compile", thread, start, 10) for thread, start in enumerate([0, 5, 10, 15, 100])]
    assert [event["tid"] for event in timeline.trace([], spans, 0)["traceEvents"][-5:]] == [1, 2, 1, 2, 1]


def test_the_plans_that_ran_can_be_drawn(tmp_path):
    with thor.profile() as profile:
        thor.jit(two_kernels)(X)
    profile.save(tmp_path / "plans.html")
    page = parse((tmp_path / "plans.html").read_text(encoding="utf-8"))
    assert lines_of(page)["running = np.cumsum(x, axis=0)"] == ["cumulative_sum"]


def test_an_error_ends_the_profile_and_keeps_what_ran():
    function = thor.jit(two_kernels)
    with pytest.raises(IndexError), thor.profile() as profile:
        function(X)
        thor.jit(lambda x, i: x[i] + 1)(X, np.array([99]))
    function(X)
    assert [row.calls for row in profile.kernels] == [1] * len(profile.kernels) != []


def test_misuse_is_explained():
    with thor.profile() as profile, pytest.raises(RuntimeError, match="no results yet"):
        _ = profile.kernels
    assert str(profile).endswith("in 0 kernel calls")
    with pytest.raises(RuntimeError, match="records one block"), profile:
        pass


@pytest.fixture
def measured(monkeypatch):
    """Every run is said to take a second. Gives the kernels of the last."""

    def one_second(run, _):
        with thor.profile() as profile:
            run()
        kernels[:] = profile.kernels
        return 1.0

    kernels = []
    monkeypatch.setattr(machine, "_best_seconds", one_second)
    return kernels


def test_the_bandwidth_counts_the_bytes_that_a_kernel_does(device, measured, monkeypatch):
    monkeypatch.setattr(machine, "_COPIED_BYTES", 1 << 20)
    assert machine.copy_bandwidth.__wrapped__(device) == sum(row.bytes_moved for row in measured)


@pytest.mark.cuda
def test_a_gpus_peak_counts_the_operations_that_a_kernel_does(measured):
    peak = machine.peak_flops.__wrapped__("float32", "cuda")
    assert peak == pytest.approx(sum(row.flops for row in measured), rel=0.05)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_cpus_peak_counts_the_multiply_adds_that_ran(dtype, monkeypatch):
    monkeypatch.setattr(machine, "_TRIPS", 1000)
    monkeypatch.setattr(machine, "_best_seconds", lambda run, _: 2 * sum(run()))  # A second for each operation.
    assert machine.peak_flops.__wrapped__(dtype) == 1
