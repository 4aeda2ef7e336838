from sparsemap._ext.jobs import Job
from sparsemap._ext.problem import Problem
from sparsemap._layout import Halves

class ExportJob(Job):
    scores: list[float]
    positions: list[int]
    rows: list[tuple[list[int], list[float], float, float, float]] | None
    def __init__(self, problem: Problem, count: int, inputs: Halves) -> None: ...
