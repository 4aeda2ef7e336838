"""The transducer learns to spell out sounds, and its search and fertility are right."""

import re

import g2p
import pytest
import torch
from common.lexicon import Entry
from torch.testing import assert_close

import sparsemap as sm


def printed(name, text):
    return [float(figure) for figure in re.findall(rf"{name} ([\d.]+)", text)]


def test_g2p_learns_and_only_a_sparse_output_is_enumerated(capsys):
    g2p.main(["--epochs", "15", "--mappings", "softmax", "sparsemax"])
    text = capsys.readouterr().out
    assert max(printed("test WER", text)) < 50
    dense, sparse = printed("whole support listed", text)
    assert dense == 0 < sparse


def test_g2p_takes_letters_and_phones_that_training_lacks(tmp_path, capsys):
    (train := tmp_path / "train").write_text("ab\ta b\nba\tb a\n")
    (test := tmp_path / "test").write_text("az\ta z\n")
    files = ["--train", str(train), "--dev", str(train), "--test", str(test)]
    g2p.main([*files, "--epochs", "1", "--smoothing", "0.1", "--fertility", "1"])
    assert printed("test WER", capsys.readouterr().out) == [100] * 3


@pytest.mark.parametrize("alpha", g2p.ALPHAS.values())
@pytest.mark.parametrize("fertility", [None, 0.3])
def test_search_scores_a_word_as_training_does(alpha, fertility):
    torch.manual_seed(0)
    entries = [Entry("abba", ("a", "b", "a")), Entry("b", ("b",))]
    model = g2p.Transducer(entries, alpha, fertility, 8).eval().double()
    for (word, _), result in zip(entries, model.search(entries, width=8), strict=True):
        tokens, log_probability = max(result.hypotheses, key=lambda found: len(found.tokens))
        phones = torch.tensor([[*tokens, g2p.END]])
        probabilities = sm.entmax(model(g2p.Batch(*model.spell([Entry(word, ())]), phones)), alpha)
        assert tokens and probabilities.gather(-1, phones[..., None]).log().sum().item() == pytest.approx(
            log_probability
        )


@pytest.mark.parametrize("alpha", [1, 2])
def test_fertility_caps_each_letter_and_the_end_takes_the_rest(alpha):
    entries = [Entry("ab", ("a",)), Entry("a", ("a",))]
    model = g2p.Transducer(entries, alpha, 1.5, 8)
    state = model.encode(*model.spell(entries))
    weights, _ = model.attend(torch.tensor([40.0, 20, 0]).expand(2, 6, 3), state.real, state.credit)
    assert_close(weights.sum(1), torch.tensor([[1.5, 1.5, 3], [1.5, 4.5, 0]]))
