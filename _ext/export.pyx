"""Writes out an item's rows, for solvers of integer programs."""

from libc.math cimport INFINITY

from sparsemap._ext.arrays cimport View, rows_of
from sparsemap._ext.assembly cimport assemble
from sparsemap._ext.jobs cimport Job, Worker
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.program cimport COUNT, Block, Constraint, Input, Program, Softening, close_program
from sparsemap._ext.rows cimport Entry


cdef class ExportJob(Job):
    """For one item that has been solved before. `rows` stays None if some factor has no finite list of rows.

    A row is (variables, coefficients, lower, upper, penalty); the penalty of a hard constraint is infinite.
    """

    cdef Problem problem
    cdef View inputs, extra
    cdef readonly list scores, positions, rows

    def __init__(self, Problem problem not None, count, inputs):
        self.problem, self.inputs, self.extra = problem, rows_of(inputs[0], count), rows_of(inputs[1], count)

    cdef int write(self, const Program* program) except -1 with gil:
        cdef const Block* block
        cdef const Constraint* constraint
        cdef const Entry* entries
        cdef int i, row, length
        for i in range(program.n_scopes):
            if program.scopes[i].lazy or program.scopes[i].projector != NULL:
                return 0
        self.scores = [program.scores[i] for i in range(program.size)]
        self.positions = [program.positions[i] for i in range(program.size)]
        self.rows = []
        for block in program.blocks[:program.n_blocks]:
            if block.kind == COUNT:
                variables = list(range(block.start, block.end))
                self.rows.append((variables, [1.0] * len(variables), block.lower, block.upper, INFINITY))
        for row in range(program.rows.count):
            constraint, entries = program.constraints + row, program.rows.entries + program.rows.starts[row]
            length = program.rows.starts[row + 1] - program.rows.starts[row]
            self.rows.append((
                [entries[i].index for i in range(length)],
                [entries[i].coefficient for i in range(length)],
                constraint.bound if constraint.lowest < 0 else -INFINITY,
                constraint.bound if constraint.highest > 0 else INFINITY,
                max(constraint.highest, -constraint.lowest),
            ))
        return 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Program program
        program.space, program.homes = &worker.space, worker.homes_for(self.problem.size)
        program.input = Input(self.inputs.numbers(item), NULL, NULL, 0, 1, Softening(-INFINITY, 0), False)
        assemble(&program, self.problem, item, self.extra.numbers(item), False)
        self.write(&program)
        close_program(&program)
        return 0
