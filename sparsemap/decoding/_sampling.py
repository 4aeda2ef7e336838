"""Entmax sampling (Martins, Marinho and Martins, 2020): each token is drawn by inverting the running sum of p."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsemap._base.precision import wide_type, widened, widest_type
from sparsemap._ext.base.tuning import SAMPLE_DIRECT_BLOCKS, TOKEN_BLOCK
from sparsemap.decoding._steps import Prefixes, Step
from sparsemap.decoding._vocabulary import check_probabilities, in_blocks
from sparsemap.mappings.tsallis import entmax


@torch.no_grad()
def sample(probabilities: Tensor, *, generator: torch.Generator | None = None) -> Tensor:
    """One token for each row of ``(..., tokens)``. A token of probability zero is never drawn."""
    check_probabilities(probabilities)
    size = probabilities.shape[-1]
    if size <= SAMPLE_DIRECT_BLOCKS * TOKEN_BLOCK:
        return _draw(probabilities, generator)
    # Drawing a block, and then a token in it, avoids a slow running sum over the whole vocabulary.
    (whole, rest), wide = in_blocks(probabilities), wide_type(probabilities)
    masses = torch.cat([whole.sum(-1, dtype=wide), rest.sum(-1, keepdim=True, dtype=wide)], -1)
    first = TOKEN_BLOCK * _draw(masses, generator)
    tokens = first[..., None] + torch.arange(TOKEN_BLOCK, device=first.device)
    return first + _draw(probabilities.gather(-1, tokens.clamp(max=size - 1)) * (tokens < size), generator)


def _draw(probabilities: Tensor, generator: torch.Generator | None) -> Tensor:
    # With their totals blanked, impossible tokens stay out of reach however the running sum is rounded.
    totals: Tensor = probabilities.cumsum(-1, dtype=widest_type(probabilities)).masked_fill_(probabilities == 0, 0)
    mass = totals.amax(-1, keepdim=True)
    if not mass.all():
        raise ValueError("a row has no token of positive probability")
    device = mass.device if generator is None else generator.device
    levels = mass * (1 - torch.rand(mass.shape, generator=generator, dtype=mass.dtype, device=device)).to(mass.device)
    return (totals >= levels).max(-1).indices  # torch returns the first of equal maxima.


@torch.no_grad()
def entmax_sample(
    scores: Tensor, alpha: Any = 1.5, *, mask: Any = None, generator: torch.Generator | None = None
) -> Tensor:
    """One token for each row of ``(..., tokens)``, drawn from the entmax of the scores with no further truncation."""
    return sample(entmax(widened(scores), alpha, mask=mask), generator=generator)


@torch.no_grad()
def sample_sequences(
    step: Step, start: Any, state: Any = None, *, end: int, max_length: int, generator: torch.Generator | None = None
) -> list[list[int]]:
    """One sequence for each item, without its prompt or `end`. The arguments are those of `beam_search`.

    A sequence of `max_length` tokens was cut off before it ended.
    """
    prefixes = Prefixes(step, start, state, end, max_length)
    items = np.arange(len(prefixes))
    sequences: list[list[int]] = [[] for _ in range(len(items))]
    for _ in range(max_length):
        if not len(prefixes):
            break
        tokens = sample(prefixes.next_probabilities(), generator=generator).numpy(force=True)
        rows = np.flatnonzero(tokens != end)
        items, tokens = items[rows], tokens[rows]
        prefixes.extend(rows, tokens)
        for item, token in zip(items.tolist(), tokens.tolist(), strict=True):
            sequences[item].append(token)
    return sequences
