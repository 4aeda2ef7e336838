"""The cost of partial gold, beside that of full gold."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from structures import Builder, arrays_of, projective, sequence, tree
from timing import fastest, milliseconds
from workloads import Batch, Workloads

SHARES = (0.1, 0.5, 0.9)  # of the entries that are unknown
NOISE = 2.0  # Gold is the best structure under the trained scores plus noise of this deviation.


def loss_seconds(build: Builder, batch: Batch, gold: np.ndarray, margin: Any) -> float:
    inputs = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in arrays_of(batch)]
    target = torch.tensor(gold)
    return fastest(lambda: torch.autograd.grad(build(batch, *inputs).loss(target, margin=margin), inputs), 0.3).seconds


def partial_gold(workloads: Workloads) -> None:
    shares = " | ".join(f"{share:.0%} unknown" for share in SHARES)
    print(f"| Work | Scores | Margin | Full gold, ms | {shares} |\n" + "|---" * (4 + len(SHARES)) + "|")
    for work, build, batches in (
        ("tree", tree, workloads.arcs),
        ("projective tree", projective, workloads.arcs),
        ("sequence", sequence, workloads.tags),
    ):
        rng, trained = np.random.default_rng(0), batches[-1]
        noisy = trained._replace(scores=trained.scores + NOISE * rng.normal(size=trained.scores.shape))
        gold = build(trained, *arrays_of(noisy)).argmax()
        gold[np.arange(gold.shape[1]) >= trained.rows[:, None]] = -100
        hidden = [np.where(rng.random(gold.shape) < share, -100, gold) for share in SHARES]
        for batch in batches:
            for margin in (0.0, 1.0):
                full = loss_seconds(build, batch, gold, margin)
                ratios = " | ".join(f"{loss_seconds(build, batch, each, margin) / full:.1f}" for each in hidden)
                print(f"| {work} | {batch.stage} | {margin:g} | {milliseconds(full)} | {ratios} |", flush=True)
