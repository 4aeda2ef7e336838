from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.rowwise import RowJob

class HingeJob(RowJob):
    def __init__(
        self,
        scores: Numbers,
        mask: Numbers | None,
        out: Numbers,
        losses: Numbers,
        margin_slopes: Numbers,
        margin: float,
        margins: Numbers | None,
        target: Numbers,
    ) -> None: ...
