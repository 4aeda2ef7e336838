"""The parser learns on generated data and writes what it read, and its CRF baseline is right."""

import itertools
import re
import subprocess
import sys

import conllu
import numpy as np
import parse
import pytest
import torch
from common.biaffine import Parser, load_parser, settings_for
from common.files import InputError
from common.matrix_tree import crf_loss, log_partition
from common.treebank import UNKNOWN, attachment_scores, generate_treebank, read_treebank
from support.example_files import as_windows_saves_it, printed_test_scores
from support.reference import arcs_of, is_tree, trees
from support.tiny_encoder import save_tiny_encoder


def token(index, form, head, relation="_"):
    return f"{index}\t{form}\t_\tX\t_\t_\t{head}\t{relation}\t_\t_\n"


def sentence(*heads):
    return "".join(token(index, f"w{index}", head) for index, head in enumerate(heads, 1)) + "\n"


RICH_SENTENCE = "".join(
    [
        "# a free comment\n",
        token("1-2", "del", "_"),
        token(1, "de", 3, "case"),
        token(2, "el", 3, "det:art"),
        token("2.1", "elided", "_"),
        token(3, "Hà Nội", 0, "root"),
        "\n",
    ]
)


@pytest.mark.parametrize(
    "options",
    [
        *(f"--loss {loss}" for loss in parse.LOSSES),
        "--hide 0.5",
        "--hide 0.5 --loss crf",
        "--projective --at-most-one nsubj obj",
    ],
)
def test_parser_learns(options, capsys):
    parse.main([*options.split(), "--epochs", "2"])
    uas, las = printed_test_scores(capsys)
    assert uas >= las > 85


def test_the_demo_is_short_and_ends_with_a_doubt(capsys):
    parse.main(["--epochs", "4"])
    printed, errors = capsys.readouterr()
    assert not errors and len(printed.splitlines()) <= 20
    assert re.findall(r"epoch (\d+):", printed) == ["1", "4"]
    rows = [line.replace(",", "").split() for line in printed.splitlines()[-9:]]
    assert [row[0] for row in rows] == parse.tagged(parse.AMBIGUOUS).forms
    assert rows[2] == ["sees", "(root)", "root"]
    assert {"sees", "bird"} <= set(rows[7][3::2])
    assert sum(map(float, rows[7][4::2])) == pytest.approx(1, abs=0.02)


def test_a_run_on_files_reports_every_epoch_and_no_sentence(save, capsys):
    train = str(save(RICH_SENTENCE))
    parse.main(["--train", train, "--dev", train, "--epochs", "3"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["epoch"] * 3 + ["in", "dev"]


@pytest.mark.parametrize(("hidden", "expected"), [([], "sparsemap"), (["--hide", "0.5"], "margin")])
def test_partial_trees_train_with_a_margin_by_default(hidden, expected, monkeypatch):
    monkeypatch.setattr(parse, "loss_function", lambda name, _: sys.exit(name))
    with pytest.raises(SystemExit, match=expected):
        parse.main(hidden)


def test_scores_ignore_subtypes_and_what_is_not_annotated(save):
    (words,) = read_treebank(save(sentence(0, 1, 1, 1, 1, 1)))
    gold = words.annotated([2, 0, 2, 2, UNKNOWN, 2], ["nsubj:pass", "root", "obj", "_", "obl", "punct"])
    parsed = words.annotated([2, 0, 2, 2, 2, 5], ["nsubj", "root", "iobj", "dep", "obl", "punct"])
    assert attachment_scores([gold], [parsed]) == {"UAS": 80, "LAS": 50}


@pytest.mark.parametrize("with_encoder", [False, True])
def test_a_saved_parser_writes_what_the_trained_one_wrote(with_encoder, save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(RICH_SENTENCE + sentence(2, 0, "_") + sentence(0, 1), "train")
    save("de el  w1 \u200b\r\n\r\n# " + "long " * 30, "text")
    encoder = ["--encoder", save_tiny_encoder("encoder")] if with_encoder else []
    options = "--train train --hold-out 1 --no-tags --projective --epochs 2 --save parser --text text --output first"
    parse.main([*options.split(), *encoder])
    monkeypatch.chdir("..")
    parse.main([f"--load={tmp_path / 'parser'}", f"--text={tmp_path / 'text'}", f"--output={tmp_path / 'second'}"])
    parsed = read_treebank(tmp_path / "second")
    assert parsed == read_treebank(tmp_path / "first")
    assert [each.forms for each in parsed] == [["de", "el", "w1", "\u200b"], ["#"] + ["long"] * 30]
    assert all((word.head == 0) == (word.relation == "root") for each in parsed for word in each.words)
    assert load_parser(tmp_path / "parser").settings.projective


def test_a_crossing_tree_loses_one_arc_and_keeps_its_gaps(save):
    (crossing,) = read_treebank(save(sentence(3, 0, 2, 2, "_")))
    heads = parse.projectivise(crossing).heads
    assert heads[-1] == UNKNOWN and tuple(heads[:4]) in trees(4, True, True)
    assert sum(old != new for old, new in zip(crossing.heads, heads, strict=True)) == 1


@pytest.mark.parametrize("projective", [False, True])
def test_constrained_trees_equal_enumeration(rng, projective):
    groups, words = [[0, 1], [1, 2]], np.arange(4)
    every = np.array(list(itertools.product(trees(4, projective, True), itertools.product(range(4), repeat=4))))
    heads, labels = every[:, 0], every[:, 1]
    counts = [((heads == head) & np.isin(labels, group)).sum(1) for head in words + 1 for group in groups]
    allowed = np.max(counts, 0) <= 1
    for _ in range(5):
        scores = rng.normal(size=(4, 4, 4)) + np.array([2, 2, 2, 0])
        scores[:, 1] += 3
        totals = scores[words, np.where(heads > 0, heads - 1, words), labels].sum(1)
        assert parse.breaks_constraint(torch.tensor(every[totals.argmax()].T), groups)
        found = parse.constrained_tree(torch.tensor(scores), groups, projective)
        assert found.T.tolist() == every[allowed][totals[allowed].argmax()].tolist()


def test_parsing_applies_the_constraints():
    sentences = generate_treebank(3)
    parser = Parser(settings_for(sentences)).eval()
    with torch.no_grad():
        parser.score_relations.bilinear.bias.view(-1, len(parser.relations))[-3:, parser.relations.index("obj")] += 2

    def most_objects(groups):
        heads = [[w.head for w in s.words if w.relation == "obj"] for s in parse.predict(parser, sentences, groups)]
        return max(each.count(head) for each in heads for head in each)

    assert most_objects([]) > 1
    assert most_objects(parse.label_groups(parser, ["obj"])) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--train a", "--dev or --hold-out"),
        ("--train a --hold-out 1", "too few to hold out 1"),
        ("--train a --dev a --save a", "would overwrite"),
        ("--train a --dev a --text long", "1025 words; the limit"),
        ("--train a --dev a --text a", "line 3: this is CoNLL-U"),
        ("--load a --test a", "not a parser"),
        ("--load a --test a --projective", "--projective is for training"),
        ("--loss crf --projective", "no projective form"),
        ("--hide 1", "below 1"),
        ("--at-most-one subject", "'subject' is not one of the relations"),
    ],
)
def test_mistakes_are_named(options, message, save, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(RICH_SENTENCE, "a")
    save("word " * 1025, "long")
    with pytest.raises((SystemExit, InputError)) as caught:
        parse.main(options.split())
    assert message in str(caught.value) + capsys.readouterr().err
    assert (tmp_path / "a").read_text("utf-8") == RICH_SENTENCE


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
    assert printed_test_scores(capsys)[0] == pytest.approx(100 * np.mean(correct), abs=0.0051)


def test_unannotated_text_is_parsed_without_a_score(save, tmp_path, capsys):
    train, test, output = str(save(RICH_SENTENCE)), str(save(sentence("_", "_"), "test")), tmp_path / "output"
    parse.main(["--train", train, "--dev", train, "--test", test, "--output", str(output), "--epochs", "1"])
    assert printed_test_scores(capsys) == []
    assert read_treebank(output)[0].heads in ([0, 1], [2, 0])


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


@pytest.mark.parametrize("heads", [(2, 0, 2), (UNKNOWN, 0, UNKNOWN), (3, UNKNOWN, UNKNOWN)])
@pytest.mark.parametrize("labels", [(1, 0, 1), (UNKNOWN, 1, UNKNOWN)])
def test_the_crf_loss_sums_the_trees_that_agree(rng, heads, labels):
    scores, totals, agrees = torch.tensor(rng.normal(size=(1, 4, 4, 2))), [], []
    for tree, chosen in itertools.product(trees(3, False, True), itertools.product(range(2), repeat=3)):
        totals.append(sum(scores[0, word, (tree[word] or word + 1) - 1, chosen[word]] for word in range(3)))
        agrees.append(all(gold in (UNKNOWN, own) for gold, own in zip(heads + labels, tree + chosen, strict=True)))
    found = crf_loss(scores, torch.tensor([3]), torch.tensor([[*heads, 0]]), torch.tensor([[*labels, 0]]))
    assert found.item() == pytest.approx(-torch.stack(totals).softmax(0)[agrees].sum().log().item(), abs=1e-5)
