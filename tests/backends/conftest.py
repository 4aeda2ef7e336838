import pytest
import torch
from support.layers import LAYERS


@pytest.fixture(params=LAYERS)
def layer(request):
    return request.param


@pytest.fixture
def scores(rng):
    """These scores are exact in bfloat16."""
    return torch.tensor(0.5 * rng.normal(size=(3, 4, 4))).bfloat16().double()
