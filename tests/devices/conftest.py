"""These tests run on the device that `--device` names. Without that option they run on the two stand-ins."""

import pytest
import torch
from support.devices import STAND_INS, Device

AUTOCASTS = {"plain": None, "float16": torch.float16, "bfloat16": torch.bfloat16}


def pytest_generate_tests(metafunc):
    name = metafunc.config.getoption("device")
    settings = STAND_INS if name is None else [(name, autocast) for autocast in AUTOCASTS]
    devices = [Device(name, AUTOCASTS[autocast]) for name, autocast in settings]
    metafunc.parametrize("device", devices, ids=map("-".join, settings))


@pytest.fixture
def scores(rng):
    """These are exact in half precision."""
    return torch.tensor(0.5 * rng.normal(size=(3, 4, 4))).bfloat16().half().float()
