"""Train named-entity taggers with three heads on one network, and report their entity-level F1.

The heads are SequenceTagger, a layer of labelled segments, and pytorch-crf. Give IOB2 files with a number, a word and
a tag on each line, or none to use generated sentences. The tag _ is unknown.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common.encoder import Pieces, load_encoder, to_pieces
from common.entities import (
    UNKNOWN,
    Sentence,
    entity_scores,
    format_sentence,
    generate_sentences,
    hide_tags,
    kinds_in,
    longest_entity,
    read_iob2,
)
from common.entity_heads import HEADS, UNKNOWN_TAG, tag_names
from common.entity_tagger import EntityTagger, EntityTaggerConfig, load_tagger, untrained_encoder
from common.files import InputError, check_outputs, run
from common.layers import pad
from common.training import (
    command_line,
    fit,
    positive,
    print_results,
    run_each,
    seed_everything,
    share,
    shuffled_groups,
)
from torch import Tensor, nn

NO_CRF = "the crf head needs pytorch-crf, which is not installed (pip install pytorch-crf)"


class Batch(NamedTuple):
    pieces: Pieces
    tags: Tensor


class WordScores(nn.Module):
    """The tagger without its loss, which `fit` calls apart in order to time it."""

    def __init__(self, model: EntityTagger, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16

    def forward(self, batch: Batch) -> Tensor:
        with torch.autocast("cpu", enabled=self.bf16):
            return self.model(*batch.pieces).logits

    def tag(self, tokenizer: Any, sentences: Sequence[Sentence]) -> list[Sentence]:
        with torch.autocast("cpu", enabled=self.bf16):
            return self.model.tag(tokenizer, sentences)


def train_tagger(
    head: str, args: argparse.Namespace, train: Sequence[Sentence], dev: Sequence[Sentence]
) -> tuple[Any, EntityTagger]:
    tokenizer, encoder = load_encoder(args.encoder) if args.encoder else untrained_encoder(train)
    names = tag_names(kinds_in(train))
    numbers = {name: tag for tag, name in enumerate(names)}
    config = EntityTaggerConfig(
        encoder_config=encoder.config,
        head=head,
        longest_entity=max(8, longest_entity(train)),
        id2label=dict(enumerate(names)),
        label2id=numbers,
    )
    model = EntityTagger(config)
    model.encoder = encoder.train()
    # A small training set holds few of the pieces, and the others should stay comparable with those.
    encoder.get_input_embeddings().requires_grad_(not args.encoder)

    def encode(sentences: Sequence[Sentence]) -> Batch:
        tags = [[UNKNOWN_TAG if tag == UNKNOWN else numbers[tag] for tag in s.tags] for s in sentences]
        return Batch(to_pieces(tokenizer, encoder.config, [s.words for s in sentences]), pad(tags))

    def size(sentence: Sentence) -> int:
        return len(tokenizer.tokenize(" ".join(sentence.words)))

    best = fit(
        WordScores(model, args.bf16),
        lambda: [encode(group) for group in shuffled_groups(train, 16, size)],
        lambda scores, batch: model.head.loss(scores, batch.tags, batch.pieces.lengths),
        lambda network: entity_scores(dev, network.tag(tokenizer, dev)).f1,
        metric="F1",
        epochs=args.epochs,
        learning_rate=5e-3,
        own_rates={encoder: 1e-4 if args.encoder else 2e-3},
    )
    return tokenizer, best.model


def evaluate(tokenizer: Any, model: EntityTagger, test: Sequence[Sentence], args: argparse.Namespace) -> str:
    tagged = WordScores(model, args.bf16).tag(tokenizer, test)
    if args.output:
        args.output.write_text("".join(map(format_sentence, tagged)), encoding="utf-8", newline="\n")
    if has_unknown_tags(test):
        return "the test file has unknown tags, so it is not scored"
    scores = entity_scores(test, tagged)
    return f"test F1 {scores.f1:.1f}, precision {scores.precision:.1f}, recall {scores.recall:.1f}"


def has_unknown_tags(sentences: Sequence[Sentence]) -> bool:
    return any(UNKNOWN in sentence.tags for sentence in sentences)


def training_data(args: argparse.Namespace) -> tuple[list[Sentence], list[Sentence]]:
    train = read_iob2(args.train) if args.train else generate_sentences(640)
    if args.hold_out:
        if args.hold_out >= len(train):
            raise InputError(
                args.train, f"--hold-out {args.hold_out} leaves none of {len(train)} sentences to train on"
            )
        train, dev = train[: -args.hold_out], train[-args.hold_out :]
    else:
        dev = read_iob2(args.dev) if args.dev else generate_sentences(64)
    if has_unknown_tags(dev) or not kinds_in(dev):
        message = "the dev sentences choose the epoch by F1, so they need some entities and no unknown tags"
        raise InputError(args.dev or args.train, message)
    train = hide_tags(train, args.hide)
    if not kinds_in(train):
        raise InputError(args.train or Path("--hide"), "no known tag marks an entity, so there is nothing to train on")
    return train, dev


def read_options(argv: Sequence[str] | None) -> argparse.Namespace:
    options = command_line(__doc__, epochs=4)
    dev = options.add_mutually_exclusive_group()
    add, file, folder = options.add_argument, {"type": Path, "metavar": "FILE"}, {"type": Path, "metavar": "FOLDER"}
    add("--train", **file)
    dev.add_argument("--dev", **file, help="to choose the epoch")
    dev.add_argument("--hold-out", type=positive, metavar="N", help="take the last N training sentences as dev")
    add("--test", **file, help="sentences to tag, and to score if all their tags are known")
    add("--output", **file, help="where to write the tagged test sentences")
    add("--save", **folder, help="where to write the trained model and its tokenizer")
    add("--load", **folder, help="tag with this saved model, and train nothing")
    add("--encoder", metavar="NAME", help="a Hugging Face model or its folder, to fine-tune; default: an untrained one")
    add("--head", nargs="+", choices=HEADS, help="default: all, or tagger with --save or --output")
    add("--hide", type=share, default=0.0, metavar="SHARE", help="forget this share of the training tags")
    add("--bf16", action="store_true", help="run the network in bfloat16, which is faster on processors that have it")
    args = options.parse_args(argv)
    if args.load:
        for name in ("train", "dev", "hold_out", "save", "encoder", "head", "hide", "epochs"):
            if getattr(args, name) != options.get_default(name):
                options.error(f"--{name.replace('_', '-')} is for training, so it does not go with --load")
        if not args.test:
            options.error("--load needs --test")
        return args
    if len({args.train is None, (args.dev or args.hold_out) is None, args.test is None}) > 1:
        options.error("give --train, --test, and --dev or --hold-out; or --load and --test; or no files")
    if args.save and args.encoder and args.save.resolve() == Path(args.encoder).resolve():
        options.error("--save would overwrite the encoder")
    heads = args.head or (["tagger"] if args.save or args.output else list(HEADS))
    if len(heads) > 1 and (args.save or args.output):
        options.error("--save and --output take one --head")
    if "crf" in heads and not importlib.util.find_spec("torchcrf"):
        if args.head:
            options.error(NO_CRF)
        print(f"{NO_CRF}, so it is left out")
        heads.remove("crf")
    args.head = heads
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = read_options(argv)
    seed_everything(args.seed)
    test = read_iob2(args.test) if args.test else generate_sentences(64)
    check_outputs([args.output], [args.train, args.dev, args.test])
    if args.load:
        print(evaluate(*load_tagger(args.load), test, args))
        return
    train, dev = training_data(args)
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)  # A bad path should fail before training, not after.

    def experiment(head: str) -> str:
        tokenizer, model = train_tagger(head, args, train, dev)
        if args.save:
            model.save_pretrained(args.save)
            tokenizer.save_pretrained(args.save)
        return evaluate(tokenizer, model, test, args)

    print_results(run_each({head: head for head in args.head}, args.seed, experiment))


if __name__ == "__main__":
    run(main)
