"""The benchmarks must notice a wrong answer, and do their sums right."""

import numpy as np
import pytest

from benchmarks.accuracy import find_fault
from benchmarks.report import add_saved, render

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


def results_of(seconds):
    table = {
        workload: {
            runner: {"version": "1", "seconds": time, "fault": "", "bytes": 10**9, "kernels": 1}
            for runner, time in row.items()
        }
        for workload, row in seconds.items()
    }
    return {
        "machine": "A machine",
        "bandwidth": 4e9,
        "throughput": {"tuned": table},
        "latency": {},
        "libraries": {},
        "gradients": {},
    }


def test_the_report_compares_new_times_with_the_best_saved_peer():
    results = results_of({"softmax": {"thor": 1}, "gravity": {"thor": 2}})
    saved = {"softmax": {"thor": 9, "numpy": 8, "torch": 9}, "gravity": {"numpy": 5, "torch": 1}}
    add_saved(results, results_of(saved))
    report = render(results)
    assert "**2.00**. Lowest: 0.50 (gravity)." in report
    assert "|8.00|25%|1of1|" in report.replace(" ", "")
