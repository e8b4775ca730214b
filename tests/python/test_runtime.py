"""The disk cache, threads, fork and settings, each in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

PRELUDE = """
import hashlib, json, os, sys, threading
import numpy as np
import thor

@thor.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

def bits(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

def report(**facts):
    with open("/proc/self/maps") as maps:
        print(json.dumps({**facts, **thor.stats(), "llvm_loaded": "libllvmlite" in maps.read()}))

x = np.random.default_rng(0).standard_normal((700, 1001), np.float32)
"""
SOFTMAX = "report(bits=bits(softmax(x)))"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def run(cache):
    """Runs a script after PRELUDE, with extra environment variables, and returns what it reports."""

    def run(script, **settings):
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
            env={**os.environ, "THOR_CACHE_DIR": str(cache), **settings},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_second_process_compiles_nothing_and_never_loads_llvm(run):
    first, second = run(SOFTMAX), run(SOFTMAX)
    assert (first["compilations"], first["disk_hits"], first["llvm_loaded"]) == (1, 0, True)
    assert (second["compilations"], second["disk_hits"], second["llvm_loaded"]) == (0, 1, False)
    assert second["bits"] == first["bits"]


def test_a_damaged_entry_is_compiled_again_and_repaired(run, cache):
    first = run(SOFTMAX)
    [entry] = (cache / "kernels").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-2000] + bytes(2000))
    second = run(SOFTMAX)
    assert (second["compilations"], second["disk_hits"], second["bits"]) == (1, 0, first["bits"])
    assert entry.read_bytes() == whole


def test_processes_that_race_to_fill_the_cache_leave_one_entry(run, cache):
    with ThreadPoolExecutor(3) as threads:
        assert len({facts["bits"] for facts in threads.map(run, [SOFTMAX] * 3)}) == 1
    assert len(list((cache / "kernels").iterdir())) == 1


def test_an_unwritable_cache_costs_one_warning(run, cache):
    cache.write_text("a file, where a directory should be")
    facts = run("""
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            softmax(x), softmax(x.astype(np.float64))
        report(warnings=[str(warning.message) for warning in caught])
    """)
    [warning] = facts["warnings"]
    assert str(cache) in warning
    assert "THOR_CACHE_DIR" in warning
    assert facts["compilations"] == 2


def test_the_number_of_threads_does_not_change_the_bits(run):
    script = """
        reduce = thor.jit(lambda x: (x.sum(), x.var(axis=0), x.mean(axis=1), x.cumsum(), x.cumsum(axis=0)))
        results = softmax(x), *reduce(x)
        report(bits=bits(*results), device=repr(thor.devices()[0]))
    """
    runs = {threads: run(script, THOR_NUM_THREADS=str(threads)) for threads in (1, 2, 7)}
    assert all(f"{threads} thread" in facts["device"] for threads, facts in runs.items())
    assert len({facts["bits"] for facts in runs.values()}) == 1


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


@pytest.mark.parametrize("work", ["softmax(x)", "thor.jit(lambda x: x.astype(np.int64) // count)(x)"])
def test_a_process_exits_cleanly_while_daemon_threads_run_or_compile(run, work):
    facts = run(f"""
        started = threading.Semaphore(0)

        def keep_busy(first):
            for count in range(first, first + 10**6):
                {work}
                started.release()

        for first in (3, 1003):
            threading.Thread(target=keep_busy, args=[first], daemon=True).start()
        for _ in range(4):
            started.acquire()
        report()
    """)
    assert facts["launches"] >= 4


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


def test_thor_shares_a_process_with_other_users_of_llvmlite(run):
    facts = run("""
        import ctypes
        before = softmax(x)
        assert "llvmlite.binding" not in sys.modules
        import llvmlite.binding as llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly("define i32 @answer() { ret i32 42 }")
        engine = llvm.create_mcjit_compiler(module, llvm.Target.from_default_triple().create_target_machine())
        engine.finalize_object()
        np.testing.assert_allclose(softmax(x.astype(np.float64)), before, rtol=1e-5)
        report(answer=ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("answer"))())
    """)
    assert (facts["answer"], facts["compilations"]) == (42, 2)


@pytest.mark.parametrize(("name", "value"), [("THOR_NUM_THREADS", "many"), ("THOR_CPU_ISA", "avx2")])
def test_a_bad_setting_is_named_at_the_first_call(run, name, value):
    script = """
        try:
            softmax(x[:1, :1])
        except ValueError as error:
            report(error=str(error))
    """
    assert run(script, **{name: value})["error"].startswith(f"{name}: '{value}' is not")
