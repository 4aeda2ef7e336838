"""Sentiment classification from a rationale: a fifth of the words at most, selected with Highlights.

A selector reads the whole sentence and scores its words. The classifier has embeddings of its own and sees only the
selected words: their marginals in training, and the single best selection afterwards. The baseline is the same network
with softmax attention over all words. Give three files with a label and a sentence on each line, or none to use
generated sentences.
"""

import random
from collections.abc import Sequence

import torch
from common.files import run
from common.layers import BiLSTM
from common.sentences import (
    SENTIMENTS,
    Batch,
    Classifier,
    Item,
    fit_classifier,
    options_and_splits,
    read_sentiments,
    real_words,
)
from common.training import command_line, run_each
from torch import Tensor, nn

from sparsemap import Highlights


def budgets(batch: Batch) -> Tensor:
    """20% of each sentence, rounded down, but at least one word."""
    return (batch.lengths // 5).clamp(min=1)


class SoftAttention(Classifier):
    """Spreads the budget over all the words. With `discrete` set, it keeps those that it weighs most."""

    width, dropout_rate, hiding_rate = 32, 0.5, 0.1
    discrete = False
    neighbour_bonus = 0.0

    def __init__(self, train: Sequence[Item]) -> None:
        super().__init__(train)
        width = self.width
        self.embed_for_selector = self.embedding(width, 0.1)
        self.context = BiLSTM(width, width)
        self.score = nn.Linear(2 * width, 1)
        self.embed_for_classifier = self.embedding(width, 0.1)
        self.classify = nn.Linear(width, len(SENTIMENTS))
        self.dropout = nn.Dropout(self.dropout_rate)

    def score_words(self, batch: Batch) -> Tensor:
        embedded = self.dropout(self.embed_for_selector(batch.words))
        scores: Tensor = self.score(torch.cat([embedded, self.context(embedded, batch.lengths)], -1))[..., 0]
        return scores

    def highlights(self, batch: Batch) -> Highlights:
        scores = self.score_words(batch)
        return Highlights(scores, self.neighbour_bonus, budgets(batch), exact=True, lengths=batch.lengths)

    def soft_selection(self, batch: Batch) -> Tensor:
        weights = self.score_words(batch).masked_fill(~real_words(batch), -torch.inf).softmax(-1)
        return weights * budgets(batch)[:, None]

    def select(self, batch: Batch) -> Tensor:
        return self.highlights(batch).argmax() if self.discrete and not self.training else self.soft_selection(batch)

    def forward(self, batch: Batch) -> Tensor:
        batch = batch._replace(words=self.hide_some(batch.words))
        selected = self.select(batch)[..., None] * self.dropout(self.embed_for_classifier(batch.words))
        logits: Tensor = self.classify(selected.sum(1) / budgets(batch)[:, None])
        return logits


class Rationales(SoftAttention):
    """Trains on the marginals of Highlights, which favours selecting neighbours together."""

    discrete = True
    neighbour_bonus, temperature = 1.0, 5.0

    def soft_selection(self, batch: Batch) -> Tensor:
        marginals: Tensor = self.highlights(batch).solve(temperature=self.temperature).marginals
        return marginals


def describe_selections(model: SoftAttention, items: Sequence[Item]) -> str:
    batch, lines = model.encode(items), []
    for item, selection, guess in zip(items, model.select(batch), model(batch).argmax(-1), strict=True):
        words = [f"[{word}]" if on else word for word, on in zip(item.sentences[0], selection, strict=False)]
        lines.append(f"label {item.label}, predicted {guess}: {' '.join(words).replace('] [', ' ')}")
    return "\n".join(lines)


def report(name: str, model: SoftAttention, dev: Sequence[Item], test: Sequence[Item]) -> str:
    selections = [(model.select(batch) > 0).int() for batch in model.in_batches(test)]
    read = sum(int(selection.sum()) for selection in selections)
    spans = sum(int((nn.functional.pad(selection, (1, 0)).diff() > 0).sum()) for selection in selections)
    return (
        f"{name}: {model.describe_accuracy(dev, test)}, "
        f"{read / sum(len(item.sentences[0]) for item in test):.1%} of the words, {read / spans:.2f} words a span"
    )


def generate_sentence() -> Item:
    """Two adjacent words carry the label, among others that say nothing."""
    label = random.randrange(len(SENTIMENTS))
    words = random.choices(["the", "film", "plot", "cast", "is", "and", "with", "a", "story"], k=random.randint(8, 14))
    position = random.randint(0, len(words))
    cues = [["dull", "flat", "stale", "clumsy"], ["warm", "funny", "moving", "clever"]][label]
    words[position:position] = random.sample(cues, 2)
    return Item((words,), label)


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=8)
    args, (train, dev, test) = options_and_splits(options, argv, read_sentiments, generate_sentence)
    kinds = {"softmax": SoftAttention, "highlights": Rationales}
    models = run_each(kinds, args.seed, lambda kind: fit_classifier(kind(train), train, dev, args.epochs))
    baseline, rationales = models.values()
    print(describe_selections(rationales, dev[:5]))
    print(report("softmax", baseline, dev, test))
    baseline.discrete = True
    print(report("softmax, cut to the budget", baseline, dev, test))
    print(report("highlights", rationales, dev, test))


if __name__ == "__main__":
    run(main)
