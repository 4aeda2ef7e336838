from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.rowwise import RowJob

class BoundedGradientJob(RowJob):
    def __init__(
        self,
        p: Numbers,
        out: Numbers,
        vector: Numbers,
        states: Numbers,
        for_lower: Numbers | None,
        for_upper: Numbers | None,
        softmax: bool,
    ) -> None: ...
