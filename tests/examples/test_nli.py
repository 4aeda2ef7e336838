"""The inference models learn on generated data, and their latent trees are right."""

import re

import nli
import pytest
import torch
from common.biaffine import Parser, settings_for
from common.files import InputError
from common.sentences import Item, fit_classifier
from common.treebank import generate_treebank
from matplotlib import image
from support.example_files import printed_test_scores
from support.tiny_encoder import save_tiny_encoder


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
        inputs = states, model.score_arcs(states), real
        return (model.read_tree(*inputs) - nli.TreeMarginals.read_tree(model, *inputs))[real].abs().max()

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


def small_parser(encoder=None, tags=False):
    return Parser(settings_for(generate_treebank(8), tags)._replace(width=16, depth=1), encoder).eval()


@pytest.mark.parametrize("name", nli.PARSER_MODELS)
def test_training_moves_only_its_own_copy_of_the_parser(name):
    parser, items = small_parser(), [nli.generate_pair() for _ in range(8)]
    before = torch.nn.utils.parameters_to_vector(parser.parameters())
    model = fit_classifier(nli.PARSER_MODELS[name](items, None, parser), items, items, epochs=1)
    assert torch.nn.utils.parameters_to_vector(parser.parameters()).equal(before)
    moved = (torch.nn.utils.parameters_to_vector(model.parser.parameters()) - before).abs().max().item()
    if name == "scratch":
        assert moved > 0.1
    else:
        # Adam's first step has the size of the learning rate.
        assert moved == pytest.approx(0 if name == "frozen" else model.parser_rate, rel=0.05)
    torch.testing.assert_close(model(model.encode(items))[:1], model(model.encode(items[:1])))


def test_a_saved_parser_with_an_encoder_is_compared_and_plotted(tmp_path, capsys):
    name = save_tiny_encoder(tmp_path / "encoder")
    small_parser(nli.FrozenEncoder(name)).save(tmp_path / "parser")
    nli.main([f"--parser={tmp_path / 'parser'}", f"--encoder={name}", f"--plot={tmp_path / 'trees.png'}", "--epochs=1"])
    agreement = dict(re.findall(r"^(\S+): dev .* ([\d.]+)% of arcs", capsys.readouterr().out, re.MULTILINE))
    assert float(agreement["frozen"]) == 100 and float(agreement["scratch"]) < float(agreement["fine-tuned"])
    assert image.imread(tmp_path / "trees.png").std() > 0


def test_depth_counts_the_arcs_below_the_root_word():
    assert [nli.depth([2, 3, 0, 3], word) for word in range(1, 5)] == [2, 1, 0, 1]


def test_a_missing_or_unfit_parser_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        nli.main(["--models", "frozen"])
    assert "frozen needs --parser" in capsys.readouterr().err
    small_parser(tags=True).save(tmp_path / "parser")
    with pytest.raises(InputError, match="--no-tags"):
        nli.main([f"--parser={tmp_path / 'parser'}"])
