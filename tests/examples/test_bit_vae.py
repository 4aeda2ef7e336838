"""The autoencoders learn on generated data, and their estimators are right."""

import itertools
import re

import bit_vae
import pytest
import torch
from common.files import InputError
from support.example_files import ARFF_HEADER


@pytest.fixture
def three_bits(monkeypatch):
    """Some items, and every code."""
    monkeypatch.setattr(bit_vae, "BITS", 3)
    return bit_vae.generate(4, 2, 6), torch.tensor(list(itertools.product([0.0, 1.0], repeat=3)))


@pytest.mark.parametrize("name", ["sparsemap", "top-k"])
def test_the_elbo_is_the_log_likelihood_less_the_divergence_from_the_true_posterior(name, three_bits):
    items, codes = three_bits
    model = bit_vae.MODELS[name](items).eval()
    for item in items.split(1):
        joint = (torch.exp(-model.reconstruction_cost(codes, item.expand(8, -1))) / 8).detach()
        found = model.posterior(model.encoder(item))
        chances = found.expectation((found.parts[:, None] == codes).all(-1).float())[0]
        divergence = torch.xlogy(chances, chances * joint.sum() / joint).sum()
        torch.testing.assert_close(-model(item)[0], joint.sum().log() - divergence)


def test_the_sampled_gradient_is_unbiased(three_bits):
    items, codes = three_bits
    model, scores, repeats = bit_vae.Sampled(items), torch.randn(3, requires_grad=True), 10_000
    chances = torch.distributions.Bernoulli(logits=scores).log_prob(codes).sum(-1).exp()
    exact = chances @ model.reconstruction_cost(codes, items[0].expand(8, -1))
    sampled = model.cost_and_entropy(scores.expand(repeats, -1), items[0].expand(repeats, -1))[0].mean()
    torch.testing.assert_close(sampled, exact, rtol=0.01, atol=0)
    (found,), (expected,) = torch.autograd.grad(sampled, scores), torch.autograd.grad(exact, scores)
    assert (found - expected).norm() < 0.05 * expected.norm()


def test_autoencoders_beat_independent_features_with_few_decoder_calls(capsys):
    bit_vae.main(["--epochs", "8"])
    output = capsys.readouterr().out
    independent, *bounds = map(float, re.findall(r"test (?:ELBO|log-likelihood) (-[\d.]+)", output))
    assert len(bounds) == 3 and min(bounds) > independent + 10
    sampled, sparsemap, top_k = map(float, re.findall(r"([\d.]+) on test", output))
    assert sampled == bit_vae.Sampled.samples
    assert 1 <= sparsemap <= bit_vae.BITS + 1 and 1 <= top_k <= bit_vae.TopK.k


def test_the_autoencoder_refuses_features_that_are_not_binary(save):
    path = str(save(ARFF_HEADER + "0,1,1,0\n" * 10 + "1,0.5,0,0\n"))
    with pytest.raises(InputError, match=r"input, line 18: attribute 1 must be 0 or 1, not 0\.5"):
        bit_vae.main(["--train", path, "--test", path, "--labels", "1"])
