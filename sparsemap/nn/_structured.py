"""Attention whose weights are the marginals of a tree or a matching (Niculae et al., 2018)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from sparsemap.factors.matching import Matching
from sparsemap.factors.tree import DepTree
from sparsemap.nn._inputs import pair, positive, tempered, tol_repr, tolerance, without_padding


class _StructuredAttention(nn.Module):
    """Scores each row against each column by a scaled dot product of learned projections, or takes given scores."""

    tol: float | None = None  # Pickles of format 1 have none.

    def __init__(self, embed_dim: int | None, score_dim: int | None, temperature: float, tol: float | None) -> None:
        super().__init__()
        self.tol = tolerance(tol)
        self.embed_dim, self.temperature = embed_dim, positive(temperature, "temperature")
        if embed_dim is not None:
            score_dim = embed_dim if score_dim is None else score_dim
            positive(embed_dim, "embed_dim")
            positive(score_dim, "score_dim")
            self.query, self.key = nn.Linear(embed_dim, score_dim), nn.Linear(embed_dim, score_dim)
        elif score_dim is not None:
            raise ValueError("score_dim needs embed_dim: without it the layer learns no scores")

    def reset_parameters(self) -> None:
        for projection in self.modules():
            if isinstance(projection, nn.Linear):
                projection.reset_parameters()

    def _learned_scores(self, rows: Tensor, columns: Tensor) -> Tensor:
        scores: Tensor = self.query(rows) * self.query.out_features**-0.5 @ self.key(columns).mT
        return scores

    def _scores(self, rows: Tensor, columns: Tensor, scores: Tensor | None) -> Tensor:
        if scores is None:
            if self.embed_dim is None:
                raise ValueError("pass `scores`, or build the layer with `embed_dim` so that it learns them")
            for states in (rows, columns):
                if states.shape[-1] != self.embed_dim:
                    raise ValueError(f"states must have {self.embed_dim} features, not {states.shape[-1]}")
            scores = self._learned_scores(rows, columns)
        elif scores.shape != (expected := (*rows.shape[:-1], columns.shape[-2])):
            raise ValueError(f"scores must have shape {expected} for these states, not {tuple(scores.shape)}")
        return tempered(scores, self.temperature)


class TreeAttention(_StructuredAttention):
    """Each word attends to its head, under a sparse mixture of dependency trees.

    Args:
        embed_dim: the states' features, from which the layer learns arc scores. Without it the layer has no
            parameters, and each call must bring `scores`.
        score_dim: the width of the projections that are compared; by default `embed_dim`.
        temperature: higher is denser.
        projective, single_root: as in `DepTree`.
        tol: as in `Factor.solve`. By default the marginals are exact; 0.01 is much faster on flat scores.
    """

    def __init__(
        self,
        embed_dim: int | None = None,
        score_dim: int | None = None,
        *,
        temperature: float = 1.0,
        projective: bool = False,
        single_root: bool = True,
        tol: float | None = None,
    ) -> None:
        super().__init__(embed_dim, score_dim, temperature, tol)
        self.projective, self.single_root = projective, single_root
        if embed_dim is not None:
            self.root = nn.Linear(embed_dim, 1)

    def forward(
        self, states: Tensor, lengths: Any = None, *, mask: Any = None, scores: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each word's expected head state, ``(..., n, features)``, and the marginals, ``(..., n, n)``.

        Scores and marginals are [dependent, head] with the root arc on the diagonal, so the root word attends to
        itself. `lengths`, or a `mask` that is False there, marks padding, which gets zeros.
        """
        states, tree = self._prepare(states, lengths, mask, scores)
        marginals = tree.solve(tol=self.tol).marginals.to(states.dtype)
        return marginals @ states, marginals

    def factor(self, states: Tensor, lengths: Any = None, *, mask: Any = None, scores: Tensor | None = None) -> DepTree:
        """The factor that `forward` solves, with its scores already divided by the temperature."""
        return self._prepare(states, lengths, mask, scores)[1]

    def extra_repr(self) -> str:
        options = f"projective={self.projective}, single_root={self.single_root}"
        return f"temperature={self.temperature}, {options}{tol_repr(self.tol)}"

    def _learned_scores(self, rows: Tensor, columns: Tensor) -> Tensor:
        diagonal = torch.eye(rows.shape[-2], dtype=torch.bool, device=rows.device)
        return torch.where(diagonal, self.root(rows), super()._learned_scores(rows, columns))

    def _prepare(self, states: Tensor, lengths: Any, mask: Any, scores: Tensor | None) -> tuple[Tensor, DepTree]:
        states, real = without_padding(states, lengths, mask)
        scores = self._scores(states, states, scores)
        return states, DepTree(scores, mask=real, projective=self.projective, single_root=self.single_root)


class MatchingAttention(_StructuredAttention):
    """Two sequences attend to each other, under a sparse mixture of one-to-one matchings.

    Args:
        embed_dim, score_dim, temperature, tol: as in `TreeAttention`.
        partial: any position may stay unmatched. Otherwise each item's shorter side is fully matched.
    """

    def __init__(
        self,
        embed_dim: int | None = None,
        score_dim: int | None = None,
        *,
        temperature: float = 1.0,
        partial: bool = False,
        tol: float | None = None,
    ) -> None:
        super().__init__(embed_dim, score_dim, temperature, tol)
        self.partial = partial

    def forward(
        self, left: Tensor, right: Tensor, lengths: Any = None, *, mask: Any = None, scores: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What the n left positions read from `right`, what the m right ones read from `left`, and the marginals.

        Scores and marginals are ``(..., n, m)``. `lengths` and `mask` are pairs, for left and right. A position's
        weights sum to its chance of being matched, so an unmatched one reads zeros, as does padding.
        """
        left, right, matching = self._prepare(left, right, lengths, mask, scores)
        marginals = matching.solve(tol=self.tol).marginals
        return marginals.to(right.dtype) @ right, marginals.to(left.dtype).mT @ left, marginals.to(left.dtype)

    def factor(
        self, left: Tensor, right: Tensor, lengths: Any = None, *, mask: Any = None, scores: Tensor | None = None
    ) -> Matching:
        """The factor that `forward` solves, with its scores already divided by the temperature."""
        return self._prepare(left, right, lengths, mask, scores)[2]

    def extra_repr(self) -> str:
        return f"temperature={self.temperature}, partial={self.partial}{tol_repr(self.tol)}"

    def _prepare(
        self, left: Tensor, right: Tensor, lengths: Any, mask: Any, scores: Tensor | None
    ) -> tuple[Tensor, Tensor, Matching]:
        lengths, mask = pair(lengths, "lengths"), pair(mask, "mask")
        left, rows = without_padding(left, lengths[0], mask[0])
        right, columns = without_padding(right, lengths[1], mask[1])
        if left.shape[:-2] != right.shape[:-2]:
            raise ValueError(f"the batch axes of left, {tuple(left.shape)}, and right, {tuple(right.shape)}, differ")
        return left, right, Matching(self._scores(left, right, scores), mask=(rows, columns), partial=self.partial)
