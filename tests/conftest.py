import signal
import zlib

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption("--device", help="where tests/devices puts its tensors, such as cuda; by default on two stand-ins")


def pytest_configure(config):
    """A device that cannot be used must fail the run, since skipped tests would look like a pass."""
    if (name := config.getoption("device")) not in (None, "pretend"):
        import torch

        try:
            torch.ones(1, device=name).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise pytest.UsageError(f"no tests were run, because the device {name!r} cannot be used: {error}") from None


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=["auto", "active-set"])
def method(request):
    return request.param


@pytest.fixture
def interruptible():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
