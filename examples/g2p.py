"""Spelling to phones with a sequence-to-sequence model whose attention and output are softmax, entmax or sparsemax.

Give three TSV files (a word, a tab, its phones), or nothing to use generated data. With a sparse output, few
sequences have any probability, so beam search can often list them all.
"""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import torch
from common.files import run
from common.layers import BiLSTM, pad
from common.lexicon import Entry, generate_lexicon, read_lexicon
from common.training import (
    SPLITS,
    command_line,
    fit,
    in_groups,
    parse_with_files,
    positive,
    print_results,
    run_each,
    seed_everything,
    shuffled_groups,
)
from torch import Tensor, nn

from sparsemap import constrained_softmax, constrained_sparsemax, entmax, entmax_loss
from sparsemap.decoding import Certificate, SearchResult, beam_search

ALPHAS = {"softmax": 1.0, "entmax15": 1.5, "sparsemax": 2.0}
END, UNKNOWN, IGNORED = 0, 1, -100  # END closes the letters and the phones, and also starts the phones


class Batch(NamedTuple):
    letters: Tensor
    lengths: Tensor
    phones: Tensor


class State(NamedTuple):
    """What the decoder carries from step to step. Beam search selects its rows."""

    letters: Tensor
    real: Tensor
    credit: Tensor  # the attention that each letter may still get
    hidden: Tensor
    cell: Tensor


class Transducer(nn.Module):
    def __init__(self, train: Sequence[Entry], alpha: float, fertility: float | None, width: int) -> None:
        super().__init__()
        self.alpha, self.fertility = alpha, fertility
        self.letters = {letter: i for i, letter in enumerate(sorted({c for word, _ in train for c in word}), 2)}
        self.phones = {phone: i for i, phone in enumerate(sorted({p for _, phones in train for p in phones}), 1)}
        self.embed_letter = nn.Embedding(len(self.letters) + 2, 64, padding_idx=UNKNOWN)
        self.embed_phone = nn.Embedding(len(self.phones) + 1, 64)
        self.encoder, self.decoder = BiLSTM(64, width), nn.LSTM(64, width, batch_first=True)
        self.query, self.dropout = nn.Linear(width, width), nn.Dropout(0.3)
        self.output = nn.Sequential(
            nn.Linear(2 * width, width), nn.Tanh(), self.dropout, nn.Linear(width, len(self.phones) + 1)
        )

    def spell(self, entries: Sequence[Entry]) -> tuple[Tensor, Tensor]:
        rows = [[self.letters.get(letter, UNKNOWN) for letter in word] + [END] for word, _ in entries]
        return pad(rows), torch.tensor([len(row) for row in rows])

    def batch(self, entries: Sequence[Entry]) -> Batch:
        rows = [[self.phones[phone] for phone in phones] + [END] for _, phones in entries]
        return Batch(*self.spell(entries), pad(rows, IGNORED))

    def encode(self, letters: Tensor, lengths: Tensor) -> State:
        states = self.encoder(self.dropout(self.embed_letter(letters)), lengths)
        real = torch.arange(letters.shape[1]) < lengths[:, None]
        # END has unlimited credit, so there is always somewhere to attend.
        credit = torch.where(letters == END, torch.inf, self.fertility or torch.inf)
        return State(self.dropout(states), real, credit, torch.zeros_like(states[:, 0]), states[:, 0])

    def attend(self, scores: Tensor, real: Tensor, credit: Tensor) -> tuple[Tensor, Tensor]:
        if self.fertility is None:
            return entmax(scores, self.alpha, mask=real[:, None]), credit
        constrained, steps = constrained_softmax if self.alpha == 1 else constrained_sparsemax, []
        for step_scores in scores.unbind(1):
            steps.append(constrained(step_scores, credit.clamp(0, 1), mask=real))
            credit = credit - steps[-1]
        return torch.stack(steps, 1), credit

    def decode(self, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """Scores for the phone after each of `previous`."""
        inputs = self.dropout(self.embed_phone(previous))
        outputs, (hidden, cell) = self.decoder(inputs, (state.hidden[None], state.cell[None]))
        scores = self.query(outputs) @ state.letters.mT * outputs.shape[-1] ** -0.5
        weights, credit = self.attend(scores, state.real, state.credit)
        phone_scores = self.output(torch.cat([outputs, weights @ state.letters], -1))
        return phone_scores, state._replace(credit=credit, hidden=hidden[0], cell=cell[0])

    def forward(self, batch: Batch) -> Tensor:
        previous = nn.functional.pad(batch.phones[:, :-1].clamp(min=END), (1, 0), value=END)
        return self.decode(previous, self.encode(batch.letters, batch.lengths))[0]

    def step(self, prefixes: Tensor, state: State) -> tuple[Tensor, State]:
        scores, state = self.decode(prefixes[:, -1:], state)
        # In float32, softmax would round small probabilities to zero and seem sparse.
        return entmax(scores[:, 0].double(), self.alpha), state

    def search(self, entries: Sequence[Entry], width: int) -> list[SearchResult]:
        letters, lengths = self.spell(entries)
        start, state = torch.full_like(lengths, END), self.encode(letters, lengths)
        return beam_search(self.step, start, state, end=END, width=width, max_length=2 * letters.shape[1] + 5)


def evaluate(model: Transducer, entries: Sequence[Entry], width: int) -> dict[str, float]:
    """Each figure is in per cent of the words."""
    results = [result for group in in_groups(entries, 256) for result in model.search(group, width)]
    guesses = [result.hypotheses[0].tokens if result.hypotheses else None for result in results]
    golds = [[model.phones.get(phone) for phone in phones] for _, phones in entries]
    counts = {
        "WER": sum(guess != gold for guess, gold in zip(guesses, golds, strict=True)),
        "provably best": sum(result.certificate >= Certificate.OPTIMALITY for result in results),
        "whole support listed": sum(result.certificate == Certificate.ENUMERATION for result in results),
    }
    return {name: 100 * count / len(entries) for name, count in counts.items()}


def train_and_test(
    alpha: float, train: Sequence[Entry], dev: Sequence[Entry], test: Sequence[Entry], args: argparse.Namespace
) -> str:
    def loss(scores: Tensor, batch: Batch) -> Tensor:
        return entmax_loss(scores.flatten(0, 1), batch.phones.flatten(), alpha, label_smoothing=args.smoothing)

    untrained = Transducer(train, alpha, args.fertility, width=192 if args.train else 64)
    model = fit(
        untrained,
        lambda: [untrained.batch(group) for group in shuffled_groups(train, 32, lambda entry: len(entry.word))],
        loss,
        lambda model: 100 - evaluate(model, dev, width=1)["WER"],
        metric="accuracy",
        epochs=args.epochs,
        learning_rate=3e-3,
    )
    figures = ", ".join(f"{figure} {value:.1f}%" for figure, value in evaluate(model, test, args.beam).items())
    return f"dev WER {evaluate(model, dev, args.beam)['WER']:.1f}%, test {figures}"


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=20)
    options.add_argument("--mappings", nargs="+", choices=ALPHAS, default=list(ALPHAS), help="default: all")
    options.add_argument("--smoothing", type=float, default=0.0, help="label smoothing; default: none")
    options.add_argument("--fertility", type=float, help="the most attention that a letter gets over a whole word")
    options.add_argument("--beam", type=positive, default=5, help="default: %(default)s")
    args = parse_with_files(options, argv, SPLITS)
    if not 0 <= args.smoothing < 1:
        options.error("--smoothing must be at least 0 and below 1")
    if args.fertility is not None and not args.fertility > 0:
        options.error("--fertility must be positive")
    seed_everything(args.seed)
    if args.train:
        train, dev, test = map(read_lexicon, (args.train, args.dev, args.test))
    else:
        words = generate_lexicon(800)
        train, dev, test = words[:600], words[600:700], words[700:]
    alphas = {name: ALPHAS[name] for name in args.mappings}
    print_results(run_each(alphas, args.seed, lambda alpha: train_and_test(alpha, train, dev, test, args)))


if __name__ == "__main__":
    run(main)
