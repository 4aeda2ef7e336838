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
    """Draw one token from each row of probabilities. A token of probability zero is never drawn.

    Args:
        probabilities: `(..., vocabulary)`, each from 0 to 1. A row need not sum to 1, since it is normalised.
        generator: The source of random numbers, by default torch's global one.

    Returns:
        The tokens, as integers of shape `(...)`.

    Raises:
        ValueError: If a value is NaN or outside the range from 0 to 1, or if a row is all zeros.

    Examples:
        >>> import torch
        >>> from sparsemap.decoding import sample
        >>> sample(torch.tensor([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])).tolist()
        [1, 2]
    """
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
    """Draw one token from the `entmax` of each row of scores.

    Entmax already gives unlikely tokens probability zero, so no top-k or top-p cut is needed. From Martins, Marinho and
    Martins (2020).

    Args:
        scores: The model's logits, `(..., vocabulary)`.
        alpha: A number from 1 up, or an array as in `entmax`. 1 samples from softmax, and more leaves fewer tokens.
        mask: Booleans that broadcast to the scores, True for the tokens that may be drawn.
        generator: The source of random numbers, by default torch's global one.

    Returns:
        The tokens, as integers of shape `(...)`.

    Examples:
        The last token is 2 below the best, so it is never drawn.

        >>> import torch
        >>> from sparsemap.decoding import entmax_sample
        >>> tokens = entmax_sample(torch.tensor([1.0, 0.6, -1.0]).repeat(1000, 1))
        >>> tokens.shape, 2 in tokens
        (torch.Size([1000]), False)
    """
    return sample(entmax(widened(scores), alpha, mask=mask), generator=generator)


@torch.no_grad()
def sample_sequences(
    step: Step, start: Any, state: Any = None, *, end: int, max_length: int, generator: torch.Generator | None = None
) -> list[list[int]]:
    """Draw one sequence for each item, token by token, from the model's probabilities.

    Args:
        step: The model, as in `beam_search`.
        start: Each item's first token, `(batch,)`, or its prompt, `(batch, length)`. Repeat an item to draw several
            sequences for it.
        state: The model's initial state, as in `beam_search`.
        end: The token that ends a sequence.
        max_length: The most tokens to generate, including `end`.
        generator: The source of random numbers, by default torch's global one.

    Returns:
        For each item, a list of tokens without the prompt and without `end`. A list of `max_length` tokens was cut off
        before it ended.

    Examples:
        This model always counts up to 2, and then ends with token 0.

        >>> import torch
        >>> from sparsemap.decoding import sample_sequences
        >>> table = torch.tensor([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]])  # [previous, next]
        >>> def step(prefixes, state):
        ...     return table[prefixes[:, -1]], state
        >>> sample_sequences(step, start=[0, 1], end=0, max_length=10)
        [[1, 2], [2]]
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
