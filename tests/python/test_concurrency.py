"""Many threads, `fork`, Ctrl-C, and exit with work in flight."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import thor
from support.counting import counted

THREADS = 8
# Work that would take an hour or more, whose kernels are ready. `when_busy` returns once some has begun.
ENDLESS = """
import signal, time
line = np.linspace(0, 1, 1 << 20, dtype=np.float32)
ENDLESS = {
    "rows": (thor.jit(lambda a: np.sin(a[:, None] * a).sum(axis=1)), line),
    "columns": (thor.jit(lambda a: np.sin(a[:, None] * a).sum(axis=0)), line),
    "loop": (thor.jit(lambda n: thor.while_loop(lambda n: n > 0, lambda n: n, n)), np.int64(1)),
}
for function, argument in ENDLESS.values():
    function.plan(argument).compile()

def when_busy():
    start = time.process_time()
    while time.process_time() < start + 0.1:
        time.sleep(0.01)
"""


@pytest.fixture
def together():
    """Calls a function with each thread's number, in threads that start at once and switch often."""
    barrier = threading.Barrier(THREADS, timeout=300)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(THREADS) as threads:
        yield lambda work: list(threads.map(lambda number: (barrier.wait(), work(number))[1], range(THREADS)))
    sys.setswitchinterval(interval)


def test_threads_share_a_first_call_and_each_gets_its_own_results(together):
    offsets = np.arange(1001)
    function = thor.jit(lambda x, k: ((x * k + offsets) % 880_001).sum(axis=1))
    arrays = [np.arange(rows * 1001).reshape(rows, 1001) for rows in (40, 300)]  # The second wakes the workers.

    def work(number):
        expected = [((x * number + offsets) % 880_001).sum(axis=1) for x in arrays]
        pairs = list(zip(arrays, expected, strict=True)) * 10
        return all(np.array_equal(function(x, np.int64(number)), sums) for x, sums in pairs)

    with counted() as new:
        assert together(work) == [True] * THREADS
    assert new["traces"] == 2


def test_threads_with_functions_of_their_own_compile_a_shared_kernel_once(together):
    x = np.arange(10**6, 10**6 + 100)
    with counted() as new:
        results = together(lambda number: thor.jit(lambda x: x % 880_003)(x))
    assert all(np.array_equal(result, x % 880_003) for result in results)
    assert (new["traces"], new["compilations"]) == (THREADS, 1)


@pytest.mark.filterwarnings("ignore:jit. .* has been traced")
def test_threads_call_a_function_while_its_traces_are_evicted(together):
    function = thor.jit(lambda x: x + x)

    def work(number):
        arrays = (np.full(size, number) for size in range(100 + number, 700, THREADS))
        return all(np.array_equal(function(x), x + x) and function(x[:99])[0] == 2 * number for x in arrays)

    assert together(work) == [True] * THREADS


def test_threads_evaluate_lazy_tensors_that_share_expressions(together):
    x = np.arange(50.0)
    for _ in range(5):
        shared = [thor.asarray(x)]
        for _ in range(THREADS):
            shared.append(shared[-1] + 1)
        results = together(lambda number, shared=shared: np.asarray(shared[number + 1]) + np.asarray(shared[-1] * 2))
        assert all(np.array_equal(result, x + k + 1 + (x + THREADS) * 2) for k, result in enumerate(results))


def test_children_forked_while_other_threads_compile_and_run_give_the_same_bits(run):
    facts = run(
        """
        import signal
        expected = bits(softmax(x))
        stop = threading.Event()

        def keep_busy():
            for power in range(3, 1000):
                thor.jit(lambda x: x.astype(np.int64) // power)(x)
                if stop.is_set():
                    return

        busy = threading.Thread(target=keep_busy)
        busy.start()
        statuses = []
        for _ in range(5):
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                right = bits(softmax(x)) == expected and bits(thor.jit(lambda x: -x)(x)) == bits(-x)
                os._exit(0 if right else 1)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        busy.join()
        report(statuses=statuses)
        """,
        THOR_NUM_THREADS="3",
    )
    assert facts["statuses"] == [0] * 5


def test_a_forked_child_with_more_threads_can_run_its_parents_sort(run):
    facts = run(
        """
        sort = thor.jit(lambda x: np.sort(x))
        rows = np.random.default_rng(0).random((400, 5000), np.float32)
        expected = bits(sort(rows))
        child = os.fork()
        if child == 0:
            os.environ["THOR_NUM_THREADS"] = "16"
            os._exit(0 if all(bits(sort(rows)) == expected for _ in range(5)) else 1)
        report(status=os.waitpid(child, 0)[1])
        """,
        THOR_NUM_THREADS="1",
    )
    assert facts["status"] == 0


@pytest.mark.parametrize("ending", ["pass", "if os.fork(): assert os.wait()[1] == 0"])
def test_exit_or_fork_straight_after_an_import_that_preloads_llvm(cache, ending):
    script = f"""
import atexit, os
atexit.register(lambda pid=os.getpid(): pid == os.getpid() and print("libllvmlite" in open("/proc/self/maps").read()))
import thor
{ending}
"""
    env = {**os.environ, "THOR_CACHE_DIR": str(cache), "THOR_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True, timeout=300) == "True\n"


def test_a_child_forked_during_another_threads_trace_has_its_arrays_and_can_trace(run):
    facts = run("""
        import signal
        parent, tracing, forked = os.getpid(), threading.Event(), threading.Event()
        weights = original = np.arange(4.0)

        @thor.jit
        def scale(x):
            if os.getpid() == parent:
                tracing.set()
                forked.wait()
            return x * weights

        thread = threading.Thread(target=scale, args=[np.ones(4)])
        thread.start()
        tracing.wait()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if weights is original and bits(scale(np.ones(4))) == bits(original) else 1)
        forked.set()
        report(status=os.wait()[1])
    """)
    assert facts["status"] == 0


@pytest.mark.parametrize("threads", ["1", "3"])
def test_ctrl_c_ends_a_long_run_and_the_process_carries_on(run, threads):
    script = """
expected, interrupted = bits(softmax(x)), []
signal.signal(signal.SIGINT, signal.default_int_handler)
for name, (function, argument) in ENDLESS.items():
    finished = thor.stats()["launches"]
    threading.Thread(target=lambda: (when_busy(), os.kill(os.getpid(), signal.SIGINT))).start()
    try:
        function(argument)
    except KeyboardInterrupt:
        interrupted.append(name)
    assert name == "loop" or thor.stats()["launches"] == finished
    assert bits(softmax(x)) == expected
report(interrupted=interrupted)
"""
    assert run(ENDLESS + script, THOR_NUM_THREADS=threads)["interrupted"] == ["rows", "columns", "loop"]


def test_ctrl_c_ends_a_long_compilation_and_the_next_call_finishes_it(run):
    script = """
        import signal
        arrays = [np.arange(size) for size in range(100, 140)]
        divide = thor.jit(lambda arrays: [array // (3 + k) for k, array in enumerate(arrays)])

        def interrupt_once_compiling(*_):
            if thor.stats()["compilations"] > 0:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt_once_compiling)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        try:
            divide(arrays)
        except KeyboardInterrupt:
            done = thor.stats()["compilations"]
        assert bits(*divide(arrays)) == bits(*divide.__wrapped__(arrays))
        report(done=done)
    """
    facts = run(script, THOR_NUM_THREADS="1")
    assert facts["done"] < facts["compilations"] == 40


def test_a_process_forks_and_exits_while_daemon_threads_run_and_compile(run):
    script = """
def compile_forever():
    for divisor in range(3, 10**6):
        thor.jit(lambda x: x.astype(np.int64) // divisor)(x)
        started.release()

def call_forever():
    started.release()
    while True:
        softmax(x), softmax(x[:1, :8])

started, expected = threading.Semaphore(0), bits(softmax(x))
for work, *arguments in [*ENDLESS.values(), [compile_forever], [compile_forever], [call_forever]]:
    threading.Thread(target=work, args=arguments, daemon=True).start()
for _ in range(4):
    started.acquire()
when_busy()
if os.fork() == 0:
    signal.alarm(60)
    sys.exit(0 if bits(softmax(x)) == expected else 1)
report(status=os.wait()[1])
"""
    assert run(ENDLESS + script, THOR_NUM_THREADS="3")["status"] == 0
