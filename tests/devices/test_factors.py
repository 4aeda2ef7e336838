"""Every factor of the contract suite, and graphs, with their scores on the device."""

import numpy as np
import pytest
import torch
from support.cases import each_case
from support.layers import LAYERS


def leaves(arrays, dtype=torch.float32):
    return [torch.tensor(array, dtype=dtype, requires_grad=True) for array in arrays]


@each_case()
def test_solving_decoding_and_losses(rng, device, case):
    def everything(gold, *scores):
        factor = case.build(*scores)
        solution = factor.solve()
        results = [solution.marginals, solution.value, factor.argmax(), factor.loss(gold, reduction="none")]
        if case.has_oracle:
            distribution = solution.distribution()
            results.append(distribution.expectation(distribution.parts))
        return [*results, factor.topk(2)] if case.has_topk else results

    scores = leaves(case.draw(rng, (2,)))
    gold = case.build(*(-array.detach() for array in scores)).argmax()
    device.check(everything, gold, *scores)


@each_case(lambda case: case.padding and case.padding.any_length and case.padding.sides == 1)
def test_lengths_on_the_device(rng, device, case):
    scores = leaves(case.draw(rng, (2,)))
    lengths = torch.tensor(np.array([0, -1]) + scores[0].shape[1])
    device.check(lambda lengths, *scores: case.build(*scores, lengths=lengths).solve().marginals, lengths, *scores)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("half", [False, True])
def test_layers_and_graphs(device, scores, layer, half):
    dtype = (device.autocast or torch.float16) if half else torch.float32
    device.check(layer, scores.to(dtype).requires_grad_(), tolerance=max(4 * torch.finfo(dtype).eps, 1e-5))
