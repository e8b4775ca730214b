"""GPU kernels have the intended form, judged by their PTX. These tests run no kernel."""

import re

import numpy as np
import pytest

import thor
from benchmarks.workloads import row_softmax
from support.gpu import assemble, global_accesses, plan_for


def only_kernel(function, *arguments):
    (kernel,) = plan_for("sm_90", function, *arguments).kernels
    return assemble(kernel.source)


def floats(*shape):
    return thor.spec(shape, "float32")


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_an_aligned_map_moves_128_bits_at_a_time(dtype):
    x = thor.spec((1 << 20,), dtype)
    assert global_accesses(only_kernel(lambda a, b: a + b, x, x)["ptx"]) == {("ld", 128), ("st", 128)}


def test_only_the_tail_of_an_odd_length_is_scalar():
    accesses = global_accesses(only_kernel(lambda x: x * 2, floats(1001))["ptx"])
    assert accesses == {("ld", 128), ("st", 128), ("ld", 32), ("st", 32)}


def test_a_broadcast_along_a_short_axis_leaves_the_large_accesses_wide():
    ptx = only_kernel(lambda x, scale: x * scale, floats(1000, 3), floats(3))["ptx"]
    assert global_accesses(ptx) == {("ld", 128), ("ld", 32), ("st", 128)}


def test_operands_that_are_aligned_differently_take_single_elements():
    assert global_accesses(only_kernel(lambda x: x[1:] * 2, floats(1025))["ptx"]) == {("ld", 32), ("st", 32)}


def increment_inside(x):
    x[:, 1:-1] += 1


@pytest.mark.parametrize("function", [lambda x: x.sum(axis=1), lambda x: row_softmax(thor, x), increment_inside])
def test_rows_that_start_off_a_boundary_are_still_read_128_bits_at_a_time(function):
    assert ("ld", 128) in global_accesses(only_kernel(function, floats(500, 1001))["ptx"])


def test_a_transpose_with_a_short_axis_stays_in_registers():
    kernel = only_kernel(lambda x: np.ascontiguousarray(x.T), floats(1000, 3))
    assert (global_accesses(kernel["ptx"]), kernel["shared_bytes"]) == ({("ld", 128), ("st", 128)}, 0)


@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: x.cumsum(axis=1)])
def test_a_thread_issues_several_loads_before_it_stores(function):
    ptx = only_kernel(function, floats(8192, 1024))["ptx"]
    assert ptx.count("ld.global") > 1
    assert ptx.rindex("ld.global") < ptx.index("st.global")


@pytest.mark.parametrize(("rows", "bits"), [(1000, "32"), (1 << 23, "64")])
def test_indices_are_as_narrow_as_fits_and_are_divided_by_multiplying(rows, bits):
    ptx = only_kernel(lambda x, y: x + y, floats(rows, 1000), floats(1000))["ptx"]
    assert set(re.findall(r"mul\.hi\.u(\d+)", ptx)) == {bits}
    assert not re.search(r"\b(div|rem)\.", ptx)


def test_arithmetic_is_not_contracted():
    ptx = only_kernel(lambda x, y: x * y + x, floats(1024), floats(1024))["ptx"]
    assert "mul.rn.f32" in ptx  # With a rounding mode, which forbids the assembler to fuse it.
    assert "fma" not in ptx


def test_a_transpose_goes_through_a_padded_tile():
    kernel = only_kernel(lambda x: x + x.T, floats(500, 500))
    assert kernel["shared_bytes"] == 32 * 65 * 4
    assert global_accesses(kernel["ptx"]) == {("ld", 128), ("st", 128)}
    assert kernel["ptx"].count("bar.sync") == 1


def test_softmax_loads_and_exponentiates_each_element_once():
    ptx = only_kernel(lambda x: row_softmax(thor, x), floats(8192, 1024))["ptx"]
    assert global_accesses(ptx) == {("ld", 128), ("st", 128)}
    assert 4 * ptx.count("ld.global") == ptx.count("ex2.approx") == 4 * ptx.count("st.global")


@pytest.mark.parametrize(
    ("shape", "axis", "shuffles", "barriers"),
    [
        ((100_000, 3), 1, False, False),
        ((100_000, 256), 1, True, False),
        ((1000, 8192), 1, True, True),
        ((100, 1_000_000), 0, False, False),
        ((100, 50_000), 0, False, True),
    ],
)
def test_a_row_gets_a_thread_a_warp_or_a_block(shape, axis, shuffles, barriers):
    ptx = only_kernel(lambda x: x.sum(axis=axis), floats(*shape))["ptx"]
    assert ("shfl.sync" in ptx, "bar.sync" in ptx) == (shuffles, barriers)


def test_a_row_is_scanned_in_parallel():
    assert "shfl.sync.up" in only_kernel(lambda x: x.cumsum(axis=1), floats(1000, 4096))["ptx"]


def test_many_shapes_share_few_kernels(rng):
    def count(function):
        jitted = thor.jit(function)
        plans = [jitted.plan(floats(*shape), target="sm_90") for shape in rng.integers(5, 4000, (200, 2)).tolist()]
        return len({kernel.source for plan in plans for kernel in plan.kernels})

    assert count(lambda x: x * x[0]) <= 6
    assert count(lambda x: row_softmax(thor, x)) <= 12
