"""Draws every mapping on the same scores."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common.files import run
from matplotlib.figure import Figure

import sparsemap as sm

SCORES = np.array([-0.6, 0.1, 0.9, 1.15, 1.0, 0.35, -0.3, 0.0, 0.75, 1.3, 0.6, -0.5])
MAPPINGS = {
    "softmax: entmax, alpha=1": lambda x: sm.entmax(x, 1),
    "entmax, alpha=1.25": lambda x: sm.entmax(x, 1.25),
    "entmax15": sm.entmax15,
    "sparsemax": sm.sparsemax,
    "entmax, alpha=3": lambda x: sm.entmax(x, 3),
    "sparsemax, k=3": lambda x: sm.sparsemax(x, k=3),
    "fusedmax, penalty=0.1": lambda x: sm.fusedmax(x, 0.1),
    "oscarmax, penalty=0.12": lambda x: sm.oscarmax(x, 0.12),
    "constrained_softmax, upper=0.12": lambda x: sm.constrained_softmax(x, 0.12),
    "constrained_sparsemax, upper=0.25": lambda x: sm.constrained_sparsemax(x, 0.25),
    "constrained_sparsemax, lower=0.03": lambda x: sm.constrained_sparsemax(x, lower=0.03),
    "sparsegen, transform=tanh": lambda x: sm.sparsegen(x, np.tanh),
    "sparsegen_lin, lam=-2": lambda x: sm.sparsegen_lin(x, -2),
    "sparsehourglass, q=0.1": lambda x: sm.sparsehourglass(x, 0.1),
}
RANKS = {
    "soft_rank, temperature=0.2": lambda x: sm.soft_rank(x, 0.2),
    "soft_sort, temperature=5": lambda x: sm.soft_sort(x, 5),
    "soft_topk, k=4, temperature=0.5": lambda x: sm.soft_topk(x, 4, 0.5),
}


def draw() -> Figure:
    figure = Figure(figsize=(10, 9.5), layout="constrained")
    first, *panels = figure.subplots(6, 3, sharex=True).flat
    positions = np.arange(len(SCORES))
    first.bar(positions, SCORES, color="0.5")
    first.set_title("the scores", fontsize=10)
    for panel, (title, mapping) in zip(panels, (MAPPINGS | RANKS).items(), strict=True):
        heights = mapping(SCORES)
        zeros = positions[heights == 0]
        panel.bar(positions, heights)
        panel.plot(zeros, 0 * zeros, "o", color="tab:red", mfc="white", clip_on=False, in_layout=False, zorder=3)
        panel.set_title(title, fontsize=10)
        panel.set(xticks=[])
        if title in MAPPINGS:
            panel.set_ylim(0, 0.7)
    for panel in (first, *panels):
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Bars are probabilities, except in the last row. Rings are exact zeros.", fontsize=10)
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--output", type=Path, default=Path("mappings.png"), help="default: %(default)s")
    output = options.parse_args(argv).output
    draw().savefig(output, dpi=100)
    print(f"wrote {output}")


if __name__ == "__main__":
    run(main)
