"""The emulator's own tests, which do not need Thor: `tests/emulator/run pytest tests/emulator`."""

import contextlib
import re

import emulator
import numpy as np
import pytest
from emulator import raw


@pytest.fixture(autouse=True)
def context():
    with raw.context():
        yield
    emulator.drain()
    assert emulator.take_faults() == []


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def faults():
    """`with faults(pattern):` expects the block to end in one fault, whose message matches."""

    @contextlib.contextmanager
    def expect(pattern):
        with pytest.raises(raw.CudaError):
            yield
        (message,) = emulator.take_faults()
        assert re.search(pattern, message), message

    return expect
