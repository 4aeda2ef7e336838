"""A sequence tagging layer that is called like a CRF layer."""

from __future__ import annotations

import math
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from sparsemap._backends import dispatch
from sparsemap._backends.torch_values import through_numpy
from sparsemap._base.arrays import Numbers
from sparsemap.factors.sequence import Sequence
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
from sparsemap.nn._tag_rules import TagRules, check_tags, read_rules

REDUCTIONS = (*dispatch.REDUCTIONS, "token_mean")


def initialise(scores: Tensor) -> None:
    nn.init.uniform_(scores, -0.1, 0.1)


class SequenceTagger(nn.Module):
    """SparseMAP over tag sequences with learned transitions, with the calls and parameter names of pytorch-crf.

    Like a CRF's log-likelihood, `forward` is at most zero and is to be *maximised*: it is minus `loss`.

    Args:
        num_tags: the number of tags, k.
        batch_first: emissions are ``(batch, n, k)`` rather than ``(n, batch, k)``; likewise tags, masks and marginals.
        temperature: higher is denser.
        margin: added, in the loss, to the score of each wrong tag. It is a number, class weights ``(k,)`` by the gold
            tag, or costs ``(k, k)`` as [gold, predicted]. It is not in the state dict.
        rules: the allowed transitions, first tags and last tags; see `span_rules`. They are not in the state dict.
        tol: as in `Factor.solve`. By default the loss and the marginals are exact.

    Padding is marked by `lengths`, or by a `mask` that is False there and may have gaps. A masked position leaves the
    chain, while one whose tag is -100 stays in it, with its tag unknown.
    """

    tol: float | None = None  # Pickles of format 1 have none.

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        temperature: float = 1.0,
        margin: Any = 0.0,
        rules: TagRules | None = None,
        tol: float | None = None,
    ) -> None:
        super().__init__()
        positive(num_tags, "num_tags")
        self.num_tags, self.batch_first = num_tags, batch_first
        self.temperature, self.tol = positive(temperature, "temperature"), tolerance(tol)
        self.margin = read_margin(margin, num_tags)
        self.start_transitions = surviving(nn.Parameter(torch.empty(num_tags)), initialise)
        self.end_transitions = surviving(nn.Parameter(torch.empty(num_tags)), initialise)
        self.transitions = surviving(nn.Parameter(torch.empty(num_tags, num_tags)), initialise)
        # Not buffers, since loaders leave those that are not in the state dict as uninitialised memory.
        self.allowed_transitions, self.allowed_start, self.allowed_end = read_rules(rules or TagRules(), num_tags)
        self._tag_names: tuple[str, ...] | None = getattr(rules, "labels", None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for scores in (self.start_transitions, self.end_transitions, self.transitions):
            initialise(scores)

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor | None = None,
        mask: Any = None,
        reduction: str = "sum",
        *,
        lengths: Any = None,
        allowed: Any = None,
    ) -> Tensor:
        """Minus the loss, so that ``-layer(emissions, tags)`` trains this layer as it trained a CRF."""
        return -self.loss(emissions, tags, mask, reduction, lengths=lengths, allowed=allowed)

    def loss(
        self,
        emissions: Tensor,
        tags: Tensor | None = None,
        mask: Any = None,
        reduction: str = "sum",
        *,
        lengths: Any = None,
        allowed: Any = None,
    ) -> Tensor:
        """The SparseMAP loss, in float32 or wider. `reduction` is "sum", "mean", "token_mean" or "none".

        `allowed` is boolean, shaped like the emissions, and False for the tags that a position cannot have.
        """
        dispatch.check_reduction(reduction, REDUCTIONS)
        sequence = self.factor(emissions, mask, lengths=lengths)
        gold = None if tags is None else self._per_position(tags, emissions, "tags")
        if allowed is not None:
            allowed = self._swap_if_time_first(allowed_parts(allowed, emissions))
        margin = margins_for(self.margin, self.num_tags, gold, allowed) / self.temperature
        over_items = "sum" if reduction == "token_mean" else reduction
        try:
            loss: Tensor = sequence.loss(gold, allowed=allowed, margin=margin, reduction=over_items, tol=self.tol)
        except ValueError:
            if gold is not None:
                self._name_broken_rule(gold, self._real(emissions, mask, lengths))
            raise
        if self.temperature != 1:
            loss = self.temperature * loss
        if reduction == "token_mean":
            real = self._real(emissions, mask, lengths)
            return loss / (max(math.prod(emissions.shape[:2]), 1) if real is None else real.sum().clamp(min=1))
        return loss

    def decode(self, emissions: Tensor, mask: Any = None, *, lengths: Any = None) -> list[list[int]]:
        """Each item's best tags, without the padding."""
        best: list[list[int]] = self.factor(emissions, mask, lengths=lengths).argmax().tolist()
        real = self._real(emissions, mask, lengths)
        return best if real is None else [list(compress(*item)) for item in zip(best, real.tolist(), strict=True)]

    def marginals(self, emissions: Tensor, mask: Any = None, *, lengths: Any = None) -> Tensor:
        """Each tag's probability, shaped like the emissions and differentiable. Most are exactly zero."""
        marginals = self.factor(emissions, mask, lengths=lengths).solve(tol=self.tol).marginals
        return self._swap_if_time_first(marginals).to(emissions.dtype)

    def factor(self, emissions: Tensor, mask: Any = None, *, lengths: Any = None) -> Sequence:
        """The underlying factor, always batch first, with its scores already divided by the temperature."""
        check_floating(emissions, "emissions")
        if emissions.ndim != 3 or emissions.shape[2] != self.num_tags:
            axes = "batch, positions" if self.batch_first else "positions, batch"
            raise ValueError(f"emissions must have shape ({axes}, {self.num_tags}), not {tuple(emissions.shape)}")
        return Sequence(
            tempered(self._swap_if_time_first(emissions), self.temperature),
            self._under_rule(self.transitions, self.allowed_transitions),
            start=self._under_rule(self.start_transitions, self.allowed_start),
            end=self._under_rule(self.end_transitions, self.allowed_end),
            lengths=lengths,
            mask=None if mask is None else self._per_position(mask, emissions, "mask"),
        )

    def extra_repr(self) -> str:
        margin = margin_repr(self.margin) + tol_repr(self.tol)
        return f"{self.num_tags}, batch_first={self.batch_first}, temperature={self.temperature}, {margin}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_tag_names": None, **state})  # type: ignore[no-untyped-call]
        for name, allowed in list(self.named_buffers(recurse=False)):
            if name.startswith("allowed_"):  # Pickles of format 1 hold the rules as buffers.
                delattr(self, name)
                setattr(self, name, allowed.numpy(force=True))

    def _name_broken_rule(self, gold: Tensor, real: Tensor | None) -> None:
        """The factor sees only a score of -inf."""
        rules = TagRules(self.allowed_transitions, self.allowed_start, self.allowed_end)
        real = torch.ones_like(gold, dtype=torch.bool) if real is None else real.to(gold.device)
        through_numpy(partial(check_tags, rules, self._tag_names, self.num_tags), torch.stack([gold, real], -1))

    def _real(self, emissions: Tensor, mask: Any, lengths: Any) -> Tensor | None:
        """The positions that are not padding, batch first."""
        mask = None if mask is None else self._per_position(mask, emissions, "mask")
        return real_positions(tuple(self._swap_if_time_first(emissions).shape[:2]), emissions.device, lengths, mask)

    def _under_rule(self, scores: Tensor, allowed: Numbers | None) -> Tensor:
        scores = tempered(scores, self.temperature)
        if allowed is None or allowed.all():
            return scores
        return torch.where(as_tensor(allowed, "rules").to(scores.device), scores, -math.inf)

    def _per_position(self, values: Any, emissions: Tensor, name: str) -> Tensor:
        values = as_tensor(values, name)
        if values.shape != emissions.shape[:2]:
            raise ValueError(f"{name} must have shape {tuple(emissions.shape[:2])}, not {tuple(values.shape)}")
        return self._swap_if_time_first(values)

    def _swap_if_time_first(self, tensor: Tensor) -> Tensor:
        return tensor if self.batch_first else tensor.transpose(0, 1)
