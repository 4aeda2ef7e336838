"""The sparse mappings as modules. Each takes the settings of its function, and is called with scores and a mask."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from sparsemap import mappings
from sparsemap.nn._function import FunctionModule
from sparsemap.nn._inputs import widened


class _Mapping(FunctionModule):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._apply_function(x, mask=mask)


class Sparsemax(_Mapping):
    """`sparsemap.sparsemax` as a module."""

    def __init__(self, dim: int = -1, *, k: int | None = None) -> None:
        super().__init__(mappings.sparsemax, dim=dim, k=k)


class Entmax15(_Mapping):
    """`sparsemap.entmax15` as a module."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(mappings.entmax15, dim=dim)


class Entmax(_Mapping):
    """`sparsemap.entmax` as a module, with a fixed alpha."""

    def __init__(self, alpha: float | Tensor, dim: int = -1) -> None:
        super().__init__(mappings.entmax, alpha=alpha, dim=dim)


class AdaptiveEntmax(_Mapping):
    """`sparsemap.entmax` with a learned alpha, which a sigmoid keeps between 1 (softmax) and 2 (sparsemax).

    `alpha` is where it starts: a number, or a tensor that broadcasts to the scores, such as ``(heads, 1, 1)``.
    """

    def __init__(self, alpha: float | Tensor = 1.5, dim: int = -1) -> None:
        super().__init__(mappings.entmax, dim=dim)
        # A number is checked on the CPU, because the default device may be "meta", which holds no values.
        start = alpha.detach() if isinstance(alpha, Tensor) else torch.tensor(alpha, device="cpu")
        device = start.device if isinstance(alpha, Tensor) else torch.get_default_device()
        if not ((start > 1) & (start < 2)).all():
            raise ValueError(f"a learned alpha must start strictly between 1 and 2, not at {start.flatten().tolist()}")
        self.alpha_logit = nn.Parameter((start - 1).logit().to(device))

    @property
    def alpha(self) -> Tensor:
        return 1 + widened(self.alpha_logit).sigmoid()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._apply_function(x, self.alpha, mask=mask)


class Fusedmax(_Mapping):
    """`sparsemap.fusedmax` as a module."""

    def __init__(self, penalty: float, dim: int = -1) -> None:
        super().__init__(mappings.fusedmax, penalty=penalty, dim=dim)


class Oscarmax(_Mapping):
    """`sparsemap.oscarmax` as a module."""

    def __init__(self, penalty: float, dim: int = -1) -> None:
        super().__init__(mappings.oscarmax, penalty=penalty, dim=dim)


class Sparsegen(_Mapping):
    """`sparsemap.sparsegen` as a module. A `transform` that is a module is trained and saved with it."""

    def __init__(self, transform: Callable[[Tensor], Tensor], lam: float = 0.0, dim: int = -1) -> None:
        super().__init__(mappings.sparsegen, transform=transform, lam=lam, dim=dim)


class SparsegenLin(_Mapping):
    """`sparsemap.sparsegen_lin` as a module."""

    def __init__(self, lam: float, dim: int = -1) -> None:
        super().__init__(mappings.sparsegen_lin, lam=lam, dim=dim)


class Sparsehourglass(_Mapping):
    """`sparsemap.sparsehourglass` as a module."""

    def __init__(self, q: float = 1.0, dim: int = -1) -> None:
        super().__init__(mappings.sparsehourglass, q=q, dim=dim)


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
        super().__init__(mappings.constrained_softmax, dim=dim)


class ConstrainedSparsemax(_ConstrainedMapping):
    """`sparsemap.constrained_sparsemax` as a module. The bounds come with each call."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(mappings.constrained_sparsemax, dim=dim)
