from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from sparsemap._ext.oracle import Oracle

class Group:
    def __init__(
        self,
        oracle: Oracle,
        literals: NDArray[Any],
        *,
        row_mask: NDArray[Any] | None = None,
        col_mask: NDArray[Any] | None = None,
        part_mask: NDArray[Any] | None = None,
        settings: NDArray[Any] | None = None,
        extra_sizes: Sequence[int] = (),
        parameter_sizes: Sequence[int] = (),
    ) -> None: ...

class Problem:
    serial: bool
    has_oracle: bool
    valued: bool
    n_parameters: int
    gold_rounding: float
    def __init__(
        self,
        groups: list[Group],
        order: Sequence[int],
        use_oracle: Sequence[bool],
        size: int,
        mask: NDArray[Any] | None = None,
        alone: bool = False,
    ) -> None: ...
    def explain_infeasible(self, item: int, factor: int, allowed: NDArray[Any]) -> Exception | None: ...
    def empty_rows(self, item: int, factor: int, allowed: NDArray[Any]) -> list[int]: ...
    def mark_real(self, item: int, marks: NDArray[Any]) -> int: ...
    def widest(self, count: int) -> int: ...
    def real_rows(self, group: int, count: int) -> NDArray[Any]: ...
    def items_with(self, codes: NDArray[Any], code: int, count: int, patience: int) -> list[int]: ...
    def literals_of(self, item: int, factor: int) -> dict[int, list[int]]: ...

def first_invalid_count(numbers: NDArray[Any], most: float) -> int: ...
def mask_lengths(lengths: NDArray[Any], mask: NDArray[Any]) -> None: ...
def encode_choices(
    choices: NDArray[Any], labels: NDArray[Any], no_choice: float, missing: float, unknown: int, codes: NDArray[Any]
) -> None: ...
def add_costs(scores: NDArray[Any], codes: NDArray[Any], costs: NDArray[Any], out: NDArray[Any]) -> None: ...
def ban(scores: NDArray[Any], codes: NDArray[Any], out: NDArray[Any]) -> None: ...
