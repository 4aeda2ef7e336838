"""Draws the best tree, a CRF's marginals and SparseMAP's marginals for the same scores."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from common.files import run
from common.matrix_tree import log_partition
from matplotlib.figure import Figure
from torch import Tensor

from sparsemap import DepTree, plot

WORDS = ["I", "saw", "stars", "with", "telescopes"]


def arc_scores() -> Tensor:
    """[dependent, head], with the root in column 0."""
    scores = torch.zeros(5, 6, dtype=torch.float64)
    scores[[0, 1, 2, 3], [2, 0, 2, 5]] = 3.0
    scores[4, 2], scores[4, 3] = 2.2, 2.0
    return scores


def three_answers() -> dict[str, Tensor]:
    scores = arc_scores()
    tree = DepTree(scores)

    # A CRF's marginals are the gradient of its log-partition, which takes root arcs on the diagonal.
    copy = scores.clone().requires_grad_()
    square = copy[:, 1:].diagonal_scatter(copy[:, 0])
    (dense,) = torch.autograd.grad(log_partition(square[None], torch.tensor([5])).sum(), copy)
    return {"the best tree": tree.to_parts(tree.argmax()), "a CRF": dense, "SparseMAP": tree.solve().marginals}


def draw() -> Figure:
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    for ax, (title, weights) in zip(figure.subplots(1, 3), three_answers().items(), strict=True):
        plot.matching(weights, WORDS, ["(root)", *WORDS], ax=ax)
        ax.set_title(f"{title}: {int(weights.count_nonzero())} arcs")
    figure.supxlabel("Each row is a word, and each column a head that it could have. Empty cells are exactly zero.")
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--output", type=Path, default=Path("idea.png"), help="default: %(default)s")
    output = options.parse_args(argv).output
    draw().savefig(output, dpi=130, bbox_inches="tight")
    print(f"wrote {output}")


if __name__ == "__main__":
    run(main)
