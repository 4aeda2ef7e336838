"""What the core writes for a batch."""

from __future__ import annotations

from typing import NamedTuple

from sparsemap._base.arrays import Numbers
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import Options
from sparsemap._ext.driver.driver import Column, Status

UNFINISHED = (Status.stopped, Status.ill_conditioned, Status.out_of_range)  # Other solvers may yet answer these.


class Results(NamedTuple):
    marginals: Halves
    values: Numbers
    report: Numbers  # One row for each item, with the columns that `Column` names.
    faces: bytearray
    culprits: dict[int, list[int]]  # For each item that has no answer, the factors to blame.

    def status_of(self, item: int) -> Status:
        return Status(int(self.report[..., Column.STATUS].flat[item]))


def is_final(status: Status, options: Options) -> bool:
    """Whether an item with this status has the answer that the caller asked for."""
    return status == Status.solved or (status == Status.stopped and options.max_iter is not None)
