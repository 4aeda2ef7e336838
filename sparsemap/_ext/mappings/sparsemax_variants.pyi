from sparsemap._base.arrays import Numbers
from sparsemap._ext.mappings.entmax import EntmaxJob

class TemperedJob(EntmaxJob):
    def __init__(
        self, scores: Numbers, mask: Numbers | None, out: Numbers, temperature: float, temperatures: Numbers | None
    ) -> None: ...

class TopKJob(EntmaxJob):
    def __init__(self, scores: Numbers, mask: Numbers | None, out: Numbers, k: int) -> None: ...
