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
    """Attention by a probability density over a sequence or an image, rather than by a score for each position.

    The layer places the positions in the unit interval, or for an image in the unit square. It fits a smooth function
    to the states there, and returns the average of that function under a density. Your network says where to look, by
    predicting the density's mean and covariance. The layer itself has no parameters. From Martins et al. (2020).

    The smooth function is a weighted sum of Gaussian bumps, called *bases*, and is fitted by ridge regression. Each
    item fills the whole interval or square, whatever its length. Of `n` positions that are not padding, number `i` lies
    at `(i + 0.5) / n`. In an image, coordinates are `(row, column)`.

    Args:
        centres: How many evenly spaced centres the bases have. It is one number for sequences, or `(rows, columns)` for
            images.
        widths: The bases' standard deviations. Each centre has one basis of each width.
        density: `"softmax"` for a Gaussian, or `"sparsemax"` for a truncated parabola, which is zero outside an
            interval or an ellipse. See `continuous_softmax` and `continuous_sparsemax`.
        ridge: The regression's penalty, a positive number. A larger one shrinks the fitted function towards zero.

    Examples:
        Of five positions, the second lies at 0.3.

        >>> import torch
        >>> from sparsemap import nn
        >>> attention = nn.ContinuousAttention(8)
        >>> context, weights = attention(torch.randn(5, 16), mean=torch.tensor(0.3), covariance=torch.tensor(0.001))
        >>> context.shape, weights.argmax().item()
        (torch.Size([16]), 1)

        Here are two images of 7 by 9 positions.

        >>> attention = nn.ContinuousAttention((4, 4), widths=(0.2,))
        >>> context, weights = attention(torch.randn(2, 7, 9, 16), torch.full((2, 2), 0.5), 0.01 * torch.eye(2))
        >>> context.shape, weights.shape
        (torch.Size([2, 16]), torch.Size([2, 7, 9]))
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
        """Do nothing, since the layer has no parameters."""

    def forward(
        self, states: Tensor, mean: Tensor, covariance: Tensor, lengths: Any = None, *, mask: Any = None
    ) -> tuple[Tensor, Tensor]:
        """Average the states under the density that `mean` and `covariance` describe.

        For several queries on each item, give `mean` and `covariance` one more axis after their batch axes. Both
        results then have that axis too.

        Args:
            states: `(..., n, features)` for sequences, or `(..., rows, columns, features)` for images.
            mean: The density's centre, `(...)` for sequences or `(..., 2)` for images. The states lie between 0 and 1.
            covariance: A positive variance `(...)` for sequences, or a positive definite matrix `(..., 2, 2)` for
                images. It broadcasts over the batch.
            lengths: Each item's length, `(...)`. For images it is a pair, for rows and columns.
            mask: Booleans `(..., n)` that are False on padding. For images it is a pair, `(..., rows)` and
                `(..., columns)`.

        Returns:
            A tuple `(context, weights)`.

            - `context`: The weighted sum of the states, `(..., features)`.
            - `weights`: Each position's weight in that sum, `(..., n)` or `(..., rows, columns)`. They come through the
              regression, so they can be negative, need not sum to 1, and are not exactly zero where the density is.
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
        """Internal: the settings that torch prints."""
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
