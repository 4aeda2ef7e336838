"""The training loop and the command-line options that the examples share."""

import argparse
import contextlib
import copy
import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

Item = TypeVar("Item")
Batch = TypeVar("Batch")
Kind = TypeVar("Kind")
Result = TypeVar("Result")
Model = TypeVar("Model", bound=nn.Module)

SPLITS = ("train", "dev", "test")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 0 and below 1, not {text}")
    return float(text)


def command_line(description: str | None, *, epochs: int) -> argparse.ArgumentParser:
    """A parser with the options that every example has."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=positive, default=epochs, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    return parser


def parse_with_files(
    options: argparse.ArgumentParser, argv: Sequence[str] | None, files: Sequence[str]
) -> argparse.Namespace:
    """Adds an option for each file. They must be given all together, or not at all."""
    for name in files:
        options.add_argument(f"--{name}", type=Path, metavar="FILE")
    args = options.parse_args(argv)
    if len({getattr(args, name) is None for name in files}) > 1:
        options.error(f"give all of --{', --'.join(files[:-1])} and --{files[-1]}, or none")
    return args


@contextlib.contextmanager
def process_group() -> Iterator[None]:
    """Under torchrun, join the other processes, so that `fit` shares the batches out. Only the first one prints."""
    with contextlib.ExitStack() as cleanup:
        if distributed.is_available() and distributed.is_torchelastic_launched():
            distributed.init_process_group("gloo")
            cleanup.callback(distributed.destroy_process_group)
            if rank():
                cleanup.enter_context(contextlib.redirect_stdout(cleanup.enter_context(open(os.devnull, "w"))))
        yield


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if world_size() > 1 else 0


def own_share(batches: Sequence[Batch]) -> list[Batch]:
    """This process's batches. All must take as many steps, so the last step may repeat the first batches."""
    return [batches[(start + rank()) % len(batches)] for start in range(0, len(batches), world_size())]


def seed_everything(seed: int) -> None:
    """Processes shuffle alike, with `random`, and drop out differently, with torch."""
    random.seed(seed)
    torch.manual_seed(seed + rank())


def run_each(kinds: Mapping[str, Kind], seed: int, experiment: Callable[[Kind], Result]) -> dict[str, Result]:
    """Each starts from the seed, so that its result does not depend on which others run."""
    results = {}
    for name, kind in kinds.items():
        print(name)
        seed_everything(seed)
        results[name] = experiment(kind)
    return results


def print_results(results: Mapping[str, str]) -> None:
    for name, result in results.items():
        print(f"{name}: {result}")


def in_groups(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def shuffled_groups(
    items: Sequence[Item], size: int, length: Callable[[Item], int] | None = None
) -> list[Sequence[Item]]:
    """Random groups. Given `length`, each holds items of similar length, which saves padding."""
    order = random.sample(items, len(items))
    if length:
        order.sort(key=lambda item: length(item) * random.uniform(0.85, 1.15))
    groups = in_groups(order, size)
    random.shuffle(groups)
    return groups


def backpropagate(outputs: Tensor, loss: Callable[[Tensor, Batch], Tensor], batch: Batch) -> tuple[float, float]:
    """Returns the loss, and the seconds that its own forward and backward passes took."""
    # Cutting the graph at the model's outputs separates the loss's backward pass from the model's.
    cut = outputs.detach().requires_grad_()
    start = time.perf_counter()
    value = loss(cut, batch)
    torch.autograd.backward(value)
    seconds = time.perf_counter() - start
    torch.autograd.backward(outputs, cut.grad)
    return value.item(), seconds


@torch.no_grad()
def update_average(average: nn.Module, model: nn.Module, step: int) -> None:
    """Keep a running mean of the weights over roughly the last tenth of the steps so far."""
    for mean, weights in zip(average.parameters(), model.parameters(), strict=True):
        mean.lerp_(weights, 10 / (step + 9))


def parameter_groups(model: nn.Module, rate: float, own_rates: Mapping[nn.Module, float]) -> list[dict[str, object]]:
    rates = {weights: own for part, own in own_rates.items() for weights in part.parameters()}
    return [
        {"params": [weights for weights in model.parameters() if rates.get(weights, rate) == each], "lr": each}
        for each in dict.fromkeys([rate, *own_rates.values()])
    ]


def fit(
    model: Model,
    batches: Callable[[], Sequence[Batch]],
    loss: Callable[[Tensor, Batch], Tensor],
    evaluate: Callable[[Model], float],
    *,
    metric: str,
    epochs: int,
    learning_rate: float,
    own_rates: Mapping[nn.Module, float] | None = None,
    report_every: int = 1,
) -> Model:
    """Minimise ``loss(model(batch), batch)`` with Adam, calling `batches` for each epoch.

    Returns a copy of the model, in evaluation mode, with the averaged weights that `evaluate` scored highest.
    `own_rates` gives parts of the model another learning rate, as pretrained ones need.
    It prints a line for the first epoch, the last, and each multiple of `report_every`.
    Inside `process_group`, `batches` must return the same in every process, and each step averages one batch of each.
    """
    replica = DistributedDataParallel(model) if world_size() > 1 else model
    optimizer = torch.optim.Adam(parameter_groups(model, learning_rate, own_rates or {}), betas=(0.9, 0.98), fused=True)
    average = copy.deepcopy(model).eval().requires_grad_(False)
    best, best_score, step = average, -float("inf"), 0
    all_loss_seconds = all_step_seconds = 0.0
    hide_bar = rank() > 0 or not sys.stderr.isatty()
    for epoch in range(1, epochs + 1):
        losses, loss_seconds, step_seconds = [], 0.0, 0.0
        for batch in tqdm(own_share(batches()), desc=f"epoch {epoch}/{epochs}", leave=False, disable=hide_bar):
            start = time.perf_counter()
            optimizer.zero_grad()
            value, seconds = backpropagate(replica(batch), loss, batch)
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
            step_seconds += time.perf_counter() - start
            loss_seconds += seconds
            losses.append(value)
            step += 1
            update_average(average, model, step)
        score = evaluate(average)
        if score > best_score:
            best, best_score = copy.deepcopy(average), score
        if epoch in (1, epochs) or epoch % report_every == 0:
            print(
                f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}, dev {metric} {score:.1f}, "
                f"{step_seconds:.1f} s in training steps, {loss_seconds / step_seconds:.1%} of it in the loss",
                flush=True,
            )
        all_loss_seconds, all_step_seconds = all_loss_seconds + loss_seconds, all_step_seconds + step_seconds
    print(f"in all: {all_step_seconds:.1f} s in training steps, {all_loss_seconds:.2f} s of it in the loss", flush=True)
    return best
