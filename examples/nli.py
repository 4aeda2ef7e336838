"""Natural language inference with latent dependency trees or matchings, beside softmax attention and no trees.

Each word reads its head and its dependents, and is then compared with what it aligns to in the other sentence. The
models differ only in where heads and alignments come from. With --parser, the trees come from a parser that parse.py
saved: frozen, fine-tuned through SparseMAP, or the same network from scratch. Only the label of the pair is supervised.
Give three files in SICK's format, or none to use generated pairs.
"""

import argparse
import copy
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from common.biaffine import Parser, load_parser
from common.encoder import FrozenEncoder, LayerMix
from common.files import InputError, check_outputs, run
from common.layers import ArcScorer, BiLSTM, SharedDropout, pad
from common.sentences import (
    RELATIONS,
    Batch,
    Classifier,
    Item,
    fit_classifier,
    longest,
    options_and_splits,
    read_pairs,
    real_words,
    sentences_of,
)
from common.training import command_line, in_groups, positive, print_results, run_each
from common.treebank import unannotated
from torch import Tensor, nn

from sparsemap import DepTree
from sparsemap.nn import MatchingAttention, TreeAttention

STEM = 4  # words that share this many first letters count as the same word
FAINTEST_ARC = 0.2  # in a plot
PICTURES = (".png", ".pdf", ".svg")


def same_words(items: Sequence[Item], n: int) -> Tensor:
    """(item, premise word, hypothesis word). This compares the text, so it holds for unknown words too."""
    stems: dict[str, int] = {}
    sentences = [
        [stems.setdefault(word[:STEM], len(stems) + 1) for word in s] for item in items for s in item.sentences
    ]
    premises, hypotheses = pad(sentences).view(-1, 2, n).unbind(1)
    return ((premises[:, :, None] == hypotheses[:, None]) & (premises[:, :, None] > 0)).float()


def both_ways(pairwise: Tensor) -> Tensor:
    """Appends the transposes, because a batch lists all its premises and then all its hypotheses."""
    return torch.cat([pairwise, pairwise.mT])


def other_side(sentences: Tensor) -> Tensor:
    return sentences.roll(len(sentences) // 2, 0)


def softmax(scores: Tensor, real_columns: Tensor) -> Tensor:
    return scores.masked_fill(~real_columns[:, None], -torch.inf).softmax(-1)


def encode_tree(roles: Tensor, arcs: Tensor) -> Tensor:
    """A graph convolution over arcs [dependent, head]: each word combines itself, its head and its dependents."""
    as_itself, as_head, as_dependent = roles.chunk(3, -1)
    return torch.relu(as_itself + arcs @ as_head + arcs.mT @ as_dependent)


class SoftmaxAttention(Classifier):
    """Each word chooses its head, and its counterpart in the other sentence, by a softmax of its own."""

    width, dropout_rate, hiding_rate = 64, 0.2, 0.05

    def __init__(self, train: Sequence[Item], encoder: FrozenEncoder | None = None) -> None:
        super().__init__(train)
        width = self.width
        self.embed, self.embed_overlap = self.embedding(width, 0.3), nn.Embedding(2, 16)
        self.context = BiLSTM(width + 16, width)
        self.score_arcs = ArcScorer(width, width // 2)
        self.roles = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.same_word_bonus = nn.Parameter(torch.tensor(2.0))
        self.compare = nn.Sequential(nn.Linear(4 * width, width), nn.ReLU())
        self.classify = nn.Sequential(
            nn.Dropout(self.dropout_rate), nn.Linear(4 * width, width), nn.ReLU(), nn.Linear(width, len(RELATIONS))
        )
        self.dropout = SharedDropout(self.dropout_rate)
        self.pretrained = nn.Sequential(LayerMix(encoder), nn.Linear(encoder.width, width)) if encoder else None

    def read_words(self, batch: Batch, same: Tensor) -> Tensor:
        embedded = self.embed(self.hide_some(batch.words))
        if self.pretrained:
            embedded = embedded + self.pretrained(sentences_of(batch.items))
        embedded = self.dropout(embedded)
        overlap = self.embed_overlap(both_ways(same).amax(-1).long())
        return embedded + self.context(torch.cat([embedded, overlap], -1), batch.lengths)

    def arc_scores(self, batch: Batch, states: Tensor) -> Tensor:
        scores: Tensor = self.score_arcs(states)
        return scores

    def read_tree(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        return encode_tree(self.roles(states), softmax(scores, real) * real[..., None])

    def align(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        return softmax(both_ways(scores), other_side(real)) @ other_side(states)

    def forward(self, batch: Batch) -> Tensor:
        real, same = real_words(batch), same_words(batch.items, batch.words.shape[1])
        states = self.read_words(batch, same)
        states = states + self.read_tree(states, self.arc_scores(batch, states), real)
        premises, hypotheses = self.project(states).chunk(2)
        aligned = self.align(states, premises @ hypotheses.mT / self.width**0.5 + self.same_word_bonus * same, real)
        compared = self.compare(torch.cat([states, aligned, states - aligned, states * aligned], -1)) * real[..., None]
        pooled = torch.cat([compared.max(1).values, compared.sum(1) / batch.lengths[:, None]], -1)
        logits: Tensor = self.classify(torch.cat(pooled.chunk(2), -1))
        return logits


class NoTrees(SoftmaxAttention):
    """No word has a head or a dependent."""

    def read_tree(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        return encode_tree(self.roles(states), torch.zeros_like(scores))


class TreeMarginals(SoftmaxAttention):
    """The graph convolution runs once, on the mean of the trees."""

    temperature = 1.0

    def __init__(self, train: Sequence[Item], encoder: FrozenEncoder | None = None) -> None:
        super().__init__(train, encoder)
        self.attend = TreeAttention(temperature=self.temperature)

    def read_tree(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        _, arcs = self.attend(states, mask=real, scores=scores)
        return encode_tree(self.roles(states), arcs)

    def trees(self, items: Sequence[Item]) -> DepTree:
        """The factor of all the premises and then all the hypotheses."""
        batch = self.encode(items)
        states = self.read_words(batch, same_words(items, batch.words.shape[1]))
        return self.attend.factor(states, batch.lengths, scores=self.arc_scores(batch, states))

    def describe_trees(self, item: Item, most: int = 3) -> str:
        trees, lines = self.trees([item]).solve().distribution(), []
        for index, words in enumerate(item.sentences):
            own = (trees.batch_index == index) & (trees.probabilities > 0)
            ranked = sorted(zip(trees.probabilities[own].tolist(), trees.structures[own].tolist(), strict=True))[::-1]
            lines.append(f"{' '.join(words)}: the top {min(most, len(ranked))} of {len(ranked)} trees")
            lines += [f"  {probability:.3f} {bracketed(words, heads)}" for probability, heads in ranked[:most]]
        return "\n".join(lines)


class TreeExpectation(TreeMarginals):
    """The convolution runs on each tree of each sentence, all in one batch, and its outputs are averaged exactly."""

    temperature = 0.1  # A low temperature gives each sentence few trees.

    def read_tree(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        trees = self.attend.factor(states, mask=real, scores=scores).solve().distribution()
        return trees.expectation(encode_tree(self.roles(states).index_select(0, trees.batch_index), trees.parts))


class Matchings(SoftmaxAttention):
    """Words compete for their counterparts: the shorter sentence is matched one to one."""

    def __init__(self, train: Sequence[Item], encoder: FrozenEncoder | None = None) -> None:
        super().__init__(train, encoder)
        self.match = MatchingAttention()

    def align(self, states: Tensor, scores: Tensor, real: Tensor) -> Tensor:
        from_hypotheses, from_premises, _ = self.match(*states.chunk(2), mask=real.chunk(2), scores=scores)
        return torch.cat([from_hypotheses, from_premises])


def parser_scores(parser: Parser, sentences: Sequence[Sequence[str]]) -> Tensor:
    """Each arc takes the score of its best relation, so the best tree is the one that the parser would write."""
    return parser.well_formed(parser(parser.encode([unannotated(words) for words in sentences]))).max(-1).values


class FineTunedTrees(TreeMarginals):
    """A copy of a trained parser scores the arcs, and the gradient reaches it through the marginals."""

    parser_rate = 1e-4

    def __init__(self, train: Sequence[Item], encoder: FrozenEncoder | None, parser: Parser) -> None:
        super().__init__(train, encoder)
        del self.score_arcs
        self.attend = TreeAttention(temperature=self.temperature, projective=parser.settings.projective)
        self.parser = self.starting_point(parser).eval()  # Dropout would change the trees at every step.

    def starting_point(self, parser: Parser) -> Parser:
        return copy.deepcopy(parser)

    def own_rates(self) -> dict[nn.Module, float]:
        return {self.parser: self.parser_rate}

    def arc_scores(self, batch: Batch, states: Tensor) -> Tensor:
        return parser_scores(self.parser, sentences_of(batch.items))


class FrozenTrees(FineTunedTrees):
    """The parser stays as it is."""

    def starting_point(self, parser: Parser) -> Parser:
        return copy.deepcopy(parser).requires_grad_(False)


class ScratchTrees(FineTunedTrees):
    """The parser's network with new random weights, which learns from the labels of the pairs alone."""

    parser_rate = 1e-3

    def starting_point(self, parser: Parser) -> Parser:
        return Parser(parser.settings, parser.encoder)


MODELS = {
    "softmax": SoftmaxAttention,
    "marginals": TreeMarginals,
    "expectation": TreeExpectation,
    "matching": Matchings,
    "no-trees": NoTrees,
}
PARSER_MODELS = {"frozen": FrozenTrees, "fine-tuned": FineTunedTrees, "scratch": ScratchTrees}


def depth(heads: Sequence[int], word: int) -> int:
    """The arcs from the root word down to this one. Words count from 1."""
    arcs = 0
    while word := heads[word - 1]:
        arcs += 1
    return arcs


@torch.no_grad()
def compare_with_parser(model: TreeMarginals, parser: Parser, items: Sequence[Item]) -> str:
    """How many words have the parser's head in the model's best tree, and how deep the words lie in it."""
    agreeing, depths = 0, []
    for group in in_groups(sorted(items, key=longest), 64):
        sentences = sentences_of(group)
        lengths = [len(words) for words in sentences]
        parsed = DepTree(parser_scores(parser, sentences), lengths, projective=parser.settings.projective).argmax()
        for heads, expected, n in zip(model.trees(group).argmax().tolist(), parsed.tolist(), lengths, strict=True):
            agreeing += sum(heads[word] == expected[word] for word in range(n))
            depths += [depth(heads, word + 1) for word in range(n)]
    return f"{agreeing / len(depths):.1%} of arcs are the parser's, mean depth {sum(depths) / len(depths):.2f}"


def plot_trees(models: Mapping[str, TreeMarginals], item: Item, path: Path) -> None:
    """A row for each model, with the marginals of the premise and of the hypothesis."""
    from matplotlib.figure import Figure  # Only --plot needs matplotlib.

    from sparsemap import plot

    widths = [len(words) + 1 for words in item.sentences]
    figure = Figure(figsize=(0.75 * sum(widths), 2.6 * len(models)), layout="constrained")
    rows = figure.subplots(len(models), 2, squeeze=False, width_ratios=widths)
    for row, (name, model) in zip(rows, models.items(), strict=True):
        solution = model.trees([item]).solve()
        for side, (ax, words) in enumerate(zip(row, item.sentences, strict=True)):
            plot.tree(solution, words, item=side, threshold=FAINTEST_ARC, ax=ax)
        row[0].set_title(name, loc="left", fontweight="bold")
    figure.savefig(path, dpi=110)


def bracketed(words: Sequence[str], heads: Sequence[int], head: int = 0) -> str:
    """The subtrees under `head`, each as (word dependents...)."""
    subtrees = [(word, bracketed(words, heads, i)) for i, word in enumerate(words, 1) if heads[i - 1] == head]
    return " ".join(f"({word} {below})" if below else word for word, below in subtrees)


def generate_pair() -> Item:
    """The hypothesis drops an adjective. It may also change the subject, or the verb, or deny the premise."""
    adjective = random.choice(["young", "old", "small", "tired"])
    subject, other_subject = random.sample(["man", "woman", "dog", "cat", "child", "bird"], 2)
    verb, other_verb = random.sample(["running", "eating", "sleeping", "singing", "jumping"], 2)
    hypotheses = [
        [f"a {subject} is {verb}"],
        [f"a {other_subject} is {verb}", f"a {subject} is {other_verb}", f"no {subject} is {other_verb}"],
        [f"no {subject} is {verb}", f"there is no {subject} {verb}"],
    ]
    label = random.randrange(len(RELATIONS))
    return Item((f"a {adjective} {subject} is {verb}".split(), random.choice(hypotheses[label]).split()), label)


def chosen_models(options: argparse.ArgumentParser, args: argparse.Namespace) -> dict[str, type[SoftmaxAttention]]:
    names = args.models or (["no-trees", *PARSER_MODELS] if args.parser else list(MODELS))
    kinds = {name: (MODELS | PARSER_MODELS)[name] for name in names}
    if not args.parser and (needy := [name for name in names if name in PARSER_MODELS]):
        options.error(f"the model {needy[0]} needs --parser")
    if args.plot and not any(issubclass(kind, TreeMarginals) for kind in kinds.values()):
        options.error("--plot needs a model with trees")
    if args.plot and args.plot.suffix.lower() not in PICTURES:
        options.error(f"--plot must end in one of {', '.join(PICTURES)}")
    return kinds


def pretrained_parts(args: argparse.Namespace) -> tuple[FrozenEncoder | None, Parser | None]:
    encoder = FrozenEncoder(args.encoder) if args.encoder else None
    parser = load_parser(args.parser) if args.parser else None
    if parser and parser.settings.tags:
        raise InputError(args.parser, "this parser reads UPOS and XPOS, which the pairs lack; train it with --no-tags")
    if encoder and parser and parser.encoder and parser.encoder.name == encoder.name:
        encoder = parser.encoder  # Each sentence is then encoded once for both.
    return encoder, parser


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=10)
    add = options.add_argument
    add(
        "--models",
        nargs="+",
        choices=MODELS | PARSER_MODELS,
        help="default: the first five; with --parser, the last four",
    )
    add("--encoder", metavar="NAME", help="a Hugging Face model or its folder; it stays frozen")
    add("--parser", type=Path, metavar="FILE", help="what parse.py --save wrote")
    add("--plot", type=Path, metavar="FILE", help="where to draw the trees of a dev pair")
    add("--pair", type=positive, default=1, metavar="N", help="the dev pair to print and draw; default: the first")
    args, (train, dev, test) = options_and_splits(options, argv, read_pairs, generate_pair)
    kinds = chosen_models(options, args)
    if args.pair > len(dev):
        options.error(f"--pair is {args.pair}, but there are {len(dev)} dev pairs")
    encoder, parser = pretrained_parts(args)
    check_outputs([args.plot], [args.train, args.dev, args.test, args.parser])
    for frozen in filter(None, [encoder, parser.encoder if parser else None]):
        frozen.remember(sentences_of(train + dev + test))

    def train_one(kind: type[SoftmaxAttention]) -> SoftmaxAttention:
        untrained = kind(train, encoder, parser) if issubclass(kind, FineTunedTrees) else kind(train, encoder)
        model = fit_classifier(untrained, train, dev, args.epochs)
        if isinstance(model, TreeMarginals):
            print(model.describe_trees(dev[args.pair - 1]))
        return model

    models = run_each(kinds, args.seed, train_one)
    results = {name: model.describe_accuracy(dev, test) for name, model in models.items()}
    with_trees = {name: model for name, model in models.items() if isinstance(model, TreeMarginals)}
    if parser:
        for name, model in with_trees.items():
            results[name] += f", {compare_with_parser(model, parser, test)}"
    print_results(results)
    if args.plot:
        plot_trees(with_trees, dev[args.pair - 1], args.plot)


if __name__ == "__main__":
    run(main)
