"""The machine's memory bandwidth, as a yardstick."""

from __future__ import annotations

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

BYTES = 512 << 20  # Far more than a cache holds.
REPEATS = 10


def copy_bandwidth() -> float:
    """Bytes read plus bytes written in a second, at best, when every core copies its part of an array."""
    cores = len(os.sched_getaffinity(0))
    sources, targets = (np.array_split(np.ones(BYTES, np.uint8), cores) for _ in range(2))
    seconds = []
    with ThreadPoolExecutor(cores) as threads:
        for _ in range(REPEATS):
            start = time.perf_counter()
            list(threads.map(np.copyto, targets, sources))
            seconds.append(time.perf_counter() - start)
    return 2 * BYTES / min(seconds)
