"""Train a BiLSTM biaffine dependency parser with a structured loss, and report its UAS.

Give three CoNLL-U files, or none to use a generated treebank. UAS counts every word that has a gold head,
punctuation included. To train in several processes: torchrun --standalone --nproc-per-node 2 examples/parse.py
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from common.files import InputError, run
from common.layers import ArcScorer, BiLSTM, SharedDropout, pad
from common.matrix_tree import crf_loss
from common.training import (
    SPLITS,
    command_line,
    fit,
    in_groups,
    parse_with_files,
    process_group,
    rank,
    seed_everything,
    shuffled_groups,
)
from common.treebank import UNKNOWN_HEAD, Sentence, Word, format_prediction, generate_treebank, read_treebank
from torch import Tensor, nn

from sparsemap import DepTree


class Batch(NamedTuple):
    features: Tensor  # (sentence, word, feature), as vocabulary indices
    lengths: Tensor
    heads: Tensor


LOSSES: dict[str, Callable[[Tensor, Batch], Tensor]] = {
    "sparsemap": lambda scores, batch: DepTree(scores, batch.lengths).loss(batch.heads),
    "margin": lambda scores, batch: DepTree(scores, batch.lengths).loss(batch.heads, margin=1.0),
    "svm": lambda scores, batch: DepTree(scores, batch.lengths).loss(batch.heads, margin=1.0, temperature=0.0),
    "crf": lambda scores, batch: crf_loss(scores, batch.lengths, batch.heads),
}


def features_of(word: Word) -> tuple[str, str, str]:
    return f"form={word.form.lower()}", f"upos={word.upos}", f"xpos={word.xpos}"


class Parser(nn.Module):
    def __init__(self, train: Sequence[Sentence], width: int = 256, depth: int = 2, dropout: float = 0.33) -> None:
        super().__init__()
        counts = Counter(feature for sentence in train for word in sentence.words for feature in features_of(word))
        self.vocabulary = {feature: index for index, feature in enumerate(counts, 1)}  # 0 stands for unknown
        # Rare words are hidden most often, which teaches the parser to cope with unknown ones.
        self.hiding_rate = 0.1 + 0.9 / (1 + torch.tensor([0, *counts.values()]))
        self.embed = nn.Embedding(len(counts) + 1, 48)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.layers = nn.ModuleList(BiLSTM(width if layer else 3 * 48, width) for layer in range(depth))
        self.dropout = SharedDropout(dropout)
        self.score_arcs = ArcScorer(width, 128, dropout)

    def encode(self, sentences: Sequence[Sentence]) -> Batch:
        features = [[[self.vocabulary.get(f, 0) for f in features_of(word)] for word in s.words] for s in sentences]
        return Batch(pad(features), torch.tensor([len(s.words) for s in sentences]), pad([s.heads for s in sentences]))

    def forward(self, batch: Batch) -> Tensor:
        features = batch.features
        if self.training:
            features = features * (torch.rand(features.shape) > self.hiding_rate[features])
        states = self.embed(features).flatten(2)
        for layer in self.layers:
            states = layer(self.dropout(states), batch.lengths)
        scores: Tensor = self.score_arcs(self.dropout(states))
        return scores

    def predict(self, sentences: Sequence[Sentence]) -> list[list[int]]:
        predictions = {}
        for group in in_groups(sorted(range(len(sentences)), key=lambda index: len(sentences[index].words)), 64):
            batch = self.encode([sentences[index] for index in group])
            trees = DepTree(self(batch), batch.lengths).argmax()
            for index, heads, length in zip(group, trees, batch.lengths, strict=True):
                predictions[index] = heads[:length].tolist()
        return [predictions[index] for index in range(len(sentences))]


def is_annotated(sentences: Sequence[Sentence]) -> bool:
    return any(head != UNKNOWN_HEAD for sentence in sentences for head in sentence.heads)


def attachment_score(sentences: Sequence[Sentence], predictions: Sequence[Sequence[int]]) -> float:
    gold = torch.tensor([head for sentence in sentences for head in sentence.heads])
    predicted = torch.tensor([head for heads in predictions for head in heads])
    return 100 * float((predicted == gold)[gold != UNKNOWN_HEAD].double().mean())


def load(args: argparse.Namespace) -> tuple[list[Sentence], list[Sentence], list[Sentence]]:
    if not args.train:
        return generate_treebank(320), generate_treebank(64), generate_treebank(64)
    train, dev, test = map(read_treebank, (args.train, args.dev, args.test))
    trees = [sentence for sentence in train if sentence.is_tree]
    if not trees:
        raise InputError(args.train, "no sentence has a full tree with one root, so there is nothing to train on")
    if not is_annotated(dev):
        raise InputError(args.dev, "no word has a head, so there is nothing to choose a model by")
    if len(trees) < len(train):
        print(f"skipping {len(train) - len(trees)} of {len(train)} training sentences: several roots or missing heads")
    return trees, dev, test


def read_options(argv: Sequence[str] | None) -> argparse.Namespace:
    options = command_line(__doc__, epochs=40)
    options.add_argument("--loss", choices=LOSSES, default="sparsemap", help="default: %(default)s")
    options.add_argument("--output", type=Path, metavar="FILE", help="where to write the parsed test set")
    args = parse_with_files(options, argv, SPLITS)
    inputs = [path.resolve() for path in (args.train, args.dev, args.test) if path]
    if args.output and args.output.resolve() in inputs:
        options.error("--output would overwrite an input file")
    return args


@process_group()
def main(argv: Sequence[str] | None = None) -> None:
    args = read_options(argv)
    seed_everything(args.seed)
    train, dev, test = load(args)
    if args.output:
        args.output.open("a").close()  # a bad path should fail before training, not after
    untrained = Parser(train)
    parser = fit(
        untrained,
        lambda: [untrained.encode(group) for group in shuffled_groups(train, 16, lambda s: len(s.words))],
        LOSSES[args.loss],
        lambda model: attachment_score(dev, model.predict(dev)),
        metric="UAS",
        epochs=args.epochs,
        learning_rate=3e-3,
    )
    predictions = parser.predict(test)
    print(f"dev UAS {attachment_score(dev, parser.predict(dev)):.1f}")
    print(f"test UAS {attachment_score(test, predictions):.1f}" if is_annotated(test) else "the test file has no heads")
    if args.output and rank() == 0:
        args.output.write_text("".join(map(format_prediction, test, predictions)), encoding="utf-8")


if __name__ == "__main__":
    run(main)
