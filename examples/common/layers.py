"""Network parts that the examples share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def pad(rows: Sequence[Any], fill: int = 0) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True, padding_value=fill)


class SharedDropout(nn.Dropout1d):
    """Variational dropout on (batch, position, feature): a sequence loses the same features at every position."""

    def forward(self, states: Tensor) -> Tensor:
        return super().forward(states.mT).mT


class BiLSTM(nn.Module):
    """One bidirectional layer that ignores padding. On a CPU this is faster than packing the sequences."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.rightward = nn.LSTM(inputs, outputs // 2, batch_first=True)
        self.leftward = nn.LSTM(inputs, outputs // 2, batch_first=True)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        batch, n, _ = states.shape
        # Reverses each sequence and leaves its padding at the end.
        mirror = torch.arange(batch)[:, None], (lengths[:, None] - 1 - torch.arange(n)) % n
        return torch.cat([self.rightward(states)[0], self.leftward(states[mirror])[0][mirror]], -1)


class ArcScorer(nn.Module):
    """Biaffine scores in DepTree's square layout: [dependent, head], with the root arc on the diagonal."""

    def __init__(self, inputs: int, width: int, dropout: float = 0.0, reach: int = 10) -> None:
        super().__init__()
        self.reach = reach
        self.roles = nn.Sequential(nn.Linear(inputs, 2 * width), nn.LeakyReLU(0.1), SharedDropout(dropout))
        self.bilinear = nn.Linear(width, width)
        self.by_offset = nn.Linear(width, 2 * reach + 1)
        nn.init.zeros_(self.bilinear.weight)

    def forward(self, states: Tensor) -> Tensor:
        batch, n, _ = states.shape
        dependents, heads = self.roles(states).chunk(2, -1)
        offsets = torch.arange(n) - torch.arange(n)[:, None]
        arcs = self.bilinear(dependents) @ heads.mT * (offsets != 0)
        # Each word also scores how far away its head is. Offset 0 is the root arc.
        columns = offsets.clamp(-self.reach, self.reach) + self.reach
        scores: Tensor = arcs + self.by_offset(dependents).gather(-1, columns.expand(batch, n, n))
        return scores


class RelationScorer(nn.Module):
    """Biaffine scores for each label of each arc: [dependent, head, label], with the root arc on the diagonal."""

    def __init__(self, inputs: int, width: int, labels: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.roles = nn.Sequential(nn.Linear(inputs, 2 * width), nn.LeakyReLU(0.1), SharedDropout(dropout))
        self.bilinear = nn.Linear(width, (width + 3) * labels)
        nn.init.zeros_(self.bilinear.weight)

    def forward(self, states: Tensor) -> Tensor:
        batch, n, _ = states.shape
        dependents, heads = self.roles(states).chunk(2, -1)
        # A head is described by its state and by its side: to the left, the root, or to the right.
        sides = (torch.arange(n) - torch.arange(n)[:, None]).sign()
        heads = torch.cat(
            [heads[:, None] * (sides != 0)[..., None], torch.eye(3, dtype=heads.dtype)[sides].expand(batch, n, n, 3)],
            -1,
        )
        scores: Tensor = heads @ self.bilinear(dependents).view(batch, n, heads.shape[-1], -1)
        return scores
