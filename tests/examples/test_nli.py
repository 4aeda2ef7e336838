"""The inference models learn on generated data, and their latent trees are right."""

import re

import nli
import pytest
import torch
from common.sentences import Item
from support.example_files import printed_test_scores


@pytest.mark.parametrize("name", nli.MODELS)
def test_inference_is_learned(name, capsys):
    nli.main(["--models", name, "--epochs", "5"])
    assert printed_test_scores(capsys)[0] > 90


@pytest.mark.parametrize("name", nli.MODELS)
def test_a_pair_is_judged_alike_in_any_batch(name):
    items = [Item((["a", "dog"], ["no", "dog", "is"]), 0), *(nli.generate_pair() for _ in range(5))]
    model = nli.MODELS[name](items).eval()
    torch.testing.assert_close(model(model.encode(items))[:1], model(model.encode(items[:1])))


def test_the_inference_models_have_the_same_parameters():
    items = [nli.generate_pair() for _ in range(5)]
    assert len({tuple(weights.shape for weights in kind(items).parameters()) for kind in nli.MODELS.values()}) == 1


def test_only_a_linear_encoder_makes_the_expectation_equal_the_marginals(monkeypatch):
    model = nli.TreeExpectation([]).eval()
    states, real = torch.randn(2, 5, model.width), torch.arange(5) < torch.tensor([[5], [3]])

    def difference():
        return (model.read_tree(states, real) - nli.TreeMarginals.read_tree(model, states, real))[real].abs().max()

    assert difference() > 0.01
    monkeypatch.setattr(torch, "relu", lambda values: values)
    assert difference() < 1e-4


def test_printed_trees_hold_every_word_and_all_the_probability():
    item = nli.generate_pair()
    trees = re.findall(r"^  ([\d.]+) (.*)", nli.TreeExpectation([item]).eval().describe_trees(item, 99), re.MULTILINE)
    for words in item.sentences:
        own = [float(chance) for chance, tree in trees if sorted(re.findall(r"\w+", tree)) == sorted(words)]
        assert sum(own) == pytest.approx(1, abs=0.01)
    assert nli.bracketed(["a", "dog", "runs", "fast"], [2, 3, 0, 3, 0]) == "(runs (dog a) fast)"
