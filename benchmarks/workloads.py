"""Batches to time: scores from real models where a folder of them is given, and random scores otherwise."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

STAGES = {"init": 0.05, "early": 0.5, "trained": 4.0}  # and the scale of the random scores that stand in


class Batch(NamedTuple):
    stage: str
    scores: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    transitions: Any = None

    def items(self) -> list[np.ndarray]:
        return [s[:n, :m].copy() for s, n, m in zip(self.scores, self.rows, self.cols, strict=True)]

    def first(self, count: int) -> Batch:
        rows, cols = self.rows[:count], self.cols[:count]
        return self._replace(scores=self.scores[:count, : rows.max(), : cols.max()].copy(), rows=rows, cols=cols)


class Workloads(NamedTuple):
    arcs: list[Batch]
    tags: list[Batch]
    alignments: list[Batch]


def load(folder: Path | None) -> Workloads:
    if folder is None:
        arcs, tags, alignments = _random()
    else:
        arcs, tags, alignments = (np.load(folder / f"{name}.npz") for name in Workloads._fields)
    n_tags = np.full_like(tags["lengths"], len(tags["transitions"]))
    return Workloads(
        [Batch(stage, arcs[stage].astype(float), arcs["lengths"], arcs["lengths"]) for stage in STAGES],
        [Batch(s, tags[s].astype(float), tags["lengths"], n_tags, tags["transitions"].astype(float)) for s in STAGES],
        [
            Batch(stage, alignments[stage].astype(float), alignments["row_lengths"], alignments["col_lengths"])
            for stage in ("soft", "sharp")
        ],
    )


def _random() -> tuple[dict[str, np.ndarray], ...]:
    rng = np.random.default_rng(0)
    lengths, others = np.minimum(5 + rng.geometric(0.1, (2, 128)), 40)

    def draw(scales: dict[str, float], cols: int) -> dict[str, np.ndarray]:
        return {stage: scale * rng.normal(size=(128, 40, cols)) for stage, scale in scales.items()}

    return (
        {"lengths": lengths, **draw(STAGES, 40)},
        {"lengths": lengths, "transitions": 0.4 * rng.normal(size=(17, 17)), **draw(STAGES, 17)},
        {"row_lengths": lengths, "col_lengths": others, **draw({"soft": 0.2, "sharp": 2.0}, 40)},
    )
