"""The forward pass over a batch."""

import enum

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.float cimport DBL_MAX, FLT_EPSILON
from libc.math cimport INFINITY, fabs, isnan, rint
from libc.string cimport memcpy

from sparsemap._ext.arrays cimport Numbers, View, read, rows_of, write
from sparsemap._ext.face cimport Face, pack, packed_size
from sparsemap._ext.fills cimport MODERATE, Fills, common_fill
from sparsemap._ext.jobs cimport Job, Worker
from sparsemap._ext.newton cimport Outcome
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.program cimport INVALID, Input, Program, blame, close_program, gold_at
from sparsemap._ext.projector cimport (
    BAD_GOLD,
    BAD_SCORE,
    FORBIDDEN_GOLD,
    ILL_CONDITIONED,
    INFEASIBLE,
    OUT_OF_RANGE,
    SOLVED,
    STOPPED,
    Scope,
)
from sparsemap._ext.strategy cimport Request, solve_item
from sparsemap._ext.vectors cimport list_above
from sparsemap._ext.workspace cimport ints, spend, take


class Status(enum.IntEnum):
    solved = SOLVED
    stopped = STOPPED
    ill_conditioned = ILL_CONDITIONED
    out_of_range = OUT_OF_RANGE
    infeasible = INFEASIBLE
    bad_score = BAD_SCORE
    bad_gold = BAD_GOLD
    forbidden_gold = FORBIDDEN_GOLD


# The columns of the report, which has a row for each item.
cpdef enum Column:
    FACE  # where its face starts in `faces`, or -1 if nothing can move
    STATUS
    ITERATIONS
    GAP
    N_COLUMNS


# A sum of scores times amounts. Fills are counted apart, since those that gold shares would swamp the rest.
cdef struct Total:
    double level  # scores below this are fills
    double fills, n_fills, rest
    int forbidden  # the position of a score of -inf, or -1


cdef inline void add_term(Total* total, int position, double score, double shift, double amount) noexcept nogil:
    if score < total.level:
        total.forbidden = position if score == -INFINITY and total.forbidden < 0 else total.forbidden
        total.fills, total.n_fills, score = total.fills + score * amount, total.n_fills + amount, 0
    total.rest += (score + shift) * amount


cdef class SolveJob(Job):
    """Writes marginals and values; with gold, marginals less gold, and losses.

    With `first`, the arrays hold that one item of the problem. `solver` is as in export.pxd.
    """

    cdef Problem problem
    cdef View scores, extra, gold, marginals, extra_marginals, values, report
    cdef double temperature, margin
    cdef Request request
    cdef readonly bytearray faces
    cdef readonly dict culprits  # for each item that is not solved, the factors to blame
    cdef Py_ssize_t first
    cdef bint reduced, lenient
    cdef object solver

    def __init__(
        self, Problem problem not None, Py_ssize_t count, tuple inputs, gold, tuple outputs, values, report, options,
        Py_ssize_t first=0, solver=None,
    ):
        self.first, self.solver, self.reduced, self.lenient = first, solver, options.reduced, options.integral
        self.problem = problem
        self.temperature, self.margin = options.temperature, options.margin
        tolerance, limit = options.tol, options.max_iter
        self.scores, self.extra, self.gold = rows_of(inputs[0], count), rows_of(inputs[1], count), rows_of(gold, count)
        self.marginals, self.extra_marginals = rows_of(outputs[0], count), rows_of(outputs[1], count)
        self.values, self.report = rows_of(values, count), rows_of(report, count)
        cdef bint has_oracle = problem.has_oracle
        self.request = Request(
            <void*>problem, 0, Numbers(NULL, False), -1 if tolerance is None else tolerance,
            -1 if limit is None else min(limit, 1 << 62), options.listing, has_oracle, NULL,
        )
        if solver is not None:
            self.request.solver = <void*>solver
        self.faces, self.culprits = bytearray(), {}

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        return self.problem.length_of(self.first + item)

    cdef int write_results(self, Program* program, Py_ssize_t item, double overshoot) except -1 nogil:
        """Returns SOLVED, or a Status that overrules the engine's."""
        cdef Numbers source = program.input.scores, target = self.marginals.numbers(item)
        cdef const char* gold = program.input.gold
        cdef int* moved = ints(&program.space.temp, program.size + 1)
        cdef Fills* fills = &program.fills
        cdef double level = -DBL_MAX if fills.marks == NULL else -<double>MODERATE / program.input.coldness
        cdef double u, on, value
        cdef Total total = Total(level, 0, 0, -overshoot * program.input.penalised / program.input.coldness, -1)
        cdef int i, position, count = 0
        cdef const Scope* scope
        for i in range(program.n_valued):
            moved[i], count = i, i + 1
        count += list_above(program.marginals, count, program.size, 0, moved + count)
        if fills.marks != NULL:
            for i in moved[:count]:
                fills.in_use |= fills.marks[i] != 0 and program.marginals[i] != 0
        for i in range(program.n_valued, 0 if gold == NULL else program.size):
            if program.positions[i] >= 0 and gold[program.positions[i]] and not program.marginals[i] > 0:
                moved[count] = i
                count += 1
        for i in moved[:count]:
            position, u = program.positions[i], program.marginals[i]
            if position >= 0:
                on = gold_at(&program.input, position)
                if u != on:
                    value = self.margin * (1 - on) - self.temperature * (u + on) / 2
                    add_term(&total, position, read(source, position), value, u - on)
                if not program.input.penalised and target.single and <float>u == 1 != u:
                    u = 1 - FLT_EPSILON  # so that it does not pass for a 0/1 assignment
                write(target, position, u - on)
        source, target = self.extra.numbers(item), self.extra_marginals.numbers(item)
        for scope in program.scopes[:program.n_scopes]:
            for i in range(scope.extra_size):
                u = scope.extra_marginals[i]
                if u != 0:
                    position = scope.extra_positions[i] - self.problem.size
                    fills.in_use |= -INFINITY < read(source, position) < level
                    add_term(&total, scope.extra_positions[i], read(source, position), 0, u)
                    write(target, position, u)
        if total.forbidden >= 0:
            blame(program, total.forbidden)
            return FORBIDDEN_GOLD
        if fills.in_use:
            value = common_fill(
                fills, program.input.scores, program.positions, program.scopes, program.size, source, self.problem.size,
                program.input.coldness,
            )
            if isnan(value):
                return OUT_OF_RANGE
            # All structures in the mixture have the same number of fills.
            u = total.n_fills
            total.fills = value * (rint(u) if fabs(u - rint(u)) < 1e-6 else u)
        value = total.rest + total.fills
        write(self.values.numbers(item), 0, value if gold == NULL else max(value, 0.0))
        return SOLVED

    cdef int record_failure(self, const Program* program, Py_ssize_t item) except -1 with gil:
        self.culprits[item] = [program.culprits[i] for i in range(program.n_culprits)]
        return 0

    cdef int load_real_gold(self, Program* program) except -1 nogil:
        cdef char* codes = <char*>take(&program.space.item, self.problem.size)
        cdef const double* values = <const double*>program.input.gold
        cdef int i
        for i in range(self.problem.size):
            codes[i] = 0 if values[i] == 0 else 1 if values[i] == 1 else INVALID
        program.input.gold, program.input.gold_values = codes, values
        return 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef double* report = <double*>self.report.at(item, 0)
        cdef double coldness = 1 / self.temperature if self.temperature else 1
        cdef Outcome outcome = Outcome(0, 0, 0, 0)
        cdef Request request = self.request
        cdef Program program
        cdef Face face
        cdef double* saved
        cdef size_t size
        cdef int status
        cdef bint answered
        program.space, program.homes = &worker.space, worker.homes_for(self.problem.size)
        program.input = Input(
            self.scores.numbers(item), self.gold.at(item, 0), NULL, self.margin, coldness, self.temperature > 0,
            self.reduced, self.lenient,
        )
        if self.gold.buffer.itemsize == sizeof(double):
            self.load_real_gold(&program)
        self.marginals.zero(item)
        self.extra_marginals.zero(item)
        spend(&worker.space, 20.0 * self.problem.size)
        request.item, request.extra = self.first + item, self.extra.numbers(item)
        status = solve_item(&request, &program, &face, &outcome)
        answered = status == SOLVED or (status == STOPPED and request.limit >= 0)
        if answered:
            status = self.write_results(&program, item, outcome.overshoot) or status
        elif status <= ILL_CONDITIONED and program.fills.marks != NULL and not program.fills.outweighs:
            status = OUT_OF_RANGE  # a stand-in that cannot be avoided makes a program hard
        report[<int>FACE] = -1
        if answered and status <= STOPPED and program.size and (request.listing or (face.size and self.temperature)):
            # Each face follows its item's number and its own size, by which `collect` finds it.
            face.temperature, size = self.temperature, packed_size(&face)
            saved = worker.save(size + 2)
            saved[0], saved[1] = item, size
            pack(&face, saved + 2)
        report[<int>STATUS], report[<int>ITERATIONS] = status, outcome.iterations
        report[<int>GAP] = outcome.gap * program.input.penalised / program.input.coldness
        if status != SOLVED:
            self.record_failure(&program, item)
        close_program(&program)
        return 0

    cdef int collect(self, Worker worker) except -1:
        cdef size_t at = 0, start = len(self.faces) // sizeof(double)
        PyByteArray_Resize(self.faces, (start + worker.n_saved) * sizeof(double))
        if worker.n_saved:
            memcpy(<double*>PyByteArray_AS_STRING(self.faces) + start, worker.saved, worker.n_saved * sizeof(double))
        while at < worker.n_saved:
            (<double*>self.report.at(<Py_ssize_t>worker.saved[at], 0))[<int>FACE] = start + at + 2
            at += 2 + <size_t>worker.saved[at + 1]
        return 0
