"""Thor against plain `dask.array`, on a local cluster of two worker processes with one thread each."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import statistics
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import dask
import dask.array as da
import distributed
import numpy as np

import thor
from benchmarks.report import markdown
from benchmarks.workloads import WORKLOADS

OPTIONS, OPTIONS_IN_CHUNK = 16_000_000, 2_000_000
SMALL_MEMORY = 384 * 2**20
COLUMNS, ROWS_IN_CHUNK = 128, 2**13


class Race(NamedTuple):
    title: str
    thor_seconds: float
    dask_seconds: float
    agrees: bool


@contextlib.contextmanager
def local_cluster(memory_limit: int | str, **options: Any) -> Iterator[Any]:
    """A client. Everything listens on loopback alone."""
    with (
        dask.config.set({"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=memory_limit,
            silence_logs=logging.ERROR,
            **options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def times_the_limit(times: int, memory_limit: int) -> Any:
    """Random float64 columns, which no process ever holds whole."""
    rows = math.ceil(times * memory_limit / (8 * COLUMNS))
    return da.random.default_rng(0).random((rows, COLUMNS), chunks=(ROWS_IN_CHUNK, COLUMNS))


def standardised_loss(x: Any) -> Any:
    return abs((x - x.mean(0)) / x.std(0)).mean()


def _timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def _black_scholes(repeats: int = 5) -> Race:
    """From inputs in the workers' memory to both results in their memory, with the tracing and Dask's own overhead."""
    from scipy.special import erf

    workload = WORKLOADS["black_scholes"]
    plain = functools.partial(workload.fn, SimpleNamespace(sqrt=da.sqrt, log=da.log, exp=da.exp, erf=erf))
    jitted = thor.jit(functools.partial(workload.fn, thor))
    with local_cluster("auto") as client:
        random = da.random.default_rng(0)
        ranges = [(10, 50), (10, 50), (0.25, 2)]
        columns = [random.uniform(*ends, OPTIONS, chunks=OPTIONS_IN_CHUNK).astype("float32") for ends in ranges]
        # Stacked, so that the three inputs of an option lie on one worker.
        table = client.persist(da.stack(columns).rechunk({0: -1}))
        distributed.wait(table)

        def run(function: Callable[..., Any]) -> Any:
            results = client.persist(list(function(*table)))
            distributed.wait(results)
            return results

        def once(function: Callable[..., Any]) -> tuple[float, Any]:
            seconds, results = _timed(functools.partial(run, function))
            sample = da.stack(results)[:, ::1000].compute()
            del results
            while sum(map(len, client.has_what().values())) > table.npartitions:  # Or the next run would reuse them.
                time.sleep(0.01)
            return seconds, sample

        agrees = np.allclose(once(jitted)[1], once(plain)[1], atol=1e-4)
        rounds = [(once(jitted)[0], once(plain)[0]) for _ in range(repeats)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Race(f"black_scholes, {OPTIONS:,} options", ours, theirs, agrees)


def _out_of_memory() -> Race:
    """One run each, which includes making the array and spilling it to disk."""
    x = times_the_limit(4, SMALL_MEMORY)
    with local_cluster(SMALL_MEMORY):
        ours, our_loss = _timed(lambda: thor.jit(standardised_loss)(x).compute())
        theirs, their_loss = _timed(lambda: standardised_loss(x).compute())
    title = f"standardise {x.nbytes >> 20} MiB, {SMALL_MEMORY >> 20} MiB a worker"
    return Race(title, ours, theirs, math.isclose(our_loss, their_loss, rel_tol=1e-12))


def main() -> int:
    races = [_black_scholes(), _out_of_memory()]
    rows = [
        [title, f"{ours:.2f}" + ("" if agrees else " (wrong)"), f"{theirs:.2f}", f"{theirs / ours:.2f}"]
        for title, ours, theirs, agrees in races
    ]
    print(f"dask {distributed.__version__}, two workers of one thread. Times are seconds.\n")
    print(markdown(["Workload", "thor", "dask.array", "Speed-up"], rows))
    return int(not all(race.agrees for race in races))
