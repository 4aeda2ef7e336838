"""Attention by a density over a sequence or an image (Martins et al., 2020)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparsemap._backends.torch_values import largest, through_numpy
from sparsemap.nn._bases import DENSITIES, Bases, padded_solutions, ridge_solution
from sparsemap.nn._densities import in_float64
from sparsemap.nn._inputs import check_floating, pair, positive, real_positions


class ContinuousAttention(nn.Module):
    """Fits Gaussian bases to the states by ridge regression, and returns that function's mean under a density.

    Each item fills the unit interval or square, whatever its length: of n real positions, number i is at
    ``(i + 0.5) / n``. On the plane, coordinates are (row, column). The layer has no parameters.

    Args:
        centres: how many evenly spaced basis centres there are: one number for sequences, or two for images.
        widths: standard deviations. Each centre has one basis of each width.
        density: "sparsemax" or "softmax".
        ridge: the regression's penalty.
    """

    def __init__(
        self,
        centres: int | tuple[int, int],
        widths: Sequence[float] = (0.1, 0.5),
        *,
        density: str = "sparsemax",
        ridge: float = 0.1,
    ) -> None:
        super().__init__()
        grid = tuple(np.ravel(centres).tolist())
        if len(grid) not in (1, 2) or not all(isinstance(count, int) and count > 0 for count in grid):
            raise ValueError(f"centres must be one positive count or a pair of them, not {centres}")
        if density not in DENSITIES:
            raise ValueError(f"density must be one of {tuple(DENSITIES)}, not {density!r}")
        if len(widths) == 0:
            raise ValueError("widths must hold at least one standard deviation")
        # Not buffers: half() would round them, and the regression is sensitive to that.
        self.bases = Bases(grid, tuple(float(positive(width, "each width")) for width in widths))
        self.density, self.ridge = density, positive(ridge, "ridge")

    def reset_parameters(self) -> None:
        """There is nothing to reset."""

    def forward(
        self, states: Tensor, mean: Tensor, covariance: Tensor, lengths: Any = None, *, mask: Any = None
    ) -> tuple[Tensor, Tensor]:
        """The context, ``(..., features)``, and the weight that each position has in it, which may be negative.

        For sequences, `states` is ``(..., n, features)``, and `mean` and `covariance` are ``(...)``. For images they
        are ``(..., rows, columns, features)``, ``(..., 2)`` and ``(..., 2, 2)``, and `lengths` and `mask` are pairs.
        An extra axis after the batch axes of `mean` and `covariance` holds several queries for each item.
        """
        rank = len(self.bases.grid)
        check_floating(states, "states")
        if states.ndim <= rank:
            raise ValueError(f"states need {rank} axes of positions and one of features, not {tuple(states.shape)}")
        batch, extent = states.shape[: -rank - 1], states.shape[-rank - 1 : -1]
        responses = self.bases.expectations(self.density, *in_float64(mean, covariance))
        queries = responses.shape[len(batch) : -1]
        if responses.shape[:-1] != batch + queries or len(queries) > 1:
            raise ValueError(f"mean has shape {tuple(mean.shape)}, but the states' batch axes are {tuple(batch)}")
        real, regression = self._regression(states, lengths, mask)
        weights = responses.reshape(*batch, queries.numel(), responses.shape[-1]) @ regression.to(responses.device).mT
        weights = weights.to(states.dtype).to(states.device)
        values = states.flatten(len(batch), -2)
        if real is not None:
            weights = torch.where(real[..., None, :], weights, 0)  # This keeps the padding out of the gradients.
        context = weights @ values
        # Zero weights cancel any finite padding, which spares a copy of the states.
        if real is not None and largest(~context.isfinite()):
            context = weights @ torch.where(real[..., None], values, 0)
        return context.reshape(batch + queries + states.shape[-1:]), weights.reshape(batch + queries + extent)

    def extra_repr(self) -> str:
        return f"centres={self.bases.grid}, widths={self.bases.widths}, density={self.density!r}, ridge={self.ridge}"

    def _regression(self, states: Tensor, lengths: Any, mask: Any) -> tuple[Tensor | None, Tensor]:
        """The real positions, flattened, and on the host each position's share in each basis's coefficient."""
        rank = len(self.bases.grid)
        batch, extent = tuple(states.shape[: -rank - 1]), tuple(states.shape[-rank - 1 : -1])
        if lengths is None and mask is None:
            return None, torch.from_numpy(ridge_solution(self.bases, self.ridge, extent))
        marks = [(lengths, mask)] if rank == 1 else zip(pair(lengths, "lengths"), pair(mask, "mask"), strict=True)
        sides = []
        for size, (side_lengths, side_mask) in zip(extent, marks, strict=True):
            side = real_positions((*batch, size), states.device, side_lengths, side_mask)
            sides.append(states.new_ones((*batch, size), dtype=torch.bool) if side is None else side)
        real = sides[0] if rank == 1 else sides[0][..., None] & sides[1][..., None, :]
        shares = through_numpy(partial(padded_solutions, self.bases, self.ridge), real)
        return real.flatten(-rank), shares
