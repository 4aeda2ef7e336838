"""Which tag sequences a tagger allows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Numbers, as_setting, item_name
from sparsemap._engine.forms import MISSING

# Each scheme's letters, as those of BIOES.
ROLES = {"B": "B", "I": "I", "M": "I", "O": "O", "E": "E", "L": "E", "S": "S", "U": "S"}


class TagRules(NamedTuple):
    """The tag sequences that a `SequenceTagger` allows, as tables of booleans that are True where allowed.

    Each table is a list, a NumPy array or a tensor. None, the default, allows everything. For labels such as BIO,
    `span_rules` builds the tables.

    Attributes:
        transitions: Which tag may follow which, `(num_tags, num_tags)`, indexed `[previous, next]`.
        start: Which tags may come first, `(num_tags,)`.
        end: Which tags may come last, `(num_tags,)`.

    Examples:
        Two tags must alternate, starting from tag 1.

        >>> import torch
        >>> from sparsemap import nn
        >>> rules = nn.TagRules(transitions=[[False, True], [True, False]], start=[False, True])
        >>> nn.SequenceTagger(2, batch_first=True, rules=rules).decode(torch.zeros(1, 4, 2))
        [[1, 0, 1, 0]]
    """

    transitions: Any = None
    start: Any = None
    end: Any = None


class _LabelledRules(TagRules):
    """It also carries the labels, for messages."""

    labels: tuple[str, ...] | None = None


def span_rules(labels: Iterable[str] | Mapping[Any, str]) -> TagRules:
    """Build the rules that keep tags such as `"B-PER"` and `"I-PER"` well formed.

    It reads the schemes IO, BIO, IOE, BIOES, BILOU and BMES. A label is `"O"`, for a word outside every span, or one of
    these letters with an optional type after a hyphen:

    - B is the first word of a span.
    - I or M is a word inside a span.
    - E or L is the last word of a span.
    - S or U is a span of one word.

    I and E may only follow a B or an I of the same type. But if a type has no B label, they may also start a span. If
    any label is an E, then every span that B or I has opened must be closed by an E.

    Args:
        labels: The tags' names, as a list in tag order, or as a dict such as the `id2label` or `label2id` of a
            transformers config.

    Returns:
        The rules, to pass to `SequenceTagger`.

    Examples:
        >>> from sparsemap import nn
        >>> rules = nn.span_rules(["O", "B-PER", "I-PER"])
        >>> rules.start.tolist()  # I-PER cannot come first.
        [True, True, False]
        >>> rules.transitions[0].tolist()  # Nor can it follow O.
        [True, True, False]
    """
    labels = tuple(in_tag_order(labels) if isinstance(labels, Mapping) else labels)
    tags = list(map(role_and_kind, labels))
    must_close = any(role == "E" for role, _ in tags)
    start = [role not in "IE" or ("B", kind) not in tags for role, kind in tags]
    end = [not (must_close and role in "BI") for role, _ in tags]
    transitions = [
        [
            (may_end and opens) or (role in "BI" and next_role in "IE" and kind == next_kind)
            for (next_role, next_kind), opens in zip(tags, start, strict=True)
        ]
        for (role, kind), may_end in zip(tags, end, strict=True)
    ]
    # The default device may be "meta", which holds no values.
    rules = _LabelledRules(*(torch.tensor(table, device="cpu") for table in (transitions, start, end)))
    rules.labels = labels
    return rules


def in_tag_order(labels: Mapping[Any, Any]) -> list[str]:
    """JSON turns the keys of `id2label` into strings. `label2id` is read too."""
    pairs = [(tag, label) if isinstance(label, str) else (label, tag) for tag, label in labels.items()]
    by_tag = {str(tag): label for tag, label in pairs}
    if by_tag.keys() != set(map(str, range(len(labels)))):
        raise ValueError(f"a dict of labels must have each tag from 0 to {len(labels) - 1} once, not {list(by_tag)}")
    return [by_tag[str(tag)] for tag in range(len(labels))]


def role_and_kind(label: str) -> tuple[str, str]:
    role, _, kind = str(label).partition("-")
    if role not in ROLES or (role == "O" and kind):
        raise ValueError(f"a label must be O, or one of B, I, M, E, S, L and U with an optional -TYPE, not {label!r}")
    return ROLES[role], kind


def read_rules(rules: TagRules, num_tags: int) -> TagRules:
    """A checked copy, as NumPy arrays."""
    if not isinstance(rules, TagRules):
        raise TypeError(f"rules must be TagRules, not {type(rules).__name__}; span_rules(labels) makes them from names")
    tables = []
    for name, allowed in rules._asdict().items():
        if getattr(allowed, "is_meta", False):
            raise ValueError(
                f"rules.{name} is on the meta device, which holds no values, and no checkpoint has them: "
                "make it with device='cpu', or as a list or a NumPy array"
            )
        table = None if allowed is None else to_numpy(as_setting(allowed, f"rules.{name}")).copy()
        shape = (num_tags,) * (2 if name == "transitions" else 1)
        if table is not None and (table.dtype != bool or table.shape != shape):
            raise ValueError(f"rules.{name} must be booleans of shape {shape}, True where allowed")
        tables.append(table)
    return TagRules(*tables)


def check_tags(rules: TagRules, labels: Sequence[str] | None, num_tags: int, marked: Numbers) -> Numbers:
    """Raises for the first rule that is broken. `marked` is ``(..., n, 2)``: each tag, and whether it is real."""
    batch = marked.shape[:-2]
    for number, item in enumerate(np.ndindex(batch)):
        positions = np.flatnonzero(marked[item][:, 1])
        tags = marked[item][positions, 0]
        if len(tags) and np.isin(tags, [MISSING, *range(num_tags)]).all():
            names = [f"tag {tag:.0f}{f' ({labels[int(tag)]})' if labels and tag >= 0 else ''}" for tag in tags]
            places = [f"{name} at position {position}" for name, position in zip(names, positions, strict=True)]
            if fault := _fault(rules, tags.astype(int), places):
                raise ValueError(f"{item_name(number, batch)}the rules forbid the gold tags: {fault}") from None
    return marked


def _fault(rules: TagRules, tags: Numbers, places: Sequence[str]) -> str | None:
    known = tags != MISSING
    if rules.start is not None and known[0] and not rules.start[tags[0]]:
        return f"{places[0]} may not come first"
    for i in range(1, len(tags)):
        if rules.transitions is not None and known[i - 1] and known[i] and not rules.transitions[tags[i - 1], tags[i]]:
            return f"{places[i]} may not follow {places[i - 1]}"
    if rules.end is not None and known[-1] and not rules.end[tags[-1]]:
        return f"{places[-1]} may not come last"
    return None
