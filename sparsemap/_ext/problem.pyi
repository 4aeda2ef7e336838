from collections.abc import Sequence
from enum import IntEnum

from sparsemap._base.arrays import Numbers
from sparsemap._ext.oracle import Oracle

class Trim(IntEnum):
    NOTHING = ...
    MASKED = ...
    EMPTY_ROWS = ...
    PARTIAL_ROWS = ...
    EMPTY_LINES = ...
    EMPTY_WORDS = ...
    EMPTY_SPANS = ...

class Group:
    def __init__(
        self,
        oracle: Oracle,
        literals: Numbers,
        row_mask: Numbers | None = None,
        col_mask: Numbers | None = None,
        settings: Numbers | None = None,
        trim: int = ...,
        extra_sizes: tuple[int, ...] = (),
        extra_per_row: int = 0,
        extra_first_row: int = 0,
    ) -> None: ...

class Problem:
    serial: bool
    has_oracle: bool
    valued: bool
    ranks: bool
    def __init__(
        self,
        groups: list[Group],
        order: Sequence[int],
        use_oracle: Sequence[bool],
        size: int,
        mask: Numbers | None = None,
        alone: bool = False,
    ) -> None: ...
    def mark_real(self, item: int, marks: Numbers) -> int: ...
    def widest(self, count: int) -> int: ...
    def literals_of(self, item: int, factor: int) -> dict[int, list[int]]: ...
