"""Multilabel classification with a Pair factor for every two labels, beside independent logistic outputs.

Give two ARFF files and the number of labels, or nothing to use generated data. A fifth of the training set is held
out to choose each model's epoch and threshold. --models adds sparsemax with its loss, and the hinge losses.
"""

from collections.abc import Callable, Sequence

import torch
from common.arff_data import Dataset
from common.files import run
from common.tabular import first_and_rest, options_and_splits, read_tables, shuffled_batches
from common.training import command_line, fit, print_results, run_each
from torch import Tensor, nn

from sparsemap import (
    FactorGraph,
    Pair,
    Variables,
    sparsehourglass,
    sparsehourglass_hinge_loss,
    sparsemax,
    sparsemax_hinge_loss,
    sparsemax_loss,
)

THRESHOLDS = [step / 40 for step in range(28)]


class Independent(nn.Module):
    """A two-layer perceptron that scores each label, with a logistic loss."""

    # Each model has the settings that served it best on held-out bibtex data.
    temperature, input_dropout, hidden_dropout = 0.5, 0.3, 0.7

    def __init__(self, features: int, labels: int, width: int = 512) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Dropout(self.input_dropout), nn.Linear(features, width), nn.ReLU())
        self.output = nn.Sequential(nn.Dropout(self.hidden_dropout), nn.Linear(width, labels))

    def forward(self, batch: Dataset) -> Tensor:
        scores: Tensor = self.output(self.hidden(batch.features))
        return scores

    def loss(self, scores: Tensor, batch: Dataset) -> Tensor:
        logits = scores / self.temperature
        return nn.functional.binary_cross_entropy_with_logits(logits, batch.labels, reduction="sum") / len(scores)

    def marginals(self, scores: Tensor) -> Tensor:
        return (scores / self.temperature).sigmoid()


class Pairwise(Independent):
    """The same network, with the LP-SparseMAP loss and a learned score for every two labels that are on together."""

    temperature, input_dropout, hidden_dropout = 4.0, 0.2, 0.6

    def __init__(self, features: int, labels: int) -> None:
        super().__init__(features, labels)
        self.left, self.right = torch.triu_indices(labels, labels, offset=1).numpy()
        self.pair_scores = nn.Parameter(torch.zeros(len(self.left)))

    def build_graph(self, scores: Tensor) -> tuple[FactorGraph, Variables]:
        graph = FactorGraph(batch_dims=1)
        labels = graph.variable_from(scores)
        graph.add(Pair(labels[self.left], labels[self.right], self.pair_scores))
        return graph, labels

    def loss(self, scores: Tensor, batch: Dataset) -> Tensor:
        graph, labels = self.build_graph(scores)
        loss: Tensor = graph.loss({labels: batch.labels}, temperature=self.temperature)
        return loss

    def marginals(self, scores: Tensor) -> Tensor:
        graph, labels = self.build_graph(scores)
        graph.solve(temperature=self.temperature)
        marginals: Tensor = labels.value
        return marginals


class Sparsemax(Independent):
    """The same network, trained to spread one unit of probability evenly over the labels that are on."""

    temperature, input_dropout, hidden_dropout = 4.0, 0.2, 0.6
    mapping: Callable[[Tensor], Tensor] = staticmethod(sparsemax)
    criterion: Callable[[Tensor, Tensor], Tensor] = staticmethod(sparsemax_loss)

    def loss(self, scores: Tensor, batch: Dataset) -> Tensor:
        return self.criterion(scores / self.temperature, shares(batch.labels))

    def marginals(self, scores: Tensor) -> Tensor:
        return self.mapping(scores / self.temperature)


class Hinge(Sparsemax):
    """With a temperature, this is also the sparsegen-lin hinge, for lam = 1 - temperature."""

    criterion = staticmethod(sparsemax_hinge_loss)


class Hourglass(Sparsemax):
    mapping, criterion = staticmethod(sparsehourglass), staticmethod(sparsehourglass_hinge_loss)


MODELS = {"logistic": Independent, "pairwise": Pairwise, "sparsemax": Sparsemax, "hinge": Hinge, "hourglass": Hourglass}


def shares(labels: Tensor) -> Tensor:
    """Equal probabilities for the labels that are on. If none is, all get a share too small to pass a threshold."""
    counts = labels.sum(1, keepdim=True)
    return torch.where(counts > 0, labels / counts, 1 / labels.shape[1])


def example_f1(predicted: Tensor, gold: Tensor) -> float:
    """The mean over examples of F1 between label sets, in per cent. Two empty sets agree."""
    sizes = predicted.sum(1) + gold.sum(1)
    return 100 * float(torch.where(sizes > 0, 2 * (predicted * gold).sum(1) / sizes, 1.0).mean())


def best_f1_and_threshold(model: Independent, data: Dataset) -> tuple[float, float]:
    marginals = model.marginals(model(data))
    return max((example_f1(marginals > threshold, data.labels), threshold) for threshold in THRESHOLDS)


def generate(size: int, topics: int = 6, features: int = 40) -> Dataset:
    """Each topic tends to switch on two labels together. The features are a noisy view of the topics."""
    active = (torch.rand(size, topics) < 0.25).float()
    labels = active.repeat(1, 2) * (torch.rand(size, 2 * topics) < 0.9)
    return Dataset(active @ torch.randn(topics, features) + torch.randn(size, features), labels)


def train_and_test(kind: type[Independent], train: Dataset, dev: Dataset, test: Dataset, epochs: int) -> str:
    untrained = kind(train.features.shape[1], train.labels.shape[1])
    model = fit(
        untrained,
        lambda: shuffled_batches(train),
        untrained.loss,
        lambda model: best_f1_and_threshold(model, dev)[0],
        metric="F1",
        epochs=epochs,
        learning_rate=1e-3,
    )
    dev_f1, threshold = best_f1_and_threshold(model, dev)
    test_f1 = example_f1(model.marginals(model(test)) > threshold, test.labels)
    return f"threshold {threshold:.3f}, dev F1 {dev_f1:.1f}, test F1 {test_f1:.1f}"


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=24)
    options.add_argument(
        "--models", nargs="+", choices=MODELS, default=["logistic", "pairwise"], help="default: %(default)s"
    )
    args, (train, dev, test) = options_and_splits(
        options, argv, read_tables, lambda: first_and_rest(generate(2000), 1500)
    )
    kinds = {name: MODELS[name] for name in args.models}
    print_results(run_each(kinds, args.seed, lambda kind: train_and_test(kind, train, dev, test, args.epochs)))


if __name__ == "__main__":
    run(main)
