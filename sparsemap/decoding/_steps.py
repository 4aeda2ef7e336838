"""The model as the decoders see it: a function from prefixes and a state to the next token's probabilities."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from sparsemap._base.arrays import Numbers

Step = Callable[[Tensor, Any], tuple[Tensor, Any]]


class Prefixes:
    """The unfinished sequences, one to a row, with the model's state for each."""

    def __init__(self, step: Step, start: Any, state: Any, end: int, max_length: int) -> None:
        start = torch.as_tensor(start)
        if start.ndim not in (1, 2) or (start.is_floating_point() and start.numel()):
            raise ValueError("start must hold integer tokens, of shape (batch,) or (batch, prompt length)")
        if max_length < 1:
            raise ValueError(f"max_length must be at least 1, not {max_length}")
        self.step, self.state, self.end = step, state, end
        self.tokens = (start[:, None] if start.ndim == 1 else start).long()
        self.prompt_length = self.tokens.shape[1]

    def __len__(self) -> int:
        return len(self.tokens)

    def next_probabilities(self) -> Tensor:
        probabilities, self.state = self.step(self.tokens, self.state)
        if probabilities.ndim != 2 or len(probabilities) != len(self):
            raise ValueError(f"step must give probabilities of shape ({len(self)}, tokens), not {probabilities.shape}")
        if not 0 <= self.end < probabilities.shape[1]:
            raise ValueError(f"end must be a token from 0 to {probabilities.shape[1] - 1}, not {self.end}")
        return probabilities

    def generated(self, rows: Numbers) -> list[list[int]]:
        tokens: list[list[int]] = self.tokens.numpy(force=True)[rows, self.prompt_length :].tolist()
        return tokens

    def extend(self, rows: Numbers, tokens: Numbers) -> None:
        """Keep these rows, perhaps several times, each with one more token."""
        kept, self.state = self._select((self.tokens, self.state), torch.from_numpy(rows))
        self.tokens = torch.cat([kept, torch.as_tensor(tokens[:, None], device=kept.device)], 1)

    def _select(self, state: Any, rows: Tensor) -> Any:
        if state is None or isinstance(state, int | float | str):
            return state
        if isinstance(state, Tensor):
            if state.shape[:1] != (len(self),):
                raise ValueError(f"each tensor in the state needs {len(self)} rows, but one is {tuple(state.shape)}")
            return state.index_select(0, rows.to(state.device))
        if isinstance(state, Mapping):
            return {key: self._select(part, rows) for key, part in state.items()}
        if isinstance(state, tuple | list):
            return getattr(state, "_make", type(state))([self._select(part, rows) for part in state])
        raise TypeError(f"the state must be tensors, in tuples, lists or dicts, not {type(state).__name__}")
