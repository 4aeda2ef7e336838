"""A variational autoencoder whose code is a vector of bits, trained with exact expectations or by sampling.

A sparse posterior gives all but a few codes probability zero, so the expectation over all 2^32 of them takes a few
decoder calls. The baseline has independent bits and a score-function estimator. All models have the same networks and
a uniform prior, and are compared by the evidence lower bound (ELBO) in nats per item, where higher is better.

Give two ARFF files with binary features, and the number of labels to leave out; or nothing, to use generated data.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from common.arff_data import Dataset, without_comment
from common.files import InputError, numbered_lines, run
from common.tabular import first_and_rest, options_and_splits, read_tables, shuffled_batches
from common.training import command_line, fit, print_results, run_each
from torch import Tensor, nn
from torch.distributions import Bernoulli

from sparsemap import BitVector, Distribution

BITS = 32


def independent_features(train: Tensor) -> Bernoulli:
    """The model with no code. The decoder learns what to add to its logits."""
    return Bernoulli((train.sum(0) + 1) / (len(train) + 2))


class Autoencoder(nn.Module):
    """Maps items to their negative ELBO, and counts the codes that it decodes."""

    width, learning_rate = 128, 3e-3

    def __init__(self, train: Tensor) -> None:
        super().__init__()
        features, width = train.shape[1], self.width
        self.encoder = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, BITS))
        self.decoder = nn.Sequential(nn.Linear(BITS, width), nn.ReLU(), nn.Linear(width, features))
        self.register_buffer("base_logits", independent_features(train).logits)
        self.decoder_calls = self.items_seen = 0

    @property
    def calls_per_item(self) -> float:
        return self.decoder_calls / self.items_seen

    def reconstruction_cost(self, codes: Tensor, items: Tensor) -> Tensor:
        self.decoder_calls += len(codes)
        logits = self.decoder(2 * codes - 1) + self.base_logits
        return nn.functional.binary_cross_entropy_with_logits(logits, items, reduction="none").sum(-1)

    def cost_and_entropy(self, scores: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The expected reconstruction cost under the posterior that these scores give, and its entropy."""
        raise NotImplementedError

    def forward(self, items: Tensor) -> Tensor:
        self.items_seen += len(items)
        cost, entropy = self.cost_and_entropy(self.encoder(items), items)
        return cost + BITS * math.log(2) - entropy


class Sampled(Autoencoder):
    """Independent bits. Each sample's cost is compared with the mean of the others, which lowers the variance."""

    samples, learning_rate = 4, 1e-2

    def cost_and_entropy(self, scores: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        posterior = Bernoulli(logits=scores)
        codes = posterior.sample((self.samples,))
        costs = self.reconstruction_cost(codes.flatten(0, 1), items.repeat(self.samples, 1)).view(self.samples, -1)
        excess = (costs - costs.mean(0)).detach() * self.samples / (self.samples - 1)
        surrogate = excess * posterior.log_prob(codes).sum(-1)  # Only its gradient counts.
        return (costs + surrogate - surrogate.detach()).mean(0), posterior.entropy().sum(-1)


class SparseMAP(Autoencoder):
    """The posterior is a mixture of at most BITS + 1 codes."""

    def posterior(self, scores: Tensor) -> Distribution:
        return BitVector(scores + 0.5).solve().distribution()  # A score of zero leaves its bit undecided.

    def cost_and_entropy(self, scores: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.posterior(scores)
        return codes.expectation(self.reconstruction_cost(codes.parts, items[codes.batch_index])), codes.entropy()


class TopK(SparseMAP):
    """The posterior is the sparsemax over the best few codes."""

    k = 10

    def posterior(self, scores: Tensor) -> Distribution:
        return BitVector(scores).topk_sparsemax(self.k)


MODELS = {"sampled": Sampled, "sparsemap": SparseMAP, "top-k": TopK}


def elbo(model: Autoencoder, items: Tensor) -> float:
    return -float(torch.cat([model(batch) for batch in items.split(64)]).mean())


def generate(size: int, causes: int = 8, features: int = 160) -> Tensor:
    """Each hidden cause switches on a block of features, and then a few features flip."""
    active = (torch.rand(size, causes) < 0.5).repeat_interleave(features // causes, 1)
    return (active ^ (torch.rand(size, features) < 0.02)).float()


def check_binary(items: Tensor, path: Path) -> None:
    if len(faults := ((items != 0) & (items != 1)).nonzero()):
        row, column = faults[0].tolist()
        row_lines = [number for number, line in numbered_lines(path) if without_comment(line)][-len(items) :]
        raise InputError(path, f"attribute {column} must be 0 or 1, not {items[row, column]:g}", row_lines[row])


def read_binary_tables(args: argparse.Namespace) -> tuple[Dataset, Dataset]:
    train, test = read_tables(args)
    check_binary(train.features, args.train)
    check_binary(test.features, args.test)
    return train, test


def generate_tables() -> tuple[Dataset, Dataset]:
    return first_and_rest(Dataset(generate(800), labels=torch.empty(800, 0)), 640)


def train_and_test(kind: type[Autoencoder], train: Dataset, dev: Dataset, test: Dataset, epochs: int) -> str:
    untrained = kind(train.features)
    model = fit(
        untrained,
        lambda: [batch.features for batch in shuffled_batches(train)],
        lambda costs, _: costs.mean(),
        lambda model: elbo(model, dev.features),
        metric="ELBO",
        epochs=epochs,
        learning_rate=untrained.learning_rate,
    )
    dev_elbo = elbo(model, dev.features)
    model.decoder_calls = model.items_seen = 0
    return (
        f"dev ELBO {dev_elbo:.1f}, test ELBO {elbo(model, test.features):.1f}, "
        f"decoder calls per item: {untrained.calls_per_item:.1f} in training, {model.calls_per_item:.1f} on test"
    )


def main(argv: Sequence[str] | None = None) -> None:
    args, (train, dev, test) = options_and_splits(
        command_line(__doc__, epochs=12), argv, read_binary_tables, generate_tables
    )
    results = run_each(MODELS, args.seed, lambda kind: train_and_test(kind, train, dev, test, args.epochs))
    no_code = independent_features(train.features).log_prob(test.features).sum(1).mean()
    print(f"no code: test log-likelihood {no_code:.1f}")
    print_results(results)


if __name__ == "__main__":
    run(main)
