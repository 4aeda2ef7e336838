"""The tagger's loss and its gradient beside pytorch-crf's, in float32 on one thread."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
import torch
from timing import Timed, add_device_option, device, fastest, milliseconds, use_device
from workloads import Workloads, load

from sparsemap.nn import SequenceTagger

SIZES = ((32, 40, 9), (32, 128, 17), (8, 512, 17), (16, 128, 73), (4, 40, 425))  # items, positions and tags
DEVIATIONS = (0.05, 0.4, 1.2, 4.0)
ROUGH = 0.01


class Tagging(NamedTuple):
    work: str
    stage: str
    emissions: np.ndarray
    lengths: np.ndarray
    gold: np.ndarray
    parameters: dict[str, np.ndarray]


def from_models(workloads: Workloads) -> Iterator[Tagging]:
    gold = workloads.tags[-1].scores.argmax(-1)
    for batch in workloads.tags:
        ends = np.zeros(len(batch.transitions))
        parameters = {"transitions": batch.transitions, "start_transitions": ends, "end_transitions": ends}
        yield Tagging("tagger", batch.stage, batch.scores, batch.rows, gold, parameters)


def new_taggers() -> Iterator[Tagging]:
    """Both layers start with parameters that are uniform within 0.1."""
    for items, n, k in SIZES:
        for deviation in DEVIATIONS:
            rng = np.random.default_rng(0)
            shapes = {"transitions": (k, k), "start_transitions": (k,), "end_transitions": (k,)}
            yield Tagging(
                f"new tagger, {items} x {n} x {k}",
                f"deviation {deviation:g}",
                deviation * rng.normal(size=(items, n, k)),
                np.full(items, n),
                rng.integers(k, size=(items, n)),
                {name: rng.uniform(-0.1, 0.1, shape) for name, shape in shapes.items()},
            )


def time_loss(layer: torch.nn.Module, case: Tagging, budget: float) -> Timed:
    """The result is the summed loss and its gradient for the emissions."""
    layer.load_state_dict({name: torch.tensor(array) for name, array in case.parameters.items()})
    layer.to(device())
    emissions = torch.tensor(case.emissions, dtype=torch.float32, device=device(), requires_grad=True)
    mask = torch.tensor(np.arange(emissions.shape[1]) < case.lengths[:, None], device=device())
    gold, inputs = torch.tensor(case.gold, device=device()), [emissions, *layer.parameters()]

    def step() -> tuple[float, torch.Tensor]:
        loss = -layer(emissions, gold, mask)
        gradient = torch.autograd.grad(loss, inputs)[0]
        return loss.item(), gradient  # Reading the loss waits for the device.

    return fastest(step, budget)


@peers.needs("torchcrf")
def crf_loss(torchcrf: Any, case: Tagging, budget: float) -> Timed:
    return time_loss(torchcrf.CRF(case.emissions.shape[2], batch_first=True), case, budget)


def tag_losses(workloads: Workloads, budget: float = 0.4) -> None:
    rough_columns = f"tol={ROUGH}, ms | Its loss is off by | Its gradient is off by"
    print(f"| Work | Scores | Ours, ms | pytorch-crf, ms | Ratio | {rough_columns} |\n" + "|---" * 8 + "|")
    cases = [*from_models(workloads), *new_taggers()]
    # A CRF does the same work for any scores, so it gets its best time at each size.
    crf_times = [(case.work, timed.seconds) for case in cases if (timed := crf_loss(case, budget))]
    for case in cases:
        exact, rough = (
            time_loss(SequenceTagger(case.emissions.shape[2], batch_first=True, tol=tol), case, budget)
            for tol in (None, ROUGH)
        )
        peer = min((seconds for work, seconds in crf_times if work == case.work), default=None)
        cells = [case.work, case.stage, milliseconds(exact.seconds)]
        cells += [milliseconds(peer), f"{peer / exact.seconds:.1f}"] if peer else ["not installed", ""]
        cells += [milliseconds(rough.seconds), f"{abs(rough.result[0] / exact.result[0] - 1):.0e} of itself"]
        cells += [f"{(rough.result[1] - exact.result[1]).abs().max():.0e}"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, help="a folder with arcs.npz, tags.npz and alignments.npz")
    add_device_option(parser)
    args = parser.parse_args()
    use_device(args.device)
    tag_losses(load(args.workloads))
