"""The classifier learns from a budget of words, and sees only those."""

import re

import rationales
import torch
from common.sentences import real_words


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
