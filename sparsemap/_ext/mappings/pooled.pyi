from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.rowwise import RowJob

class PooledJob(RowJob):
    def __init__(
        self, scores: Numbers, mask: Numbers | None, out: Numbers, groups: Numbers, penalty: float, neighbours: bool
    ) -> None: ...
