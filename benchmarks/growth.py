"""Time and memory against the size of one item, on normal random scores."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import both_passes, milliseconds

import sparsemap as sm

TRANSITIONS = np.random.default_rng(0).normal(size=(17, 17))
SQUARES = [(60, 60), (190, 190), (600, 600)]
N_SEEDS = 5


class Series(NamedTuple):
    build: Callable[[Any], sm.Factor]
    shapes: list[tuple[int, ...]]


SERIES = {
    "tree": Series(sm.DepTree, SQUARES),
    "tree, multi-root": Series(lambda x: sm.DepTree(x, single_root=False), SQUARES),
    "projective tree": Series(lambda x: sm.DepTree(x, projective=True), SQUARES),
    "matching": Series(sm.Matching, SQUARES),
    "sequence": Series(lambda x: sm.Sequence(x, TRANSITIONS), [(100, 17), (1000, 17), (10_000, 17)]),
    "budget": Series(lambda x: sm.Budget(x, len(x) // 10), [(6000,), (60_000,)]),
}


def mean_seconds(series: Series, shape: tuple[int, ...]) -> float:
    def layer(scores: torch.Tensor) -> torch.Tensor:
        return series.build(scores).solve().marginals

    times: list[float] = []
    while len(times) < N_SEEDS and sum(times) < 10:
        times.append(both_passes(layer, np.random.default_rng(len(times)).normal(size=shape), budget=0.2).seconds)
    return float(np.mean(times))


def added_megabytes(name: str, shape: tuple[int, ...]) -> float:
    """The rise in peak resident memory over one solve and backward pass. Needs a fresh process, on Linux."""
    scores = np.random.default_rng(0).normal(size=shape)
    SERIES[name].build(scores[(slice(17),) * len(shape)]).solve()
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_kilobytes()
    SERIES[name].build(scores).solve().vjp(scores)
    return (peak_kilobytes() - before) / 1024


def peak_kilobytes() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def growth(plot: Path | None) -> None:
    print("| Work | Shape | Time, ms | Growth | Memory, MB | Growth |\n" + "|---" * 6 + "|")
    curves = {}
    for name, series in SERIES.items():
        rows: list[tuple[float, float]] = []
        for shape in series.shapes:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                megabytes = fresh.submit(added_megabytes, name, shape).result()
            seconds = mean_seconds(series, shape)
            ratios = [f"{a / b:.1f}" for a, b in zip((seconds, megabytes), rows[-1], strict=True)] if rows else ["", ""]
            cells = [name, " x ".join(map(str, shape)), milliseconds(seconds), ratios[0], f"{megabytes:.2f}", ratios[1]]
            print(f"| {' | '.join(cells)} |", flush=True)
            rows.append((seconds, megabytes or np.nan))
        curves[name] = [np.prod(shape) for shape in series.shapes], [1e3 * seconds for seconds, _ in rows]
    if plot is not None:
        draw(curves, plot)


def draw(curves: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, (sizes, times) in curves.items():
        axes.loglog(sizes, times, "o-", label=name)
    axes.loglog([2e3, 4e5], [0.02, 4], ":", color="grey", label="linear growth")
    axes.set(xlabel="scores in one item", ylabel="forward and backward, ms")
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=110)
