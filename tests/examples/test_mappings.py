"""The examples of the sparse mappings learn on generated data, and their reader is right."""

import re

import g2p
import mappings_figure
import multilabel
import pytest
import torch
from common.files import InputError
from common.lexicon import Entry, read_lexicon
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


def test_lexicon_as_people_save_it(tmp_path):
    (path := tmp_path / "input").write_bytes("\ufeffe\u0301te\u0301\te t e\t\r\n\r\nà la\ta  l a".encode())
    assert read_lexicon(path) == [Entry("été", ("e", "t", "e")), Entry("à la", ("a", "l", "a"))]


@pytest.mark.parametrize("line", [b"word w o r d", b"word\t", b"\tw o", b"a\tb\tc", b"\xe9\te"])
def test_lexicon_errors_name_the_line(tmp_path, line):
    (path := tmp_path / "input").write_bytes(b"a\ta\n" + line)
    with pytest.raises(InputError, match="input, line 2"):
        read_lexicon(path)


def test_an_empty_lexicon_is_refused(tmp_path):
    (path := tmp_path / "input").write_text("\n")
    with pytest.raises(InputError, match="no words"):
        read_lexicon(path)


def test_multilabel_mappings_learn(capsys):
    multilabel.main(["--epochs", "6", "--models", "sparsemax", "hinge", "hourglass"])
    scores = printed("test F1", capsys.readouterr().out)
    assert len(scores) == 3 and min(scores) > 70


def test_the_figure_shows_every_mapping(tmp_path):
    mappings = {name for name in sm.mappings.__all__ if not name.endswith("_loss")}
    assert mappings == {re.split("[,:]", title)[0] for title in mappings_figure.MAPPINGS} - {"softmax"}
    mappings_figure.main(["--output", str(tmp_path / "figure.png")])
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
