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
    """SparseMAP over labelled segments with learned transitions. It is called as `SequenceTagger` is, batch first.

    Scores are ``(batch, n, widths, num_labels)`` as [first position, width - 1, label]. Gold is ``(batch, n, 2)``, or a
    tuple of two ``(batch, n)``: each position's label, and 1 where a segment starts. `TagScheme` makes it from tags.

    Args:
        num_labels: the number of labels, with the one for words outside every span.
        transitions: learn a score for each two neighbouring labels.
        temperature: higher is denser.
        margin: added, in the loss, to the score of each wrong segment. It is a number, class weights by the gold label,
            or costs as [gold, predicted]. A segment takes the gold label of its first position, and the
            diagonal is for the right label with wrong ends.
        tol: stop a solve at this duality gap. By default it is exact.

    Padding is marked by `lengths`, or by a `mask` that is False there and may have gaps. A width counts only the
    positions that are real, so a segment passes over a gap.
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
        """Minus the loss, which like a CRF's log-likelihood is to be *maximised*."""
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
        """The SparseMAP loss, in float32 or wider. `reduction` is "sum", "mean", "token_mean" or "none".

        Gold holds -100 where a label or a start is unknown. `allowed` is boolean, shaped like the scores, and False for
        the segments that gold cannot have.
        """
        dispatch.check_reduction(reduction, REDUCTIONS)
        segments, order, counts = self._prepare(scores, mask, lengths)
        margin = self.margin
        if gold is not None:
            gold = as_tensor(stacked_pair(gold, "gold labels and starts"), "gold")
            if gold.shape != (*scores.shape[:2], 2):
                raise ValueError(f"gold must have shape {(*scores.shape[:2], 2)}, not {tuple(gold.shape)}")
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
        """Each item's best segments as (start, end, label). They are slices of the item without its padding."""
        segments, _, counts = self._prepare(scores, mask, lengths)
        sizes = [scores.shape[1]] * len(scores) if counts is None else counts.tolist()
        return [_as_slices(item[:size]) for item, size in zip(segments.argmax().tolist(), sizes, strict=True)]

    def marginals(self, scores: Tensor, mask: Any = None, *, lengths: Any = None) -> Tensor:
        """Each segment's probability, shaped like the scores and differentiable. Most are exactly zero."""
        segments, order, _ = self._prepare(scores, mask, lengths)
        marginals = segments.solve(tol=self.tol).marginals
        return _reordered(marginals, None if order is None else order.argsort(-1)).to(scores.dtype)

    def factor(self, scores: Tensor, mask: Any = None, *, lengths: Any = None) -> Segments:
        """The underlying factor, with its scores divided by the temperature and its real positions moved first."""
        return self._prepare(scores, mask, lengths)[0]

    def extra_repr(self) -> str:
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
