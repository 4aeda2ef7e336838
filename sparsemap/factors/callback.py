"""Calls a user's MAP function, and checks what it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.base.tolerances import LARGEST_VERTEX


class Callback:
    """The function of a `CallbackOracle`."""

    def __init__(self, oracle: Callable[..., Any], extra_shape: Shape | None) -> None:
        self._oracle, self._extra_shape = oracle, extra_shape

    def __call__(self, score_bytes: bytearray, extra_bytes: bytearray, shape: Shape) -> Numbers | None:
        scores = np.frombuffer(score_bytes + extra_bytes)
        size = len(score_bytes) // scores.itemsize
        if scores.min() > -np.inf:
            return self._ask(scores, size, shape)
        # A finite penalty spares the oracle -inf times zero. It rises for vertices whose entries differ in size.
        forbidden = scores == -np.inf
        penalty: float = 4 * len(scores) * (np.max(np.abs(scores), where=~forbidden, initial=0) or 1)
        for _ in range(4):
            vertex = self._ask(np.where(forbidden, -penalty, scores), size, shape)
            if (vertex[forbidden] < 0).any():
                raise ValueError(
                    "a part that is scored -inf, masked or 0 in partial gold is negative in a structure, "
                    "which therefore scores +inf"
                )
            if not vertex[forbidden].any():
                return vertex
            penalty *= 1e4
        return None

    def _ask(self, scores: Numbers, size: int, shape: Shape) -> Numbers:
        if self._extra_shape is None:
            return _checked(self._oracle(scores.reshape(shape)), shape, "structure")
        answer = self._oracle(scores[:size].reshape(shape), scores[size:].reshape(self._extra_shape))
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise ValueError("with extra scores, the oracle must return a pair: the structure and its extra parts")
        parts = _checked(answer[0], shape, "structure")
        return np.append(parts, _checked(answer[1], self._extra_shape, "array of extra parts"))


def _checked(answer: Any, shape: Shape, name: str) -> Numbers:
    try:
        vertex = to_numpy(answer)
    except ValueError as error:
        raise ValueError(f"the oracle's {name} must be an array of shape {shape}: {error}") from error
    if vertex.dtype.kind not in "fiub":
        raise ValueError(f"the oracle's {name} must be an array of real numbers, not {answer!r:.80}")
    if vertex.shape != shape:
        raise ValueError(
            f"the oracle's {name} has shape {vertex.shape}, but its scores have shape {shape}; "
            "batch_dims says how many leading axes are the batch"
        )
    values = np.ascontiguousarray(vertex, np.float64).ravel()
    if vertex.dtype.kind == "f" and not np.abs(values).max(initial=0) <= LARGEST_VERTEX:
        raise ValueError(f"the oracle's {name} must be finite, and at most {LARGEST_VERTEX} in size")
    return values
