"""Rows of probabilities. A large vocabulary is read in blocks, so that only the chosen ones need slow operations."""

from __future__ import annotations

import math

from torch import Tensor

from sparsemap._backends.torch_modes import refuse_tracers
from sparsemap._ext.base.tolerances import PROBABILITY_EXCESS
from sparsemap._ext.base.tuning import TOKEN_BLOCK


def check_probabilities(probabilities: Tensor) -> None:
    refuse_tracers()
    if probabilities.ndim == 0 or probabilities.shape[-1] == 0:
        raise ValueError(f"probabilities must have shape (..., tokens), not {tuple(probabilities.shape)}")
    if probabilities.numel():
        low, high = (value.item() for value in probabilities.aminmax())
        if math.isnan(low):
            raise ValueError("expected probabilities, but some are NaN")
        if not 0 <= low <= high <= 1 + PROBABILITY_EXCESS:
            raise ValueError(f"expected probabilities, not scores or logarithms, but they range from {low} to {high}")


def in_blocks(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """The whole blocks, as ``(..., blocks, TOKEN_BLOCK)``, and the tokens that are left over."""
    *batch, size = probabilities.shape
    whole, rest = probabilities.tensor_split([size - size % TOKEN_BLOCK], -1)
    return whole.reshape(*batch, size // TOKEN_BLOCK, TOKEN_BLOCK), rest
