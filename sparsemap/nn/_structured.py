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
        """Draw new weights for the learned projections, if the layer has any."""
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
    """Self-attention in which each word reads its head in a dependency tree that the layer infers.

    The layer scores every arc, and finds a sparse mixture of trees with `DepTree`. The attention weights are the
    marginals: each arc's total weight in that mixture. They are differentiable, so the layer can be trained without any
    gold trees.

    An arc's score is a scaled dot product of two learned projections, one of the dependent and one of the head. A third
    projection scores each word as the root. To use your own scores instead, pass `scores` in the call.

    Args:
        embed_dim: The number of features of the states. Without it the layer has no parameters, and each call must pass
            `scores`.
        score_dim: The number of features of the two projections, by default `embed_dim`.
        temperature: A positive number that divides the scores. A higher one mixes more trees.
        projective: Whether to allow only trees whose arcs do not cross.
        single_root: Whether exactly one word hangs from the root. Otherwise several may.
        tol: Lets the solver stop early, as in `Factor.solve`. By default the marginals are exact.

    Examples:
        Two words have two trees. The one with word 0 as its root scores 1 more, and gets a weight of 0.75.

        >>> import torch
        >>> from sparsemap import nn
        >>> states = torch.tensor([[4.0], [8.0]])
        >>> heads, marginals = nn.TreeAttention()(states, scores=torch.tensor([[1.0, 0.0], [0.0, 0.0]]))
        >>> marginals
        tensor([[0.7500, 0.2500],
                [0.7500, 0.2500]])
        >>> heads.round().tolist()  # 0.75 * 4 + 0.25 * 8
        [[5.0], [5.0]]

        With `embed_dim`, the layer learns the scores.

        >>> heads, marginals = nn.TreeAttention(16)(torch.randn(2, 6, 16), lengths=[6, 4])
        >>> heads.shape, marginals.shape
        (torch.Size([2, 6, 16]), torch.Size([2, 6, 6]))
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
        """Give each word the weighted average of its possible heads' states.

        Scores and marginals are indexed `[dependent, head]`. The diagonal holds the arcs from the root, so the root
        word reads its own state. Padding gets zeros.

        Args:
            states: The words' vectors, `(..., n, features)`.
            lengths: Each item's number of words, `(...)`.
            mask: Booleans `(..., n)` that are False on padding.
            scores: Arc scores `(..., n, n)` to use in place of the learned ones.

        Returns:
            A tuple `(heads, marginals)`.

            - `heads`: What each word reads, `(..., n, features)`. It is `marginals @ states`.
            - `marginals`: The attention weights, `(..., n, n)`. Each word's row sums to 1.
        """
        states, tree = self._prepare(states, lengths, mask, scores)
        marginals = tree.solve(tol=self.tol).marginals.to(states.dtype)
        return marginals @ states, marginals

    def factor(self, states: Tensor, lengths: Any = None, *, mask: Any = None, scores: Tensor | None = None) -> DepTree:
        """Build the factor that `forward` solves, to get its best tree, its mixture of trees or a loss.

        Args:
            states: The words' vectors, `(..., n, features)`.
            lengths: Each item's number of words, `(...)`.
            mask: Booleans `(..., n)` that are False on padding.
            scores: Arc scores `(..., n, n)` to use in place of the learned ones.

        Returns:
            A `DepTree` whose scores are already divided by the temperature.
        """
        return self._prepare(states, lengths, mask, scores)[1]

    def extra_repr(self) -> str:
        """Internal: the settings that torch prints."""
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
    """Attention between two sequences, in which each position reads its partner in a one-to-one matching.

    The layer scores every pair of a left and a right position, and finds a sparse mixture of matchings with `Matching`.
    The attention weights are the marginals: each pair's total weight in that mixture. So no position gives or gets a
    total weight above 1.

    A pair's score is a scaled dot product of two learned projections. To use your own scores instead, pass `scores` in
    the call.

    Args:
        embed_dim: The number of features of both sequences. Without it the layer has no parameters, and each call must
            pass `scores`.
        score_dim: The number of features of the two projections, by default `embed_dim`.
        temperature: A positive number that divides the scores. A higher one mixes more matchings.
        partial: Whether any position may stay unmatched. Otherwise each item's shorter sequence is fully matched.
        tol: Lets the solver stop early, as in `Factor.solve`. By default the marginals are exact.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> left, right = torch.tensor([[1.0], [2.0]]), torch.tensor([[4.0], [8.0]])
        >>> scores = torch.tensor([[1.0, 0.0], [0.0, 0.0]])
        >>> from_right, from_left, marginals = nn.MatchingAttention()(left, right, scores=scores)
        >>> marginals
        tensor([[0.7500, 0.2500],
                [0.2500, 0.7500]])
        >>> from_right.round().tolist()
        [[5.0], [7.0]]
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
        """Let each sequence read from the other.

        A position's weights sum to its probability of being matched. So a position that is never matched reads zeros,
        as does padding.

        Args:
            left: The first sequence's vectors, `(..., n, features)`.
            right: The second sequence's vectors, `(..., m, features)`.
            lengths: A pair, for left and right. Each holds the items' lengths, `(...)`, or is None.
            mask: A pair of booleans, `(..., n)` and `(..., m)`, that are False on padding. Either may be None.
            scores: Scores `(..., n, m)` to use in place of the learned ones.

        Returns:
            A tuple `(from_right, from_left, marginals)`.

            - `from_right`: What the left positions read, `(..., n, features)`. It is `marginals @ right`.
            - `from_left`: What the right positions read, `(..., m, features)`. It is `marginals.mT @ left`.
            - `marginals`: The attention weights, `(..., n, m)`.
        """
        left, right, matching = self._prepare(left, right, lengths, mask, scores)
        marginals = matching.solve(tol=self.tol).marginals
        return marginals.to(right.dtype) @ right, marginals.to(left.dtype).mT @ left, marginals.to(left.dtype)

    def factor(
        self, left: Tensor, right: Tensor, lengths: Any = None, *, mask: Any = None, scores: Tensor | None = None
    ) -> Matching:
        """Build the factor that `forward` solves, to get its best matching, its mixture of matchings or a loss.

        Args:
            left: The first sequence's vectors, `(..., n, features)`.
            right: The second sequence's vectors, `(..., m, features)`.
            lengths: A pair, for left and right. Each holds the items' lengths, `(...)`, or is None.
            mask: A pair of booleans, `(..., n)` and `(..., m)`, that are False on padding. Either may be None.
            scores: Scores `(..., n, m)` to use in place of the learned ones.

        Returns:
            A `Matching` whose scores are already divided by the temperature.
        """
        return self._prepare(left, right, lengths, mask, scores)[2]

    def extra_repr(self) -> str:
        """Internal: the settings that torch prints."""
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
