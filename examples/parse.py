"""Train a labelled dependency parser with a structured loss, and report its UAS and LAS; or parse with a saved one.

Give CoNLL-U files, or none to use a generated treebank and see the doubtful arcs of one sentence.
A head or a relation that is _ counts as unknown.
To train in several processes: torchrun --standalone --nproc-per-node 2 examples/parse.py
"""

import argparse
import itertools
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from common.biaffine import Batch, Parser, load_parser, settings_for
from common.encoder import FrozenEncoder
from common.files import InputError, check_outputs, run
from common.matrix_tree import crf_loss
from common.training import command_line, fit, positive, process_group, rank, seed_everything, share, shuffled_groups
from common.treebank import (
    BLANK,
    UNKNOWN,
    Sentence,
    attachment_scores,
    format_sentence,
    generate_treebank,
    read_text,
    read_treebank,
    unannotated,
)
from torch import Tensor

from sparsemap import AtMostOne, ConvergenceError, DepTree, FactorGraph, InfeasibleError

MAX_WORDS = 1024  # A sentence has a score for every two words and every relation.
ARCS_IN_A_BATCH = 2**15  # in parsing
SEARCH_SECONDS = 10.0  # for one sentence's constrained tree

# The generated treebank lacks "near", so a parser trained on it cannot know whether the seeing or the bird is there.
AMBIGUOUS = "the/DET child/NOUN sees/VERB a/DET bird/NOUN near/ADP the/DET house/NOUN ./PUNCT"
LEAST_SHOWN = 0.005  # A smaller marginal would print as 0.00.

# The margin and the temperature of each structured loss.
STRUCTURED_LOSSES = {"sparsemap": (0.0, 1.0), "margin": (1.0, 1.0), "svm": (1.0, 0.0)}
LOSSES = [*STRUCTURED_LOSSES, "crf"]


def loss_function(name: str, projective: bool = False) -> Callable[[Tensor, Batch], Tensor]:
    if name == "crf":
        return lambda scores, batch: crf_loss(scores, batch.lengths, batch.heads, batch.labels)
    margin, temperature = STRUCTURED_LOSSES[name]

    def loss(scores: Tensor, batch: Batch) -> Tensor:
        tree = DepTree(scores, batch.lengths, labelled=True, projective=projective)
        return tree.loss((batch.heads, batch.labels), margin=margin, temperature=temperature)

    return loss


def default_loss(train: Sequence[Sentence]) -> str:
    """On partial trees, a loss without a margin learns slowly."""
    return "margin" if any(UNKNOWN in sentence.heads for sentence in train) else "sparsemap"


def hide(sentence: Sentence, chance: float) -> Sentence:
    """Forgets each head and each relation with this probability, one independently of the other."""
    heads = [UNKNOWN if random.random() < chance else word.head for word in sentence.words]
    return sentence.annotated(heads, [BLANK if random.random() < chance else word.relation for word in sentence.words])


def projectivise(sentence: Sentence) -> Sentence:
    """Takes the projective tree that keeps most of the known heads. The unknown ones stay unknown."""
    n = len(sentence.words)
    nearest = DepTree(torch.zeros(n, n), projective=True).nearest(torch.tensor(sentence.heads)).tolist()
    heads = [UNKNOWN if old == UNKNOWN else new for old, new in zip(sentence.heads, nearest, strict=True)]
    return sentence.annotated(heads, [word.relation for word in sentence.words])


def constrained_tree(scores: Tensor, groups: Sequence[list[int]], projective: bool) -> Tensor:
    """One sentence's best tree in which no word has two dependents with labels of the same group."""
    graph = FactorGraph()
    # The root moves from the diagonal to a column of its own, so that each other column is one word's dependents.
    arcs = graph.variable_from(torch.cat([scores.diagonal().T[:, None], scores], 1))
    tree = graph.add(DepTree(arcs, labelled=True, projective=projective))
    for labels in groups:
        graph.add(AtMostOne([arcs[:, 1:, label] for label in labels], dim=0))
    graph.solve_map(exact=True, time_limit=SEARCH_SECONDS)
    return tree.to_compact(arcs.value)


def breaks_constraint(tree: Tensor, groups: Sequence[list[int]]) -> bool:
    heads = [[head for head, label in tree.tolist() if label in labels] for labels in groups]
    return any(len(set(each)) < len(each) for each in heads)


def label_groups(parser: Parser, groups: Sequence[str]) -> list[list[int]]:
    """The labels of each argument of --at-most-one."""
    names = [sorted(set(group.split(","))) for group in groups]
    for name in itertools.chain(*names):
        if name not in parser.relations:
            raise SystemExit(f"error: --at-most-one: {name!r} is not one of the relations {' '.join(parser.relations)}")
    return [[parser.relations.index(name) for name in group] for group in names]


def batches_by_length(sentences: Sequence[Sentence]) -> list[list[int]]:
    """Indices of sentences. Long ones get small batches, since memory grows with the square of the length."""
    batches: list[list[int]] = []
    for index in sorted(range(len(sentences)), key=lambda index: len(sentences[index].words)):
        if not batches or (len(batches[-1]) + 1) * len(sentences[index].words) ** 2 > ARCS_IN_A_BATCH:
            batches.append([])
        batches[-1].append(index)
    return batches


@torch.no_grad()
def predict(parser: Parser, sentences: Sequence[Sentence], groups: Sequence[list[int]] = ()) -> list[Sentence]:
    parsed, projective = list(sentences), parser.settings.projective
    for indices in batches_by_length(sentences):
        batch = parser.encode([sentences[index] for index in indices])
        scores = parser.well_formed(parser(batch))
        trees = DepTree(scores, batch.lengths, labelled=True, projective=projective).argmax()
        for item, (index, n) in enumerate(zip(indices, batch.lengths.tolist(), strict=True)):
            tree = trees[item, :n]
            # Most trees meet the constraints as they are, and need no search.
            if breaks_constraint(tree, groups):
                try:
                    tree = constrained_tree(scores[item, :n, :n], groups, projective)
                except (InfeasibleError, ConvergenceError):
                    raise SystemExit(f"error: sentence {index + 1}: found no tree that --at-most-one allows") from None
            heads, labels = tree.T.tolist()
            parsed[index] = sentences[index].annotated(heads, [parser.relations[label] for label in labels])
    return parsed


def read(path: Path, reader: Callable[[Path], list[Sentence]] = read_treebank) -> list[Sentence]:
    sentences = reader(path)
    for number, sentence in enumerate(sentences, 1):
        if len(sentence.words) > MAX_WORDS:
            raise InputError(path, f"sentence {number} has {len(sentence.words)} words; the limit is {MAX_WORDS}")
    return sentences


def has_heads(sentence: Sentence) -> bool:
    return any(head != UNKNOWN for head in sentence.heads)


def has_tags(sentences: Sequence[Sentence]) -> bool:
    return any((word.upos, word.xpos) != (BLANK, BLANK) for sentence in sentences for word in sentence.words)


def training_data(args: argparse.Namespace) -> tuple[list[Sentence], list[Sentence]]:
    if not args.train:
        return generate_treebank(320), generate_treebank(64)
    known = read(args.train)
    if args.hold_out and args.hold_out >= len(known):
        raise InputError(args.train, f"it has {len(known)} sentences, too few to hold out {args.hold_out}")
    known, dev = (known, read(args.dev)) if args.dev else (known[: -args.hold_out], known[-args.hold_out :])
    train = [
        s for s in known if s.heads.count(0) <= 1 and any((w.head, w.relation) != (UNKNOWN, BLANK) for w in s.words)
    ]
    if not any(map(has_heads, train)):
        raise InputError(args.train, "no sentence has heads and at most one root, so there is nothing to train on")
    if not any(map(has_heads, dev)):
        raise InputError(args.dev or args.train, "no dev word has a head, so there is nothing to choose a model by")
    if len(train) < len(known):
        print(f"skipping {len(known) - len(train)} of {len(known)} training sentences: several roots or no annotation")
    return train, dev


def train_parser(args: argparse.Namespace, train: list[Sentence], dev: list[Sentence]) -> Parser:
    if args.hide:
        train = [hide(sentence, args.hide) for sentence in train]
    if args.projective:
        crossing, train = train, [projectivise(sentence) for sentence in train]
        print(f"{sum(old != new for old, new in zip(crossing, train, strict=True))} training trees made projective")
    encoder = FrozenEncoder(args.encoder) if args.encoder else None
    tags = not encoder and has_tags(train) if args.tags is None else args.tags
    untrained = Parser(settings_for(train, tags, args.projective), encoder)
    label_groups(untrained, args.at_most_one)  # A mistyped relation should fail before training, not after.
    if encoder:
        encoder.remember([sentence.forms for sentence in train + dev])
    metric = "LAS" if "LAS" in attachment_scores(train, train) and "LAS" in attachment_scores(dev, dev) else "UAS"
    return fit(
        untrained,
        lambda: [untrained.encode(group) for group in shuffled_groups(train, 16, lambda s: len(s.words))],
        loss_function(args.loss or default_loss(train), args.projective),
        lambda model: attachment_scores(dev, predict(model, dev))[metric],
        metric=metric,
        epochs=args.epochs,
        learning_rate=3e-3,
        report_every=1 if args.train else 10,
    )


def parse_and_report(name: str, parser: Parser, sentences: list[Sentence], at_most_one: list[str]) -> list[Sentence]:
    if parser.settings.tags and not has_tags(sentences):
        print(f"warning: the parser reads UPOS and XPOS, but the {name} file has none; train one with --no-tags")
    parsed = predict(parser, sentences, label_groups(parser, at_most_one))
    scores = [f"{name} {metric} {score:.2f}" for metric, score in attachment_scores(sentences, parsed).items()]
    print(", ".join(scores) or f"the {name} file has no heads")
    return parsed


def tagged(text: str) -> Sentence:
    """A sentence from words that are written as form/UPOS."""
    forms, tags = zip(*(word.split("/") for word in text.split()), strict=True)
    sentence = unannotated(forms)
    return sentence._replace(words=[word._replace(upos=tag) for word, tag in zip(sentence.words, tags, strict=True)])


@torch.no_grad()
def show_doubts(parser: Parser, sentence: Sentence, groups: Sequence[list[int]] = ()) -> None:
    """Prints each word's head, and the marginals of the heads that compete for it. Constraints leave these alone."""
    (parsed,) = predict(parser, [sentence], groups)
    scores = parser.well_formed(parser(parser.encode([sentence])))[0]
    arcs = DepTree(scores, labelled=True, projective=parser.settings.projective).solve().marginals.sum(-1)
    names = ["(root)", *sentence.forms]
    width = max(map(len, names))
    print(f"\n{'word':{width}}  {'head':{width}}  relation  heads in doubt, with their SparseMAP marginals")
    for index, (word, marginals) in enumerate(zip(parsed.words, arcs.tolist(), strict=True)):
        # The arc from the root is on the diagonal.
        heads = [(marginal, names[0 if head == index else head + 1]) for head, marginal in enumerate(marginals)]
        rivals = [f"{name} {marginal:.2f}" for marginal, name in sorted(heads, reverse=True) if marginal >= LEAST_SHOWN]
        doubt = ", ".join(rivals) if len(rivals) > 1 else ""
        print(f"{word.form:{width}}  {names[word.head]:{width}}  {word.relation:8}  {doubt}".rstrip())


def read_options(argv: Sequence[str] | None) -> argparse.Namespace:
    options = command_line(__doc__, epochs=25)
    dev, test = options.add_mutually_exclusive_group(), options.add_mutually_exclusive_group()
    add, file = options.add_argument, {"type": Path, "metavar": "FILE"}
    add("--train", **file)
    dev.add_argument("--dev", **file, help="to choose the epoch")
    dev.add_argument("--hold-out", type=positive, metavar="N", help="take the last N training sentences as dev")
    test.add_argument("--test", **file, help="CoNLL-U to parse, and to score if it has heads")
    test.add_argument("--text", **file, help="text to parse: a sentence on each line, with blanks between its words")
    add("--output", **file, help="where to write the parsed sentences")
    add("--save", **file, help="where to write the trained parser")
    add("--load", **file, help="parse with this saved parser, and train nothing")
    add("--encoder", metavar="NAME", help="a Hugging Face model or its folder; it stays frozen")
    add("--tags", action=argparse.BooleanOptionalAction, help="read UPOS and XPOS; default: only without --encoder")
    add("--loss", choices=LOSSES, help="default: sparsemap, or margin if some training heads are unknown")
    add("--projective", action="store_true", help="train and parse without crossing arcs")
    add("--hide", type=share, metavar="SHARE", help="forget this share of the training heads and relations")
    add("--at-most-one", nargs="+", default=[], metavar="RELATIONS", help="for each head, as in: nsubj,csubj obj")
    args = options.parse_args(argv)
    if args.load:
        for name in ("train", "dev", "hold_out", "save", "tags", "projective", "hide", "loss", "epochs"):
            if getattr(args, name) != options.get_default(name):
                options.error(f"--{name.replace('_', '-')} is for training, so it does not go with --load")
        if not (args.test or args.text):
            options.error("--load needs --test or --text")
    elif any([args.train, args.dev, args.hold_out, args.test, args.text]):
        if not (args.train and (args.dev or args.hold_out)):
            options.error("give --train with --dev or --hold-out, or give --load")
        if args.output and not (args.test or args.text):
            options.error("--output needs --test or --text")
    if args.projective and args.loss == "crf":
        options.error("the CRF baseline has no projective form")
    return args


@process_group()
def main(argv: Sequence[str] | None = None) -> None:
    args = read_options(argv)
    seed_everything(args.seed)
    test = read(args.test) if args.test else read(args.text, read_text) if args.text else []
    train, dev = ([], []) if args.load else training_data(args)
    if generated := not (args.train or args.load):
        test = generate_treebank(64)
    check_outputs([args.output, args.save], [args.train, args.dev, args.test, args.text, args.load])
    if generated:
        print(f"Training a dependency parser on {len(train)} generated sentences.", flush=True)
    parser = load_parser(args.load, args.encoder) if args.load else train_parser(args, train, dev)
    if args.save and rank() == 0:
        parser.save(args.save)
    if dev:
        parse_and_report("dev", parser, dev, args.at_most_one)
    if test:
        parsed = parse_and_report("test", parser, test, args.at_most_one)
        if args.output and rank() == 0:
            args.output.write_text("".join(map(format_sentence, parsed)), encoding="utf-8", newline="\n")
    if generated:
        show_doubts(parser, tagged(AMBIGUOUS), label_groups(parser, args.at_most_one))


if __name__ == "__main__":
    run(main)
