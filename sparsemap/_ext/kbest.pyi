from sparsemap._base.arrays import Numbers
from sparsemap._engine.layout import Halves
from sparsemap._ext.argmax import OracleJob
from sparsemap._ext.problem import Problem

class KBestJob(OracleJob):
    def __init__(
        self,
        problem: Problem,
        count: int,
        inputs: Halves,
        labels: Numbers | None,
        choices: Numbers,
        positions: Numbers,
        missing: Numbers,
        first: int | None = None,
    ) -> None: ...
