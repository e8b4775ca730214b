"""Jitted functions in other processes, and on mapped files."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
from numpy.testing import assert_array_equal

import thor

X = np.arange(4.0)


def power(x, exponent):
    return (x**exponent).sum()


class Model:
    def __init__(self, weight):
        self.weight = weight
        self.own = thor.jit(self.plain)

    def plain(self, x):
        return x * self.weight

    @thor.jit
    def decorated(self, x):
        return x * self.weight


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_options_survive():
    copied = round_trip(thor.jit(power, fast_math=True, static_argnames="exponent"))
    before = thor.stats()["traces"]
    assert [copied(X, 2.0), copied(X, 1.0)] == [14, 6]
    assert thor.stats()["traces"] == before + 2
    assert copied.plan.__self__.fast_math


def test_methods_bring_their_instance():
    model = Model(X + 1)
    for method in (model.decorated, model.own):
        assert_array_equal(round_trip(method)(X), X * (X + 1))


def test_a_copy_shares_the_closure():
    weight = np.ones(4)
    copied = copy.deepcopy(thor.jit(lambda x: x * weight))
    weight[:] = 2
    assert_array_equal(copied(X), 2 * X)


def test_pools_of_processes_run_functions_of_main(tmp_path):
    script = """
        import multiprocessing, sys
        import numpy as np, thor

        @thor.jit
        def total(x):
            return x.sum()

        if __name__ == "__main__":
            arrays = [np.ones(2**20), np.ones(3)]
            total(arrays[0])  # A fork then happens while the thread pool has workers.
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.map(total, arrays))
            print("dask" in sys.modules)
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    finished = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=False)
    assert finished.stdout.split() == ["1048576.0", "3.0"] * 2 + ["False"], finished.stderr


def test_a_mapped_file_streams_through_without_a_copy(tmp_path):
    def kilobytes(name):
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(name))

    shape, path = (2**15, 2**10), tmp_path / "zeros"
    path.touch()
    os.truncate(path, 2**27)
    mapped = np.memmap(path, np.float32, "r", shape=shape)
    loss = thor.jit(lambda x: abs((x - x.mean(0) + 1) / (x.std(0) + 1)).mean())
    loss(mapped[:256])
    before = kilobytes("RssAnon")
    assert loss(mapped) == 1
    # A copy would be in the plan, or else in the pool that keeps what a call has freed.
    assert loss.plan(mapped).peak_bytes + 1024 * (kilobytes("RssAnon") - before) < mapped.nbytes / 4
