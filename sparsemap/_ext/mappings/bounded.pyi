from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.rowwise import RowJob

HIDDEN: int
FREE: int
AT_LOWER: int
AT_UPPER: int
DISORDERED: int
INFEASIBLE: int

class BoundedJob(RowJob):
    def __init__(
        self,
        scores: Numbers,
        mask: Numbers | None,
        out: Numbers,
        lower: Numbers,
        upper: Numbers,
        states: Numbers,
        softmax: bool,
        tolerance: float,
    ) -> None: ...
