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
    """A sequence tagging layer with learned transitions, to use in place of a conditional random field (CRF).

    A tag sequence's score is the sum of its *emissions*, which your network gives for each position and tag, and of the
    layer's scores for its transitions, its first tag and its last tag. A CRF gives every sequence some probability.
    This layer finds a sparse mixture of sequences, so unlikely tags get exactly zero.

    It has the calls, defaults and parameter names of pytorch-crf's `CRF`, and loads that class's state dict. **Calling
    the layer gives minus the loss**, where a CRF gives the log-likelihood. That number is to be maximised, but it is
    not a log-probability.

    Padding and unknown tags are different things. A masked position is removed from the sequence, so the positions on
    either side of it become neighbours. A mask may have gaps, such as the later pieces of a word, and may be False at
    the first position. A position whose gold tag is -100 stays in the sequence, and may take any tag.

    The loss takes longer the more sequences it mixes, so it is slowest on the flat scores at the start of training.

    Args:
        num_tags: The number of tags.
        batch_first: Whether emissions are `(batch, n, num_tags)` rather than `(n, batch, num_tags)`. Tags, masks and
            marginals follow the same order.
        temperature: A positive number. A higher one mixes more sequences.
        margin: A cost that the loss adds to the score of each wrong tag, so that gold must win by more. It is a number,
            a cost `(num_tags,)` for errors on each gold tag, or costs `(num_tags, num_tags)` indexed
            `[gold, predicted]`. Where `allowed` leaves several gold tags, the least of their costs counts. It is not in
            the state dict.
        rules: The allowed transitions, first tags and last tags, from `span_rules` or as `TagRules`. The loss, the
            marginals and decoding all obey them. They are not in the state dict.
        tol: Lets the solver stop early, as in `Factor.solve`. By default the loss and the marginals are exact. With
            0.01, no entry of the emissions' gradient moves by much more than that, but it saves little time in this
            layer.

    Attributes:
        transitions: The learned score of each transition, `(num_tags, num_tags)`, indexed `[previous, next]`.
        start_transitions: The learned score of each tag as the first, `(num_tags,)`.
        end_transitions: The learned score of each tag as the last, `(num_tags,)`.

    Examples:
        The first word's best emission is I-PER, but the rules let no name start with it.

        >>> import torch
        >>> from sparsemap import nn
        >>> tagger = nn.SequenceTagger(3, batch_first=True, rules=nn.span_rules(["O", "B-PER", "I-PER"]))
        >>> emissions = torch.tensor([[[0.0, 4.0, 5.0], [0.0, 0.0, 4.0], [4.0, 0.0, 0.0]]])
        >>> tagger.decode(emissions)
        [[1, 2, 0]]
        >>> tagger.marginals(emissions)[0].tolist()
        [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
        >>> tagger.loss(emissions, torch.tensor([[1, 2, 0]])).item() < 1e-6
        True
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
        """Draw all learned scores uniformly from -0.1 to 0.1."""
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
        """Compute minus the loss, so that `-layer(emissions, tags)` trains this layer as it would train a CRF.

        Args:
            emissions: Each tag's score at each position, `(n, batch, num_tags)`, or `(batch, n, num_tags)` with
                `batch_first`.
            tags: The gold tags, as in `loss`.
            mask: Booleans that are False on padding, shaped like the emissions without their last axis.
            reduction: `"sum"`, `"mean"`, `"token_mean"` or `"none"`, as in `loss`.
            lengths: Each item's length, `(batch,)`.
            allowed: The tags that gold may have, as in `loss`.

        Returns:
            Minus the result of `loss`, which is at most zero.
        """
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
        """Compute the SparseMAP loss, which is to be minimised.

        It is never negative. With full gold and no margin, its gradient in the emissions is the marginals minus the
        one-hot gold tags, and it is zero when those are equal. `Factor.loss` has the definition. Give `tags`, `allowed`
        or both.

        Args:
            emissions: Each tag's score at each position, `(n, batch, num_tags)`, or `(batch, n, num_tags)` with
                `batch_first`.
            tags: The gold tags, shaped like the emissions without their last axis. -100 marks an unknown tag.
            mask: Booleans that are False on padding, shaped like the emissions without their last axis.
            reduction: `"sum"` or `"mean"` over the items, `"token_mean"` or `"none"`. `"token_mean"` divides the sum by
                the number of positions that are not padding, whether their gold is known or not.
            lengths: Each item's length, `(batch,)`.
            allowed: For ambiguous gold. Booleans that broadcast to the emissions, and are False for the tags that gold
                cannot have at a position.

        Returns:
            A scalar, or with `reduction="none"` a tensor `(batch,)`. It is float32 or wider.

        Raises:
            ValueError: If the gold tags break the layer's rules. The message names the item, the positions and the
                tags.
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
        """Find each item's best tag sequence.

        Args:
            emissions: Each tag's score at each position, `(n, batch, num_tags)`, or `(batch, n, num_tags)` with
                `batch_first`.
            mask: Booleans that are False on padding, shaped like the emissions without their last axis.
            lengths: Each item's length, `(batch,)`.

        Returns:
            For each item, a list with one tag for each position that is not padding.
        """
        best: list[list[int]] = self.factor(emissions, mask, lengths=lengths).argmax().tolist()
        real = self._real(emissions, mask, lengths)
        return best if real is None else [list(compress(*item)) for item in zip(best, real.tolist(), strict=True)]

    def marginals(self, emissions: Tensor, mask: Any = None, *, lengths: Any = None) -> Tensor:
        """Compute each tag's probability at each position, which is its total weight in the mixture of sequences.

        Args:
            emissions: Each tag's score at each position, `(n, batch, num_tags)`, or `(batch, n, num_tags)` with
                `batch_first`.
            mask: Booleans that are False on padding, shaped like the emissions without their last axis.
            lengths: Each item's length, `(batch,)`.

        Returns:
            A differentiable tensor with the shape and dtype of the emissions. Unlikely tags and padding get exactly
            zero.
        """
        marginals = self.factor(emissions, mask, lengths=lengths).solve(tol=self.tol).marginals
        return self._swap_if_time_first(marginals).to(emissions.dtype)

    def factor(self, emissions: Tensor, mask: Any = None, *, lengths: Any = None) -> Sequence:
        """Build the factor behind the layer, for example to list the best sequences with `topk`.

        Args:
            emissions: Each tag's score at each position, `(n, batch, num_tags)`, or `(batch, n, num_tags)` with
                `batch_first`.
            mask: Booleans that are False on padding, shaped like the emissions without their last axis.
            lengths: Each item's length, `(batch,)`.

        Returns:
            A `Sequence`, which is always batch first. Its scores are already divided by the temperature, and are `-inf`
            where the rules forbid.
        """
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
        """Internal: the settings that torch prints."""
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
