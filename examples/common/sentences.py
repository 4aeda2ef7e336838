"""Labelled sentences and sentence pairs: their files, their vocabulary, and training a classifier on them."""

import argparse
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from common.files import InputError, numbered_lines, tab_separated
from common.layers import pad
from common.training import SPLITS, fit, in_groups, parse_with_files, seed_everything, shuffled_groups

SENTIMENTS = ("0", "1")
RELATIONS = ("entailment", "neutral", "contradiction")
PAIR_COLUMNS = ("sentence_a", "sentence_b", "entailment_judgment")
WORD = re.compile(r"\w+(?=n't)|n't|\w+")  # This splits "isn't" into two words.

Model = TypeVar("Model", bound="Classifier")


class Item(NamedTuple):
    sentences: tuple[list[str], ...]
    label: int


class Batch(NamedTuple):
    words: Tensor  # (sentence, word): each item's first sentence, then each item's second
    lengths: Tensor
    labels: Tensor
    items: Sequence[Item]


def text_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, in lower case, with each accent joined to its letter."""
    lines = [(number, line.rstrip().lower()) for number, line in numbered_lines(path)]
    return [(number, unicodedata.normalize("NFC", line)) for number, line in lines if line]


def checked_item(path: Path, line: int, sentences: tuple[list[str], ...], label: str, labels: Sequence[str]) -> Item:
    if label not in labels:
        raise InputError(path, f"the label must be one of {', '.join(labels)}, not {label[:40]!r}", line)
    if not all(sentences):
        raise InputError(path, "a sentence has no words", line)
    return Item(sentences, labels.index(label))


def read_sentiments(path: Path) -> list[Item]:
    """Each line has 0 or 1 and then the tokens, with blanks between them."""
    rows = [(number, line.split()) for number, line in text_lines(path)]
    if not rows:
        raise InputError(path, "expected lines with a label and a sentence")
    return [checked_item(path, number, (words,), label, SENTIMENTS) for number, (label, *words) in rows]


def read_pairs(path: Path) -> list[Item]:
    """Tab-separated columns under a header, as in SICK."""
    lines = text_lines(path)
    if len(lines) < 2:
        raise InputError(path, "expected a header, and rows after it")
    (header_line, header), *rows = [(number, tab_separated(path, number, line)) for number, line in lines]
    if missing := [name for name in PAIR_COLUMNS if name not in header]:
        raise InputError(path, f"expected a tab-separated header with the column {missing[0]}", header_line)
    columns, items = [header.index(name) for name in PAIR_COLUMNS], []
    for number, cells in rows:
        if not max(columns) < len(cells) <= len(header):
            raise InputError(path, f"expected {len(header)} tab-separated columns, found {len(cells)}", number)
        *texts, label = (cells[column] for column in columns)
        items.append(checked_item(path, number, tuple(WORD.findall(text) for text in texts), label, RELATIONS))
    return items


def options_and_splits(
    options: argparse.ArgumentParser,
    argv: Sequence[str] | None,
    read: Callable[[Path], list[Item]],
    generate: Callable[[], Item],
) -> tuple[argparse.Namespace, list[list[Item]]]:
    """Adds the three file options and parses the command line. Without files, the splits are generated."""
    args = parse_with_files(options, argv, SPLITS)
    paths = [getattr(args, name) for name in SPLITS]
    seed_everything(args.seed)
    if args.train:
        return args, [read(path) for path in paths]
    return args, [[generate() for _ in range(size)] for size in (480, 100, 100)]


class Classifier(nn.Module):
    """Maps a batch to the logits of its labels. Words seen once in training share index 0 with unknown ones."""

    hiding_rate: float

    def __init__(self, train: Sequence[Item]) -> None:
        super().__init__()
        counts = Counter(word for item in train for sentence in item.sentences for word in sentence)
        self.vocabulary = {word: index for index, word in enumerate((w for w in counts if counts[w] > 1), 1)}

    def own_rates(self) -> dict[nn.Module, float]:
        """The parts that have a learning rate of their own."""
        return {}

    def embedding(self, width: int, scale: float) -> nn.Embedding:
        return nn.Embedding.from_pretrained(scale * torch.randn(len(self.vocabulary) + 1, width), freeze=False)

    def hide_some(self, words: Tensor) -> Tensor:
        """In training, random words become unknown, so that no single one is relied on."""
        return words * (torch.rand(words.shape) > self.hiding_rate) if self.training else words

    def encode(self, items: Sequence[Item]) -> Batch:
        sentences = sentences_of(items)
        words = pad([[self.vocabulary.get(word, 0) for word in sentence] for sentence in sentences])
        lengths = torch.tensor([len(sentence) for sentence in sentences])
        return Batch(words, lengths, torch.tensor([item.label for item in items]), items)

    def in_batches(self, items: Sequence[Item]) -> list[Batch]:
        return [self.encode(group) for group in in_groups(sorted(items, key=longest), 64)]

    def accuracy(self, items: Sequence[Item]) -> float:
        return 100 * sum(int((self(b).argmax(-1) == b.labels).sum()) for b in self.in_batches(items)) / len(items)

    def describe_accuracy(self, dev: Sequence[Item], test: Sequence[Item]) -> str:
        return f"dev accuracy {self.accuracy(dev):.1f}, test accuracy {self.accuracy(test):.1f}"


def sentences_of(items: Sequence[Item]) -> list[list[str]]:
    """In the order of a batch."""
    return [sentence for side in zip(*(item.sentences for item in items), strict=True) for sentence in side]


def longest(item: Item) -> int:
    return max(map(len, item.sentences))


def real_words(batch: Batch) -> Tensor:
    return torch.arange(batch.words.shape[1]) < batch.lengths[:, None]


def fit_classifier(model: Model, train: Sequence[Item], dev: Sequence[Item], epochs: int) -> Model:
    return fit(
        model,
        lambda: [model.encode(group) for group in shuffled_groups(train, 32, longest)],
        lambda logits, batch: nn.functional.cross_entropy(logits, batch.labels),
        lambda average: average.accuracy(dev),
        metric="accuracy",
        epochs=epochs,
        learning_rate=3e-3,
        own_rates=model.own_rates(),
    )
