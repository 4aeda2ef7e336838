"""The latent-structure examples learn on generated data, and their readers and estimators are right."""

import itertools
import re

import bit_vae
import nli
import pytest
import rationales
import spanning_tree
import torch
from common.files import InputError
from common.sentences import Item, read_pairs, read_sentiments, real_words
from common.training import seed_everything
from support.example_files import ARFF_HEADER, SAVED_AS, printed_test_scores

HEADER = "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\n"
PAIRS = (
    HEADER + '1\tA cafe\u0301 isn\'t open\t"Yes, it is"\t3.5\tCONTRADICTION\n2\tDogs run\tDogs move.\t4\tENTAILMENT\n'
)
SENTIMENTS = "1 Crème brûlée !\n0\t1 dull film\n"


@pytest.fixture(autouse=True)
def seeded():
    seed_everything(0)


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


def test_rationales_are_learned_within_the_budget(capsys):
    rationales.main(["--epochs", "5"])
    output = capsys.readouterr().out
    results = re.findall(r"test accuracy ([\d.]+), ([\d.]+)% of the words", output)
    accuracies, (soft, cut, highlights) = torch.tensor([list(map(float, row)) for row in results]).T
    assert accuracies.min() > 90
    assert soft == 100 and max(cut, highlights) <= 20
    assert len(re.findall(r"^label .*\[\w", output, re.MULTILINE)) == 5


def test_the_classifier_sees_only_the_selected_words(monkeypatch):
    items = [rationales.generate_sentence() for _ in range(8)]
    model = rationales.Rationales(items).eval()
    batch = model.encode(items)
    selection, logits = model.select(batch), model(batch)
    assert selection.unique().tolist() == [0, 1]
    assert (selection * real_words(batch)).sum(1).tolist() == [len(item.sentences[0]) // 5 for item in items]
    monkeypatch.setattr(model, "select", lambda batch: selection)
    torch.testing.assert_close(model(batch._replace(words=batch.words * selection.long())), logits)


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


@pytest.mark.parametrize("form", SAVED_AS)
def test_sentences_are_read_however_they_were_saved(form, save):
    assert read_pairs(save(SAVED_AS[form](PAIRS))) == [
        Item((["a", "café", "is", "n't", "open"], ["yes", "it", "is"]), 2),
        Item((["dogs", "run"], ["dogs", "move"]), 0),
    ]
    assert read_sentiments(save(SAVED_AS[form](SENTIMENTS))) == [
        Item((["crème", "brûlée", "!"],), 1),
        Item((["1", "dull", "film"],), 0),
    ]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_pairs, HEADER, ": expected a header, and rows"),
        (read_pairs, PAIRS.replace("\t", ";"), ", line 1: expected a tab-separated header"),
        (read_pairs, PAIRS + "3\ta\tb\tNEUTRAL", ", line 4: expected 5 tab-separated columns, found 4"),
        (read_pairs, PAIRS + "3\ta\tb\t1\tMAYBE", ", line 4: the label .* not 'maybe'"),
        (read_pairs, PAIRS + "3\ta\t\t1\tNEUTRAL", ", line 4: a sentence has no words"),
        (read_sentiments, "\n", ": expected lines"),
        (read_sentiments, SENTIMENTS + "4 superb", ", line 3: the label must be one of 0, 1, not '4'"),
        (read_sentiments, SENTIMENTS + "\n1", ", line 4: a sentence has no words"),
    ],
)
def test_errors_name_the_file_and_the_line(read, text, message, save):
    with pytest.raises(InputError, match=f"input{message}"):
        read(save(text))


def test_spanning_trees_mix_to_the_printed_marginals(capsys):
    spanning_tree.main()
    marginals, trees = capsys.readouterr().out.split("]", 1)
    rows = torch.tensor([list(map(float, re.findall(r"[\d.]+", line))) for line in trees.strip().splitlines()])
    assert (rows[:, 1:].sum(1) == 8).all()
    assert (rows[:, 0] @ rows[:, 1:]).tolist() == pytest.approx(
        list(map(float, re.findall(r"[\d.]+", marginals))), abs=0.01
    )
