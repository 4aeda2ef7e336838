from sparsemap._arrays import Numbers
from sparsemap._ext.jobs import Job
from sparsemap._ext.problem import Problem
from sparsemap._layout import Halves

class ArgmaxJob(Job):
    failures: list[int]
    def __init__(self, problem: Problem, count: int, inputs: Halves, labels: Numbers, choices: Numbers) -> None: ...
