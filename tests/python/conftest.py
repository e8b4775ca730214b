import os
import shutil
import tempfile
import zlib

import numpy as np
import pytest

pytest.register_assert_rewrite("support")

DEVICES = ["cpu"]


def pytest_configure(config):
    """Give the run an empty disk cache, before any test imports Thor: tests count compilations."""
    cache = tempfile.mkdtemp(prefix="thor-test-cache-")
    os.environ["THOR_CACHE_DIR"] = cache
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that its data does not depend on which other tests run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=DEVICES)
def device(request):
    """What to pass as `thor.jit(device=)`."""
    return request.param
