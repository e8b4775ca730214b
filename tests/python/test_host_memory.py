"""Memory stays flat in a long run, and running out of it is an ordinary error."""

import numpy as np
import pytest

import thor

GROWTH = """
import gc

def in_use():
    gc.collect()
    with open("/proc/self/statm") as pages:
        _, resident, shared = map(int, pages.read().split()[:3])
    return np.array([(resident - shared) * os.sysconf("SC_PAGESIZE"), sys.getallocatedblocks()])

def report_growth(step, warm, total):
    for number in range(warm):
        step(number)
    before = in_use()
    for number in range(warm, total):
        step(number)
    grown_bytes, grown_objects = (in_use() - before).tolist()
    report(bytes=grown_bytes, objects=grown_objects)
"""
# A huge page, and as much again. The smallest leak in each call would be 16 MB.
NOISE = 4 << 20


def test_memory_stays_flat_over_a_million_calls(run):
    script = """
small, pooled, gain = x[0, :16], x[:40], np.ones(16, np.float32)
function = thor.jit(lambda a, factor: {"scaled": a[:16] * gain * factor, "rest": (a[1:], a.sum())})

def step(number):
    function(small, factor=float(number))
    if number % 500 == 0:
        softmax(pooled)

step(0)
gc.collect()
references = sys.getrefcount(small), sys.getrefcount(gain)
report_growth(step, 1000, 1_001_000)
assert references == (sys.getrefcount(small), sys.getrefcount(gain))
"""
    facts = run(GROWTH + script)
    assert facts["traces"] == 2
    assert facts["bytes"] < NOISE
    assert facts["objects"] < 200


def test_memory_stays_flat_over_ten_thousand_shapes(run):
    script = """
double = thor.jit(lambda a: a + a)
report_growth(lambda number: double(np.ones((5 + number % 100, 5 + number // 100), np.float32)), 1000, 10_000)
"""
    facts = run(GROWTH + script)
    assert facts["traces"] == 10_000
    assert facts["compilations"] < 5
    assert facts["bytes"] < NOISE
    assert facts["objects"] < 2000


def outer(a, b):
    return a[:, None] * b


def through_a_temporary(a, b):
    return np.sort(outer(a, b), axis=1)[:, 0]


def ones(size):
    return np.broadcast_to(np.float32(1), size)


@pytest.mark.parametrize("function", [outer, through_a_temporary])
@pytest.mark.parametrize("rows", [2**26, 2**38])
def test_an_array_too_large_to_allocate_is_a_memory_error(function, rows):
    jitted = thor.jit(function)
    for _ in range(2):
        with pytest.raises(MemoryError):
            jitted(ones(rows), ones(2**20))
    a, b = np.arange(7.0), np.arange(9.0)
    np.testing.assert_array_equal(jitted(a, b), function(a, b))


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_sum_over_all_pairs_needs_no_memory_for_the_pairs(target, axis):
    points = thor.spec((3_000_017,), "float32")
    plan = thor.jit(lambda a: np.abs(a[:, None] - a).sum(axis=axis)).plan(points, target=target)
    assert plan.peak_bytes <= 256 << 20


def test_a_sum_over_pairs_in_longer_pieces_is_right():
    long, short = np.arange(300_007) % 1000, np.arange(1001)
    expected = np.abs(np.arange(1000)[:, None] - short).T @ np.bincount(long)
    np.testing.assert_array_equal(thor.jit(lambda a, b: np.abs(a[:, None] - b).sum(axis=0))(long, short), expected)


def test_a_lazy_tensor_that_is_too_large_can_still_be_read_in_part():
    table = outer(thor.arange(2**24), thor.arange(2**24))
    with pytest.raises(MemoryError):
        np.asarray(table)
    assert int(table[3, 5]) == 15


def test_a_process_at_its_limit_gives_up_idle_blocks_and_then_refuses_a_call(run):
    facts = run("""
        import resource
        fill = thor.jit(lambda a: a + 1)
        megabytes = lambda count: np.broadcast_to(np.float32(1), count << 18)
        for count in 24, 40, 64:
            fill.plan(megabytes(count)).compile()
        softmax(x)
        with open("/proc/self/statm") as pages:
            mapped = int(pages.read().split()[0]) * os.sysconf("SC_PAGESIZE")
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (56 << 20), resource.RLIM_INFINITY))
        outcomes = []
        for count in 24, 40, 64, 24:
            try:
                outcomes.append(float(fill(megabytes(count))[-1]))
            except MemoryError:
                outcomes.append("refused")
        report(outcomes=outcomes)
    """)
    assert facts["outcomes"] == [2, 2, "refused", 2]
