"""Predict, then optimise: learn the costs of a grid's edges from features, so that the shortest path is a good one.

A path runs right and down, from the top left corner to the bottom right. The true costs are a noisy polynomial of the
features, which a linear model cannot fit. The same model is trained with three losses, and judged by its regret: how
much more its paths truly cost than the best ones.
"""

import pathlib
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from common.files import check_outputs, run
from common.training import command_line, fit, positive, print_results, seed_everything
from matplotlib.figure import Figure
from torch import Tensor, nn

from sparsemap import Path, plot

FEATURES, DEGREE, NOISE = 5, 4, 0.5
DEV, TEST, BATCH = 200, 1000, 32


class Data(NamedTuple):
    edges: np.ndarray
    features: Tensor
    costs: Tensor
    paths: Tensor  # The shortest ones, with 1 for each edge taken.

    def select(self, items: Tensor | slice) -> "Data":
        return Data(self.edges, self.features[items], self.costs[items], self.paths[items])


def grid_edges(side: int) -> np.ndarray:
    """Nodes are numbered row by row. Each row lists its edges to the right, and then those down."""
    nodes, edges = np.arange(side * side).reshape(side, side), []
    for row in nodes:
        edges += [(node, node + 1) for node in row[:-1]] + [(node, node + side) for node in row if node < nodes[-1, 0]]
    return np.array(edges)


def generate(side: int, count: int, seed: int) -> Data:
    """The benchmark of Elmachtoub and Grigas, as PyEPO scales it. A seed gives the same numbers as it does there."""
    edges, rng = grid_edges(side), np.random.RandomState(seed)
    weights = rng.binomial(1, 0.5, (len(edges), FEATURES))
    features = rng.normal(size=(count, FEATURES))
    means = ((3 + features @ weights.T / FEATURES**0.5) ** DEGREE + 1) / 3.5**DEGREE
    costs = torch.tensor(means * rng.uniform(1 - NOISE, 1 + NOISE, means.shape)).float()
    return Data(edges, torch.tensor(features).float(), costs, shortest(costs, edges))


def shortest(costs: Tensor, edges: np.ndarray) -> Tensor:
    paths: Tensor = Path(-costs.detach(), edges).argmax().float()
    return paths


def sparsemap_loss(predicted: Tensor, batch: Data) -> Tensor:
    """It needs only the shortest paths, and never sees the true costs."""
    loss: Tensor = Path(-predicted, batch.edges).loss(batch.paths)
    return loss


def spo_plus_loss(predicted: Tensor, batch: Data) -> Tensor:
    """A convex upper bound on the regret (Elmachtoub and Grigas)."""
    shifted = 2 * predicted - batch.costs
    return (shifted * (batch.paths - shortest(shifted, batch.edges))).sum(-1).mean()


def squared_error(predicted: Tensor, batch: Data) -> Tensor:
    """The two-stage baseline: fit the costs first, and think of paths only afterwards."""
    return nn.functional.mse_loss(predicted, batch.costs)


class Method(NamedTuple):
    loss: Callable[[Tensor, Data], Tensor]
    learning_rate: float  # Chosen by the regret on held-out items of seed 100.


# From zero weights, a lower temperature does the same as a higher learning rate, so only the latter was tuned.
METHODS = {
    "SparseMAP": Method(sparsemap_loss, 0.3),
    "SPO+": Method(spo_plus_loss, 0.01),
    "two-stage": Method(squared_error, 0.001),
}


class Costs(nn.Module):
    def __init__(self, n_edges: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(FEATURES, n_edges))
        self.bias = nn.Parameter(torch.zeros(n_edges))

    def forward(self, batch: Data) -> Tensor:
        return batch.features @ self.weights + self.bias


def regret(predicted: Tensor, data: Data) -> float:
    """What the predicted paths truly cost beyond the shortest ones, in percent of the total cost of those."""
    excess = (shortest(predicted, data.edges) - data.paths) * data.costs
    return 100 * float(excess.sum() / (data.paths * data.costs).sum())


def train(method: Method, data: Data, dev: Data, epochs: int) -> Costs:
    return fit(
        Costs(len(data.edges)),
        lambda: [data.select(items) for items in torch.randperm(len(data.costs)).split(BATCH)],
        method.loss,
        lambda model: -regret(model(dev), dev),
        metric="negative regret",
        epochs=epochs,
        learning_rate=method.learning_rate,
    )


def draw(predicted: Tensor, data: Data, side: int) -> Figure:
    """A column for each item."""
    rows = {
        "true shortest path": Path(-data.costs, data.edges).solve(temperature=0),
        "predicted path": Path(-predicted, data.edges).solve(temperature=0),
        "SparseMAP marginals": Path(-predicted, data.edges).solve(),
    }
    positions = [(node % side, -(node // side)) for node in range(side * side)]
    figure = Figure(figsize=(2 * len(predicted), 6.6), layout="constrained")
    for row, (title, solution) in zip(figure.subfigures(len(rows)), rows.items(), strict=True):
        row.suptitle(title, fontsize=10)
        for item, ax in enumerate(row.subplots(1, len(predicted), squeeze=False).flat):
            plot.path(solution, labels={}, positions=positions, item=item, ax=ax)
    return figure


def summary(regrets: Sequence[float], seconds: Sequence[float]) -> str:
    spread = f" +- {statistics.stdev(regrets):.1f}" if len(regrets) > 1 else ""
    return f"test regret {statistics.mean(regrets):.1f}{spread}%, {statistics.mean(seconds):.3f} CPU seconds an epoch"


def main(argv: Sequence[str] | None = None) -> None:
    options = command_line(__doc__, epochs=30)
    options.add_argument("--grid", type=positive, default=10, help="nodes on a side; default: %(default)s")
    options.add_argument("--size", type=positive, default=1000, help="training items; default: %(default)s")
    options.add_argument("--runs", type=positive, default=1, help="seeds, from --seed up; default: %(default)s")
    options.add_argument("--plot", type=pathlib.Path, metavar="FILE", help="draw four test items of the first seed")
    args = options.parse_args(argv)
    if args.grid < 2 or args.seed < 0:
        options.error("--grid must be at least 2, and --seed at least 0")
    check_outputs([args.plot], [])

    regrets: dict[str, list[float]] = {name: [] for name in METHODS}
    seconds: dict[str, list[float]] = {name: [] for name in METHODS}
    for seed in range(args.seed, args.seed + args.runs):
        data = generate(args.grid, args.size + DEV + TEST, seed)
        training, dev, test = map(data.select, (slice(args.size), slice(args.size, -TEST), slice(-TEST, None)))
        for name, method in METHODS.items():
            print(f"{name}, seed {seed}")
            seed_everything(seed)
            start = time.process_time()
            model = train(method, training, dev, args.epochs)
            seconds[name].append((time.process_time() - start) / args.epochs)
            regrets[name].append(regret(model(test), test))
            if args.plot and name == "SparseMAP" and seed == args.seed:
                shown = test.select(slice(4))
                draw(model(shown), shown, args.grid).savefig(args.plot, dpi=100)
    print_results({name: summary(regrets[name], seconds[name]) for name in METHODS})


if __name__ == "__main__":
    run(main)
