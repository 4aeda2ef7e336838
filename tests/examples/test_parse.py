"""The parser learns on generated data and writes what it read, and its CRF baseline is right."""

import subprocess
import sys

import conllu
import numpy as np
import parse
import pytest
import torch
from common.files import InputError
from common.matrix_tree import crf_loss, log_partition
from common.treebank import read_treebank
from support.example_files import as_windows_saves_it, printed_test_scores
from support.reference import arcs_of, is_tree, trees


def token(index, form, head):
    return f"{index}\t{form}\t_\tX\t_\t_\t{head}\t_\t_\t_\n"


def sentence(*heads):
    return "".join(token(index, f"w{index}", head) for index, head in enumerate(heads, 1)) + "\n"


RICH_SENTENCE = "".join(
    [
        "# a free comment\n",
        token("1-2", "del", "_"),
        token(1, "de", 3),
        token(2, "el", 3),
        token("2.1", "elided", "_"),
        token(3, "Hà Nội", 0),
        "\n",
    ]
)


@pytest.mark.parametrize("loss", parse.LOSSES)
def test_parser_learns(loss, capsys):
    parse.main(["--loss", loss, "--epochs", "3"])
    assert printed_test_scores(capsys)[0] > 90


def test_predictions_keep_every_line_and_match_the_printed_score(save, tmp_path, capsys):
    text = RICH_SENTENCE + sentence(0, 0, 2) + sentence("_", 0) + sentence(0)
    path, output = str(save(as_windows_saves_it(text))), tmp_path / "output"
    parse.main(["--train", path, "--dev", path, "--test", path, "--output", str(output), "--epochs", "2"])
    written = output.read_text(encoding="utf-8")
    for before, after in zip(text.split("\n"), written.split("\n"), strict=True):
        old, new = before.split("\t"), after.split("\t")
        if old[0].isdigit():
            del old[6:8], new[6:8]
        assert old == new
    gold, predicted = (
        [[word["head"] for word in words if isinstance(word["id"], int)] for words in conllu.parse(content)]
        for content in (text, written)
    )
    assert all(is_tree(heads) and heads.count(0) == 1 for heads in predicted)
    pairs = [pair for heads in zip(gold, predicted, strict=True) for pair in zip(*heads, strict=True)]
    correct = [head == guess for head, guess in pairs if head is not None]
    assert printed_test_scores(capsys) == [pytest.approx(100 * np.mean(correct), abs=0.051)]


def test_unannotated_text_is_parsed_without_a_score(save, tmp_path, capsys):
    train, test, output = str(save(RICH_SENTENCE)), str(save(sentence("_", "_"), "test")), tmp_path / "output"
    parse.main(["--train", train, "--dev", train, "--test", test, "--output", str(output), "--epochs", "1"])
    assert printed_test_scores(capsys) == []
    assert read_treebank(output)[0].is_tree


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 word 0\n", "line 3: expected 10 columns"),
        (sentence(0, "x"), "line 4: .*'x'"),
        (sentence(0, 3), "line 4: head 3 is past"),
        (sentence(0, -1), "line 4: head -1 is negative"),
        (sentence(0, 2), "line 4: .* cycle"),
        (token(1, "a", 0) * 2, "line 4: expected word 2"),
    ],
)
def test_treebank_errors_name_the_line(save, text, message):
    with pytest.raises(InputError, match=f"input, {message}"):
        read_treebank(save(sentence(0) + text))


def test_a_missing_file_ends_with_a_message(tmp_path):
    files = [f"--{name}={tmp_path / 'absent'}" for name in ("train", "dev", "test")]
    result = subprocess.run([sys.executable, parse.__file__, *files], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error:") and "absent" in result.stderr


@pytest.mark.parametrize("scale", [1, 1000])
def test_matrix_tree_equals_enumeration(rng, scale):
    lengths = torch.tensor([1, 2, 3, 4, 5, 5])
    scores = torch.tensor(scale * rng.normal(size=(6, 5, 5)))
    scores[-1, 0, 1] = scores[-1, 1, 0] = 10 * scale  # a confident cycle, which defeats a plain determinant
    scores.requires_grad_()
    tree_scores = [
        (torch.tensor(np.array([arcs_of(heads) for heads in trees(n, False, True)])) * item[:n, :n]).sum((1, 2))
        for item, n in zip(scores, lengths.tolist(), strict=True)
    ]
    expected, found = torch.stack([each.logsumexp(0) for each in tree_scores]), log_partition(scores, lengths)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found.sum(), scores), torch.autograd.grad(expected.sum(), scores))
    first_trees = torch.tensor([trees(n, False, True)[0] + (0,) * (5 - n) for n in lengths.tolist()])
    surprisal = expected - torch.stack([each[0] for each in tree_scores])
    torch.testing.assert_close(crf_loss(scores, lengths, first_trees), surprisal.mean())
