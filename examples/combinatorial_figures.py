"""Runs the recipes of docs/combinatorial.md, and draws a picture from the variables that each one leaves."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from common.files import run
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import sparsemap as sm

PAGE = Path(__file__).resolve().parent.parent / "docs" / "combinatorial.md"
BLUE, ORANGE = "#2b6ca3", "#d9660b"
WEIGHTS = LinearSegmentedColormap.from_list("weights", ["#dbe7f1", BLUE]).with_extremes(bad="white")
TERRAINS = {"grass": "#f1f5e4", "forest": "#b5cfa0", "water": "#a9cbe8"}


def panels(titles: Sequence[str], height: float = 3.0, **options: Any) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure(figsize=(8.5, height), layout="constrained")
    axes = figure.subplots(1, len(titles), **options)
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontsize=10)
    return figure, axes


def draw_links(ax: Axes, starts: torch.Tensor, ends: torch.Tensor, weights: torch.Tensor, width: float) -> None:
    """A line for each weight that is not zero. A weight of 1 has that width."""
    rows, columns = weights.nonzero().T
    lines = torch.stack([starts[rows], ends[columns]], 1).numpy()
    widths = 0.2 + width * weights[rows, columns].numpy()
    ax.add_collection(LineCollection(list(lines), linewidths=widths, colors="0.35", zorder=1))


def draw_weights(ax: Axes, weights: torch.Tensor, **options: Any) -> None:
    """Exact zeros are white."""
    ax.imshow(np.ma.masked_equal(weights.numpy(), 0), cmap=WEIGHTS, vmin=0, vmax=1, aspect="auto", **options)


def paths(recipe: Any) -> Figure:
    figure, axes = panels(["the traveller's route", "marginals before training", "marginals after training"], 3.2)
    squares = torch.stack([recipe.edges % recipe.n, recipe.edges // recipe.n], -1).numpy()
    for ax, weights in zip(axes, (recipe.routes[0], recipe.before[0], recipe.after[0]), strict=True):
        ax.imshow(recipe.terrain[0].view(recipe.n, -1), cmap=ListedColormap(list(TERRAINS.values())))
        used = weights.numpy() > 0
        widths = 0.3 + 4 * weights.numpy()[used]
        ax.add_collection(LineCollection(list(squares[used]), linewidths=widths, colors=ORANGE, capstyle="round"))
        ax.set(xticks=[], yticks=[])
    keys = [Patch(facecolor=color, edgecolor="0.6", label=name) for name, color in TERRAINS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def transport(recipe: Any) -> Figure:
    temperatures = (0, 10, 100)
    figure, axes = panels([f"temperature {temperature}" for temperature in temperatures])
    for ax, temperature in zip(axes, temperatures, strict=True):
        draw_links(ax, recipe.x, recipe.y, 30 * recipe.transport.solve(temperature=temperature).marginals, 1.5)
        ax.scatter(*recipe.x.T, 16, BLUE, zorder=2)
        ax.scatter(*recipe.y.T, 16, ORANGE, zorder=2)
        ax.set_aspect("equal")
        ax.set_axis_off()
    return figure


def routing(recipe: Any) -> Figure:
    figure, axes = panels(["each token's best two", "marginals", "argmax"], 2.2)
    greedy = sm.soft_topk(recipe.logits, 2, temperature=0)
    for ax, shares in zip(axes, (greedy, recipe.shares, recipe.routes), strict=True):
        draw_weights(ax, shares.T)
        loads = shares.sum(0).tolist()
        ax.set_yticks(range(len(loads)), [f"{load:.2g}" for load in loads])
        for label, load in zip(ax.get_yticklabels(), loads, strict=True):
            if load > 9.001:
                label.set(color=ORANGE, weight="bold")
        ax.set(xticks=[], xlabel="tokens")
    axes[0].set_ylabel("each expert's load")
    return figure


def matching(recipe: Any) -> Figure:
    steps = (0, 8, len(recipe.history) - 1)
    figure, axes = panels([f"step {step + 1}" for step in steps], 3.2)
    for ax, step in zip(axes, steps, strict=True):
        centres, marginals = recipe.history[step]
        draw_links(ax, centres[0], recipe.objects[0], marginals[0], 3)
        ax.scatter(*recipe.objects[0].T, 130, "none", marker="s", edgecolors=ORANGE, linewidths=1.5, label="objects")
        ax.scatter(*centres[0].T, 22, BLUE, zorder=2, label="predictions")
        ax.set(xticks=[], yticks=[], xlim=(-0.08, 1.08), ylim=(-0.08, 1.08), aspect="equal")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def warping(recipe: Any) -> Figure:
    figure, (waves, grid) = panels(["x above, y below", "marginals"], 2.8, width_ratios=(2, 1))
    upper = torch.stack([torch.linspace(0, 1, len(recipe.x)), recipe.x + 3], -1)
    lower = torch.stack([torch.linspace(0, 1, len(recipe.y)), recipe.y], -1)
    draw_links(waves, upper, lower, recipe.warping, 0.5)
    waves.plot(*upper.T, color=BLUE, linewidth=2)
    waves.plot(*lower.T, color=ORANGE, linewidth=2)
    waves.set_axis_off()
    draw_weights(grid, recipe.warping)
    grid.set(xlabel="position in y", ylabel="position in x")
    return figure


def monotonic(recipe: Any) -> Figure:
    figure, axes = panels(["each frame on its own", "argmax", "marginals"], 2.0, sharey=True)
    axes[0].imshow(recipe.likelihoods.softmax(1).T, cmap="Greys", aspect="auto", origin="lower")
    draw_weights(axes[1], recipe.alignment.to_parts(recipe.phonemes).T, origin="lower")
    draw_weights(axes[2], recipe.solution.marginals.T, origin="lower")
    for ax in axes:
        ax.set_xlabel("frame")
    axes[0].set_ylabel("phoneme")
    return figure


def ranks(recipe: Any) -> Figure:
    figure, axes = panels(["soft_topk with k=3: one line for each score", "soft_rank"], 2.8)
    temperatures = np.linspace(0, 3, 301)
    layers = (lambda t: sm.soft_topk(recipe.scores, 3, t)), (lambda t: sm.soft_rank(recipe.scores, t))
    for ax, layer in zip(axes, layers, strict=True):
        ax.plot(temperatures, torch.stack([layer(temperature) for temperature in temperatures.tolist()]))
        ax.set_xlabel("temperature")
        ax.spines[["top", "right"]].set_visible(False)
    return figure


PICTURES: dict[str, Callable[[Any], Figure]] = {
    picture.__name__: picture for picture in (paths, transport, routing, matching, warping, monotonic, ranks)
}


def recipes() -> dict[str, str]:
    """The code of each recipe, by the name of the picture that follows it."""
    found = re.findall(r"```python\n(.*?)```\s*!\[[^\]]*\]\(combinatorial-(\w+)\.png\)", PAGE.read_text("utf-8"), re.S)
    return {name: code for code, name in found}


def main(argv: Sequence[str] | None = None) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--output", type=Path, default=Path(), help="a folder (default: the current one)")
    folder = options.parse_args(argv).output
    for name, code in recipes().items():
        variables: dict[str, Any] = {}
        exec(code, variables)
        plain = {key: value.detach() if isinstance(value, torch.Tensor) else value for key, value in variables.items()}
        path = folder / f"combinatorial-{name}.png"
        with torch.no_grad():
            PICTURES[name](SimpleNamespace(**plain)).savefig(path, dpi=100)
        print(f"wrote {path}")


if __name__ == "__main__":
    run(main)
