"""A semi-Markov layer, which labels whole segments."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparsemap._backends import dispatch
from sparsemap._engine.forms import MISSING, stacked_pair
from sparsemap.factors.segments import Segments
from sparsemap.nn._costs import margin_repr, margins_for, read_margin
from sparsemap.nn._initial import surviving
from sparsemap.nn._inputs import (
    allowed_parts,
    as_tensor,
    check_floating,
    positive,
    real_positions,
    tempered,
    tol_repr,
    tolerance,
)
from sparsemap.nn._tagger import REDUCTIONS, initialise


class SegmentTagger(nn.Module):
    """A layer that cuts a sequence into labelled segments, to use in place of a semi-Markov CRF.

    Your network scores whole segments, such as names, rather than single positions. The layer adds a learned score for
    the labels of each two neighbouring segments, and solves the factor `Segments`. It is called as `SequenceTagger` is,
    but is always batch first. **Calling the layer gives minus the loss.**

    Scores have shape `(batch, n, widths, num_labels)`, and are indexed `[item, first position, width - 1, label]`. So
    `widths` is the length of the longest segment allowed. `TagScheme` turns tags such as BIO into this layer's gold,
    and its segments back into tags.

    A mask may have gaps, such as the later pieces of a word. A width counts only the positions that are not masked, so
    a segment passes over a gap.

    Args:
        num_labels: The number of labels, including the one for words outside every span.
        transitions: Whether to learn a score for each two neighbouring labels. Otherwise the layer has no parameters.
        temperature: A positive number. A higher one mixes more segmentations.
        margin: A cost that the loss adds to the score of each wrong segment. It is a number, a cost `(num_labels,)` for
            errors on each gold label, or costs `(num_labels, num_labels)` indexed `[gold, predicted]`. A segment's gold
            label is that of its first position. The diagonal is the cost of the right label with wrong ends. The margin
            is not in the state dict.
        tol: Lets the solver stop early, as in `Factor.solve`. By default the marginals are exact.

    Attributes:
        transitions: The learned scores, `(num_labels, num_labels)`, indexed `[previous, next]`, or None.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> scheme = nn.TagScheme(["O", "B-PER", "I-PER"])
        >>> tagger = nn.SegmentTagger(len(scheme.labels))
        >>> scores = torch.zeros(1, 3, 2, 2)
        >>> scores[0, 0, 1, 1] = 5.0  # A name of two words, from position 0.
        >>> scores[0, 2, 0, 0] = 5.0  # One other word, at position 2.
        >>> tagger.decode(scores)
        [[(0, 2, 1), (2, 3, 0)]]
        >>> tagger.loss(scores, scheme.to_segments([[1, 2, 0]])).item() < 1e-6
        True
    """

    def __init__(
        self,
        num_labels: int,
        *,
        transitions: bool = True,
        temperature: float = 1.0,
        margin: Any = 0.0,
        tol: float | None = None,
    ) -> None:
        super().__init__()
        positive(num_labels, "num_labels")
        self.num_labels, self.margin, self.tol = num_labels, read_margin(margin, num_labels), tolerance(tol)
        self.temperature = positive(temperature, "temperature")
        self.transitions = (
            surviving(nn.Parameter(torch.empty(num_labels, num_labels)), initialise) if transitions else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the transition scores, if the layer has any, uniformly from -0.1 to 0.1."""
        if self.transitions is not None:
            initialise(self.transitions)

    def forward(
        self,
        scores: Tensor,
        gold: Any = None,
        mask: Any = None,
        reduction: str = "sum",
        *,
        lengths: Any = None,
        allowed: Any = None,
    ) -> Tensor:
        """Compute minus the loss, which like a CRF's log-likelihood is to be maximised.

        Args:
            scores: Each segment's score, `(batch, n, widths, num_labels)`.
            gold: The gold segments, as in `loss`.
            mask: Booleans `(batch, n)` that are False on padding.
            reduction: `"sum"`, `"mean"`, `"token_mean"` or `"none"`, as in `loss`.
            lengths: Each item's length, `(batch,)`.
            allowed: The segments that gold may have, as in `loss`.

        Returns:
            Minus the result of `loss`, which is at most zero.
        """
        return -self.loss(scores, gold, mask, reduction, lengths=lengths, allowed=allowed)

    def loss(
        self,
        scores: Tensor,
        gold: Any = None,
        mask: Any = None,
        reduction: str = "sum",
        *,
        lengths: Any = None,
        allowed: Any = None,
    ) -> Tensor:
        """Compute the SparseMAP loss, which is to be minimised.

        `Factor.loss` has the definition. Give `gold`, `allowed` or both.

        Args:
            scores: Each segment's score, `(batch, n, widths, num_labels)`.
            gold: Integers `(batch, n, 2)`, or a tuple of two `(batch, n)`. The first number of a position is its label.
                The second is 1 if a segment starts there, and otherwise 0. Either is -100 where it is unknown.
            mask: Booleans `(batch, n)` that are False on padding.
            reduction: `"sum"` or `"mean"` over the items, `"token_mean"` or `"none"`. `"token_mean"` divides the sum by
                the number of positions that are not padding, whether their gold is known or not.
            lengths: Each item's length, `(batch,)`.
            allowed: For ambiguous gold. Booleans that broadcast to the scores, and are False for the segments that gold
                cannot have.

        Returns:
            A scalar, or with `reduction="none"` a tensor `(batch,)`. It is float32 or wider.

        Raises:
            ValueError: If a gold segment is wider than the scores allow. `Segments.nearest` cuts such a segment into
                pieces.
        """
        dispatch.check_reduction(reduction, REDUCTIONS)
        segments, order, counts = self._prepare(scores, mask, lengths)
        margin = self.margin
        if gold is not None:
            gold = as_tensor(stacked_pair(gold, "gold labels and starts"), "gold")
            if gold.shape != (*scores.shape[:2], 2):
                raise ValueError(
                    f"gold must have shape {(*scores.shape[:2], 2)}, not {tuple(gold.shape)}; "
                    "TagScheme.to_segments makes it from tags"
                )
            gold = _reordered(gold, order)
        if allowed is not None:
            allowed = _reordered(allowed_parts(allowed, scores), order)
        if np.ndim(margin):
            labels = torch.full(scores.shape[:2], MISSING, device="cpu") if gold is None else gold[..., 0]
            possible = torch.ones(1, self.num_labels, device="cpu") if allowed is None else allowed.any(-2)
            margin = margins_for(margin, self.num_labels, labels, possible).unsqueeze(-2)
        loss: Tensor = self.temperature * segments.loss(
            gold,
            allowed=allowed,
            margin=margin / self.temperature,
            reduction="sum" if reduction == "token_mean" else reduction,
            tol=self.tol,
        )
        if reduction == "token_mean":
            return loss / (max(scores.shape[0] * scores.shape[1], 1) if counts is None else counts.sum().clamp(min=1))
        return loss

    def decode(self, scores: Tensor, mask: Any = None, *, lengths: Any = None) -> list[list[tuple[int, int, int]]]:
        """Find each item's best segments.

        Args:
            scores: Each segment's score, `(batch, n, widths, num_labels)`.
            mask: Booleans `(batch, n)` that are False on padding.
            lengths: Each item's length, `(batch,)`.

        Returns:
            For each item, a list of `(start, end, label)`, in which `end` is one past the segment's last position.
            Positions are counted without the masked ones.
        """
        segments, _, counts = self._prepare(scores, mask, lengths)
        sizes = [scores.shape[1]] * len(scores) if counts is None else counts.tolist()
        return [_as_slices(item[:size]) for item, size in zip(segments.argmax().tolist(), sizes, strict=True)]

    def marginals(self, scores: Tensor, mask: Any = None, *, lengths: Any = None) -> Tensor:
        """Compute each segment's probability, which is its total weight in the mixture of segmentations.

        Args:
            scores: Each segment's score, `(batch, n, widths, num_labels)`.
            mask: Booleans `(batch, n)` that are False on padding.
            lengths: Each item's length, `(batch,)`.

        Returns:
            A differentiable tensor with the shape and dtype of the scores. Unlikely segments and padding get exactly
            zero.
        """
        segments, order, _ = self._prepare(scores, mask, lengths)
        marginals = segments.solve(tol=self.tol).marginals
        return _reordered(marginals, None if order is None else order.argsort(-1)).to(scores.dtype)

    def factor(self, scores: Tensor, mask: Any = None, *, lengths: Any = None) -> Segments:
        """Build the factor behind the layer, for example to get its mixture of segmentations.

        Args:
            scores: Each segment's score, `(batch, n, widths, num_labels)`.
            mask: Booleans `(batch, n)` that are False on padding.
            lengths: Each item's length, `(batch,)`.

        Returns:
            A `Segments` whose scores are already divided by the temperature. Masked positions are moved to the end of
            each item, so a mask with gaps changes the numbering.
        """
        return self._prepare(scores, mask, lengths)[0]

    def extra_repr(self) -> str:
        """Internal: the settings that torch prints."""
        learned = self.transitions is not None
        margin = margin_repr(self.margin) + tol_repr(self.tol)
        return f"{self.num_labels}, transitions={learned}, temperature={self.temperature}, {margin}"

    def _prepare(self, scores: Tensor, mask: Any, lengths: Any) -> tuple[Segments, Tensor | None, Tensor | None]:
        """The factor, the order of positions that closes the gaps of a mask, and the number of real positions."""
        check_floating(scores, "scores")
        if scores.ndim != 4 or scores.shape[3] != self.num_labels:
            shape = f"(batch, positions, widths, {self.num_labels})"
            raise ValueError(f"scores must have shape {shape}, not {tuple(scores.shape)}")
        real = real_positions(tuple(scores.shape[:2]), scores.device, lengths, mask)
        order = None if mask is None or real is None else (~real).byte().argsort(dim=-1, stable=True)
        counts = None if real is None else real.sum(-1)
        transitions = None if self.transitions is None else tempered(self.transitions, self.temperature)
        segments = Segments(tempered(_reordered(scores, order), self.temperature), transitions, lengths=counts)
        return segments, order, counts


def _reordered(values: Tensor, order: Tensor | None) -> Tensor:
    if order is None:
        return values
    return values.gather(1, order.to(values.device)[(..., *[None] * (values.ndim - 2))].expand(values.shape))


def _as_slices(compact: list[list[int]]) -> list[tuple[int, int, int]]:
    starts = [position for position, (_, start) in enumerate(compact) if start]
    return [(start, end, compact[start][0]) for start, end in zip(starts, [*starts[1:], len(compact)], strict=False)]
