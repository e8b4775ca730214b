"""Jitted functions on a cluster of two worker processes."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import thor
from benchmarks.cluster import local_cluster, standardised_loss, times_the_limit

MEMORY_LIMIT = 320 * 2**20  # A worker with Dask, NumPy and LLVM loaded takes about half.


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def client(cache):
    with local_cluster(MEMORY_LIMIT, env={"THOR_CACHE_DIR": str(cache), "THOR_NUM_THREADS": ""}) as client:
        yield client


def on_worker(client, address, function, *arguments):
    return client.submit(function, *arguments, workers=[address], pure=False).result()


def test_workers_share_the_disk_cache_and_start_no_threads(client):
    def thread_names():
        return [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]

    function = thor.jit(lambda x: np.tanh(x).sum())
    counts = []
    for address in client.nthreads():
        assert on_worker(client, address, lambda: function(np.ones(2**21))) == pytest.approx(np.tanh(1) * 2**21)
        assert "thor-worker" not in on_worker(client, address, thread_names)
        counts.append(on_worker(client, address, thor.stats))
    assert counts[0]["compilations"] == counts[1]["disk_hits"] > 0 == counts[1]["compilations"]


def test_a_worker_keeps_little_memory_idle(client):
    def growth():
        def resident():
            return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        function, x = thor.jit(np.negative), np.ones(2**19)
        function(x)
        before = resident()
        held = [function(x) for _ in range(16)]
        del held
        return resident() - before

    assert on_worker(client, next(iter(client.nthreads())), growth) < MEMORY_LIMIT / 12


def test_a_function_of_main_reaches_workers_that_never_ran_it(client):
    script = f"""
        import dask.array as da, distributed, thor

        @thor.jit
        def power(x, n):
            return x if n == 1 else x * power(x, n - 1)

        with distributed.Client({client.scheduler.address!r}):
            print(da.arange(4, chunks=2).map_blocks(power, 3, meta=da.arange(0)._meta).compute())
    """
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, check=False
    )
    assert finished.stdout == "[ 0  1  8 27]\n", finished.stderr


def test_an_array_four_times_the_memory_limit_is_standardised(client):
    x = times_the_limit(4, MEMORY_LIMIT)
    assert x.nbytes >= 4 * MEMORY_LIMIT
    workers = set(client.nthreads())
    loss = thor.jit(standardised_loss)(x).compute()
    assert set(client.nthreads()) == workers
    # Here, in two steps, so that no chunk waits on the disk.
    mean, deviation = dask.compute(x.mean(0), x.std(0), scheduler="synchronous")
    assert_allclose(loss, abs((x - mean) / deviation).mean().compute(scheduler="synchronous"), rtol=1e-12)


def test_killing_a_worker_halfway_changes_no_bit(client, tmp_path):
    def dies_once(block, block_id):
        if block_id == (16, 0) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    x, loss = da.random.default_rng(0).random((32_000, 16), chunks=(1000, 16)), thor.jit(standardised_loss)
    undisturbed, workers = loss(x).compute(), set(client.nthreads())
    assert loss(x.map_blocks(dies_once, meta=x._meta)).compute() == undisturbed
    assert len(workers - set(client.nthreads())) == 1
