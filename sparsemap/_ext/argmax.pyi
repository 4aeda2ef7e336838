from sparsemap._base.arrays import Numbers
from sparsemap._engine.layout import Halves
from sparsemap._ext.jobs import Job
from sparsemap._ext.problem import Problem

class OracleJob(Job):
    failed: bool
    out_of_range: list[int]

class ArgmaxJob(OracleJob):
    def __init__(
        self,
        problem: Problem,
        count: int,
        inputs: Halves,
        labels: Numbers | None,
        choices: Numbers,
        first: int | None = None,
    ) -> None: ...
