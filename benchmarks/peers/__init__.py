"""The workloads, written again for the peers that cannot run array code: Numba and numexpr."""
