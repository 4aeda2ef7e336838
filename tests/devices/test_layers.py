"""Every module, and decoding, on the device."""

import pytest
import torch
from support.module_cases import MODULES, X, build, every_module
from torch.utils._pytree import tree_map_only

import sparsemap as sm
from sparsemap import decoding, nn


@every_module
def test_modules(device, kind):
    """Under autocast, a module's own linear maps work in half precision."""

    def call(module, x):
        result = module(*tree_map_only(torch.Tensor, lambda tensor: tensor.to(x.device), MODULES[kind][1](x)))
        return result[0] if isinstance(result, tuple) else result

    tolerance = 1e-4 if device.autocast is None else 16 * torch.finfo(device.autocast).eps
    device.check(call, build(kind), X.clone().requires_grad_(), tolerance=tolerance)


def test_the_taggers_decode(device):
    device.check(lambda tagger, x, mask: tagger.decode(x, mask), build(nn.SequenceTagger), X, X[..., 0] < 2)
    device.check(lambda tagger, x: tagger.decode(x), build(nn.SegmentTagger), X.unflatten(-1, (2, 2)))


def test_beam_search_and_metrics(rng, device):
    def search(table, start):
        def step(prefixes, state):
            return sm.entmax15(table[prefixes[:, -1]] + state), state

        results = decoding.beam_search(step, start, table[2:4] / 4, end=0, width=3, max_length=6)
        metrics = decoding.SparseMetrics()
        metrics.update(sm.sparsemax(table), table.argmax(1))
        best = [tuple(result.hypotheses[0]) for result in results]
        return best, metrics.sparsemax_score(), metrics.jensen_shannon()

    table = torch.tensor(rng.uniform(0, 0.4, size=(5, 5)), dtype=torch.float32)
    table[2:, 0] += 0.5  # This makes the end likely, but not at once after token 1.
    table[1, 0] = -9
    device.check(search, table, torch.tensor([1, 2]))


@pytest.mark.parametrize("size", [5, 3000])
def test_samples_follow_the_mapping(device, size):
    scores, draws = torch.full((size,), -9.0), 2000
    scores[[1, size - 1]] = torch.tensor([0.5, 0])
    torch.manual_seed(0)
    with device.in_use(), device.autocasting():
        tokens = decoding.entmax_sample(device.take(scores).expand(draws, size), 2)
        assert tokens.device.type == device.place.type
        counts = tokens.cpu().bincount()
    assert counts[1] + counts[-1] == draws and abs(counts[1] / draws - 0.75) < 0.05


def test_sampled_sequences(device):
    def sequences(table, start):
        def step(prefixes, state):
            return sm.sparsemax(table[prefixes[:, -1]]), state

        return decoding.sample_sequences(step, start, end=0, max_length=6)

    device.check(sequences, 2 * torch.eye(5).roll(-1, 1), torch.tensor([4, 2]))
