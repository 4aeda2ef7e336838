"""Every mapping and loss on the device, on awkward rows."""

import math

import numpy as np
import pytest
import torch
from support.mapping_cases import HINGES, LOSSES, MAPPINGS_AND_RANKS, ON_DEVICE, each

import sparsemap as sm

PRECISIONS = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}
# An alpha in a NumPy array has to be copied to the device.
NEVER_WAIT = {function for name, function in (*ON_DEVICE.items(), *LOSSES.items()) if "array" not in name}


def awkward(rng, n, dtype=torch.float32):
    """Rows from flat to peaked, then rows with -inf, with nothing else, with NaN and with +inf."""
    scores = torch.tensor(rng.normal(size=(7, n)) * np.array([[0.03, 1, 10, 1, 1, 1, 1]]).T, dtype=dtype)
    scores[3, ::3], scores[4], scores[5, 1], scores[6, 1] = -math.inf, -math.inf, math.nan, math.inf
    return scores.requires_grad_()


@each("mapping", MAPPINGS_AND_RANKS)
@pytest.mark.parametrize("dtype", PRECISIONS, ids=str)
def test_mappings(rng, device, mapping, dtype):
    scores, mask, tolerance = awkward(rng, 37, dtype), torch.arange(37) < 33, PRECISIONS[dtype]
    device.check(
        lambda x, mask: mapping(x, mask=mask), scores, mask, tolerance=tolerance, may_wait=mapping not in NEVER_WAIT
    )


@pytest.mark.parametrize(
    "name", ["sparsemax", "top-2", "entmax15", "entmax 1.05", "entmax 1.3", "entmax 3", "soft_topk"]
)
def test_long_rows(rng, device, name):
    """A gradient jumps where a score meets the threshold, as one of so many may. So this compares only the values."""
    device.check(MAPPINGS_AND_RANKS[name], awkward(rng, 32_000).detach(), tolerance=1e-6, may_wait=False)


def test_learned_alphas_and_second_derivatives(rng, device):
    def with_gradients(x, alphas):
        p = sm.entmax(x, alphas)
        return p, torch.autograd.grad(p.square().sum(), (x, alphas), create_graph=True)

    alphas = torch.tensor([[1.01], [1.3], [1.5], [2], [2.5]], dtype=torch.float64, requires_grad=True)
    device.check(with_gradients, torch.tensor(rng.normal(size=(5, 9)), requires_grad=True), alphas, may_wait=False)


@each("loss", LOSSES)
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_losses(rng, device, loss, smoothing, dtype):
    def losses(x, classes, probabilities):
        each_row = loss(x[:5], classes[:5], reduction="none", label_smoothing=smoothing)
        return each_row, loss(x, classes, label_smoothing=smoothing), loss(x[:3], probabilities)

    classes, probabilities = torch.tensor([0, -100, 5, 1, 2, -100, -100]), torch.tensor(rng.dirichlet([1] * 37, 3))
    inputs = awkward(rng, 37, dtype), classes, probabilities.float()
    device.check(losses, *inputs, tolerance=PRECISIONS[dtype], may_wait=loss not in NEVER_WAIT)


@each("hinge", HINGES)
def test_hinges(rng, device, hinge):
    labels = torch.arange(37).expand(5, 37) % 6 == 1
    device.check(lambda x, y: hinge(x[:5], y, reduction="none"), awkward(rng, 37), labels, may_wait=False)
