"""The sparse mappings as modules. Each takes the settings of its function, and is called with scores and a mask."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Array, refuse_proxy
from sparsemap._base.precision import widened
from sparsemap.mappings.constrained import constrained_softmax, constrained_sparsemax
from sparsemap.mappings.pooled import fusedmax, oscarmax
from sparsemap.mappings.ranks import soft_rank, soft_sort, soft_topk
from sparsemap.mappings.scaled import sparsegen, sparsegen_lin, sparsehourglass
from sparsemap.mappings.tsallis import entmax, entmax15, sparsemax
from sparsemap.nn._function import FunctionModule
from sparsemap.nn._initial import Start, lost_start, surviving


class _Mapping(FunctionModule):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._apply_function(x, mask=mask)


class Sparsemax(_Mapping):
    """`sparsemap.sparsemax` as a module."""

    def __init__(self, dim: int = -1, *, k: int | None = None) -> None:
        super().__init__(sparsemax, dim=dim, k=k)


class Entmax15(_Mapping):
    """`sparsemap.entmax15` as a module."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(entmax15, dim=dim)


class Entmax(_Mapping):
    """`sparsemap.entmax` as a module, with a fixed alpha."""

    def __init__(self, alpha: float | Tensor, dim: int = -1) -> None:
        super().__init__(entmax, alpha=alpha, dim=dim)


class AdaptiveEntmax(_Mapping):
    """`sparsemap.entmax` with a learned alpha, which a sigmoid keeps between 1 (softmax) and 2 (sparsemax).

    `alpha` is where it starts: a number, or an array that broadcasts to the scores, such as ``(heads, 1, 1)``.
    `device` and `dtype` are those of the parameter.
    """

    def __init__(self, alpha: float | Array = 1.5, dim: int = -1, *, device: Any = None, dtype: Any = None) -> None:
        super().__init__(entmax, dim=dim)
        if isinstance(alpha, Tensor):
            dtype = dtype or alpha.dtype
            if device is None and torch.get_default_device().type != "meta":
                device = alpha.device
        self._alpha_shape: tuple[int, ...] = tuple(np.shape(alpha))
        self._starts["alpha_logit"] = start = _logit_start(alpha)
        # It has at most one axis, because nn.Transformer and others draw anew every parameter that has more.
        logits = torch.empty(self._alpha_shape, device=device, dtype=dtype)
        self.alpha_logit = surviving(nn.Parameter(logits.flatten() if logits.ndim else logits), start)
        self.register_load_state_dict_pre_hook(_reshape_stored_logits)  # type: ignore[no-untyped-call]
        self.reset_parameters()

    @property
    def alpha(self) -> Tensor:
        alpha: Tensor = 1 + widened(self.alpha_logit).sigmoid()
        return alpha.reshape(self._alpha_shape)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        refuse_proxy(x)
        return self._apply_function(x, self.alpha, mask=mask)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_alpha_shape" not in state:  # In pickles of format 1, the logits have the shape of alpha.
            self._alpha_shape = tuple(self.alpha_logit.shape)
            self.register_load_state_dict_pre_hook(_reshape_stored_logits)  # type: ignore[no-untyped-call]


def _logit_start(alpha: Any) -> Start:
    if isinstance(alpha, Tensor) and alpha.is_meta:
        return lost_start("alpha", 0.0, "1.5")
    start = np.asarray(to_numpy(alpha), np.float64)
    if not ((start > 1) & (start < 2)).all():
        raise ValueError(f"a learned alpha must start strictly between 1 and 2, not at {start.flatten().tolist()}")
    return Start(np.asarray(np.log((start - 1) / (2 - start))))


def _reshape_stored_logits(module: AdaptiveEntmax, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """State dicts of format 1 hold the logits in the shape of alpha."""
    stored, shape = state.get(f"{prefix}alpha_logit"), module._alpha_shape
    if stored is not None and len(shape) > 1 and stored.shape in (shape, (math.prod(shape),)):
        logits = module.alpha_logit
        state[f"{prefix}alpha_logit"] = stored if stored.ndim == logits.ndim else stored.reshape(logits.shape)


class Fusedmax(_Mapping):
    """`sparsemap.fusedmax` as a module."""

    def __init__(self, penalty: float, dim: int = -1) -> None:
        super().__init__(fusedmax, penalty=penalty, dim=dim)


class Oscarmax(_Mapping):
    """`sparsemap.oscarmax` as a module."""

    def __init__(self, penalty: float, dim: int = -1) -> None:
        super().__init__(oscarmax, penalty=penalty, dim=dim)


class Sparsegen(_Mapping):
    """`sparsemap.sparsegen` as a module. A `transform` that is a module is trained and saved with it."""

    def __init__(self, transform: Callable[[Tensor], Tensor], lam: float = 0.0, dim: int = -1) -> None:
        super().__init__(sparsegen, transform=transform, lam=lam, dim=dim)


class SparsegenLin(_Mapping):
    """`sparsemap.sparsegen_lin` as a module."""

    def __init__(self, lam: float, dim: int = -1) -> None:
        super().__init__(sparsegen_lin, lam=lam, dim=dim)


class Sparsehourglass(_Mapping):
    """`sparsemap.sparsehourglass` as a module."""

    def __init__(self, q: float = 1.0, dim: int = -1) -> None:
        super().__init__(sparsehourglass, q=q, dim=dim)


class SoftRank(_Mapping):
    """`sparsemap.soft_rank` as a module: ``SoftRank(temperature=0.1)(scores, mask)``."""

    def __init__(self, temperature: float = 1.0, dim: int = -1) -> None:
        super().__init__(soft_rank, temperature=temperature, dim=dim)


class SoftSort(_Mapping):
    """`sparsemap.soft_sort` as a module: ``SoftSort(temperature=10)(scores, mask)``."""

    def __init__(self, temperature: float = 1.0, dim: int = -1) -> None:
        super().__init__(soft_sort, temperature=temperature, dim=dim)


class SoftTopK(_Mapping):
    """`sparsemap.soft_topk` as a module: ``SoftTopK(k=2)(scores, mask)``."""

    def __init__(self, k: int, temperature: float = 1.0, dim: int = -1) -> None:
        super().__init__(soft_topk, k=k, temperature=temperature, dim=dim)


class _ConstrainedMapping(FunctionModule):
    def forward(
        self,
        x: Tensor,
        upper: float | Tensor | None = None,
        *,
        lower: float | Tensor | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        return self._apply_function(x, upper, lower=lower, mask=mask)


class ConstrainedSoftmax(_ConstrainedMapping):
    """`sparsemap.constrained_softmax` as a module. The bounds come with each call."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(constrained_softmax, dim=dim)


class ConstrainedSparsemax(_ConstrainedMapping):
    """`sparsemap.constrained_sparsemax` as a module. The bounds come with each call."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(constrained_sparsemax, dim=dim)
