"""Which tests a run holds.

| Test has | `pytest` | `--device=cuda`, emulated | `--device=cuda`, on a GPU |
|---|---|---|---|
| the `device` fixture | on "cpu" | on "cuda" | on "cuda" |
| `mark.cuda` | | runs | runs |
| `mark.emulator` | | runs | |
| `mark.gpu` | | skipped | runs |
| none of these | runs | | |
"""

import collections
import functools
import os
import shutil
import tempfile
import zlib

import numpy as np
import pytest

pytest.register_assert_rewrite("support")

MARKERS = {
    "cuda": "needs a CUDA device, real or emulated",
    "emulator": "needs the emulated driver itself, for its counters or its checks",
    "gpu": "needs a real GPU",
}


def sample(text):
    part, parts = map(int, text.split("/"))
    if not 1 <= part <= parts:
        raise ValueError(text)
    return part, parts


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu", help="run the tests of this device")
    parser.addoption(
        "--sample", type=sample, default=(1, 1), metavar="K/N", help="run the Kth of N fixed shares of the tests"
    )


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if hasattr(config, "workerinput") and config.getoption("device") == "cuda":
        return  # NVRTC takes most of such a run, so parallel workers share the cache that they inherit.
    # An empty disk cache, before any test imports Thor: tests count compilations.
    cache = tempfile.mkdtemp(prefix="thor-test-cache-")
    os.environ["THOR_CACHE_DIR"] = cache
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", [metafunc.config.getoption("device")], indirect=True)


def pytest_collection_modifyitems(config, items):
    wanted = items_for_cuda(items) if config.getoption("device") == "cuda" else [i for i in items if not needs(i)]
    wanted = share_of(wanted, *config.getoption("sample"))
    config.hook.pytest_deselected(items=list(set(items) - set(wanted)))
    items[:] = wanted


def is_emulated():
    from support import gpu  # Not at the top, since it imports Thor.

    return gpu.is_emulated()


def needs(item):
    return {marker.name for marker in item.iter_markers()} & set(MARKERS)


def items_for_cuda(items):
    wanted = [item for item in items if needs(item) or "device" in getattr(item, "fixturenames", ())]
    if not is_emulated():
        return [item for item in wanted if "emulator" not in needs(item)]
    for item in wanted:
        if "gpu" in needs(item):
            item.add_marker(pytest.mark.skip(reason=MARKERS["gpu"]))
    return wanted


def share_of(items, part, parts):
    """Deals each test function's cases out in turn, so that every share covers the suite evenly."""
    dealt = collections.Counter()
    share = []
    for item in items:
        function = item.nodeid.partition("[")[0]
        dealt[function] += 1
        if (zlib.crc32(function.encode()) + dealt[function]) % parts == part - 1:
            share.append(item)
    return share


@pytest.fixture(autouse=True)
def no_emulator_faults(request):
    """A fault fails the test that caused it, even if nothing waited for the kernel, and spares the tests after it."""
    yield
    if request.config.getoption("device") == "cuda" and is_emulated():
        import emulator

        emulator.drain()
        assert emulator.take_faults() == []


@pytest.fixture(autouse=True)
def no_optional_libraries(monkeypatch):
    """Tests judge Thor's own kernels, even where another package has brought cuDNN or cuBLASLt."""
    monkeypatch.setattr("thor._backends.locate_library", lambda name: None)


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that its data does not depend on which other tests run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def cache(tmp_path):
    """A disk cache that does not exist yet. It hides pytest's fixture of this name."""
    return tmp_path / "cache"


@pytest.fixture
def run(cache):
    """`run_script`, with that cache."""
    from support.processes import run_script

    return functools.partial(run_script, cache=cache)


@pytest.fixture
def device(request):
    """What to pass as `thor.jit(device=)`."""
    return request.param
