"""The forward pass over a batch."""


class Status(enum.IntEnum):
    solved = SOLVED
    stopped = STOPPED
    ill_conditioned = ILL_CONDITIONED
    out_of_range = OUT_OF_RANGE
    infeasible = INFEASIBLE
    bad_score = BAD_SCORE
    bad_gold = BAD_GOLD
    forbidden_gold = FORBIDDEN_GOLD
    unbounded = UNBOUNDED


# The columns of the report, which has a row for each item.
cpdef enum Column:
    FACE  # where its face starts in `faces`, or -1 if nothing can move
    STATUS
    ITERATIONS
    GAP
    N_COLUMNS


cdef int load_real_gold(Input* source, Arena* arena) except -1 nogil:
    """Gold came as numbers, since some variables are real-valued. The 0/1 factors still need their codes."""
    cdef char* codes = <char*>take(arena, source.size)
    cdef const double* values = <const double*>source.gold
    cdef int i
    for i in range(source.size):
        codes[i] = 0 if values[i] == 0 else 1 if values[i] == 1 else INVALID
    source.gold, source.gold_values = codes, values
    return 0


cdef int save_face(Worker worker, Py_ssize_t item, const Face* face) except -1 nogil:
    """Each face follows its item's number and its own size, by which `SolveJob.collect` finds it."""
    cdef size_t size = packed_size(face)
    cdef double* saved = worker.save(size + 2)
    saved[0], saved[1] = item, size
    pack(face, saved + 2)
    return 0


cdef class SolveJob(Job):
    """Writes marginals and values; with gold, marginals less gold, and losses.

    The arrays hold `count` items of the problem, from number `first` on. `solver` is as in export.pxi.
    """

    cdef Problem problem
    cdef View scores, extra, gold, marginals, extra_marginals, values, report
    cdef double temperature, margin
    cdef bint lenient
    cdef Request request
    cdef Py_ssize_t first
    cdef object solver
    cdef readonly bytearray faces
    cdef readonly dict culprits  # for each item that is not solved, the factors to blame

    def __init__(
        self, Problem problem not None, options, *, Py_ssize_t count, tuple inputs, gold, tuple marginals, values,
        report, Py_ssize_t first=0, solver=None,
    ):
        self.problem, self.first, self.solver = problem, first, solver
        self.temperature, self.margin, self.lenient = options.temperature, options.margin, options.integral
        self.scores, self.extra, self.gold = rows_of(inputs[0], count), rows_of(inputs[1], count), rows_of(gold, count)
        self.marginals, self.extra_marginals = rows_of(marginals[0], count), rows_of(marginals[1], count)
        self.values, self.report = rows_of(values, count), rows_of(report, count)
        self.faces, self.culprits = bytearray(), {}
        self.request.problem, self.request.reduced = <void*>problem, options.reduced
        self.request.tolerance = -1 if options.tol is None else options.tol
        self.request.limit = -1 if options.max_iter is None or solver is not None else min(options.max_iter, 1 << 62)
        self.request.listing.wanted, self.request.listing.random = options.list_structures, options.seed is not None
        self.request.listing.seed = 1 if options.seed is None else 2 + options.seed
        if solver is not None:
            self.request.solver = <void*>solver

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        return self.problem.length_of(self.first + item)

    cdef int open_item(self, Item* item, Worker worker, Py_ssize_t index) except -1 nogil:
        cdef Input* source = &item.program.input
        item.request, item.index, item.outcome = self.request, self.first + index, Outcome(0, 0, 0, 0)
        item.program.space, item.program.homes = &worker.space, worker.homes_for(self.problem.size)
        item.program.size, source.size = 0, self.problem.size
        source.scores, source.extra = self.scores.numbers(index), self.extra.numbers(index)
        source.gold, source.gold_values, source.margin = self.gold.at(index, 0), NULL, self.margin
        source.gold_rounding = self.problem.gold_rounding
        source.coldness = 1 / self.temperature if self.temperature else 1
        source.penalised, source.lenient = self.temperature > 0, self.lenient
        if self.gold.buffer.itemsize == sizeof(double):
            load_real_gold(source, &worker.space.item)
        self.marginals.zero(index)
        self.extra_marginals.zero(index)
        return spend(&worker.space, 20.0 * self.problem.size)

    cdef int record_failure(self, const Program* program, Py_ssize_t index) except -1 with gil:
        self.culprits[index] = [program.culprits[i] for i in range(program.n_culprits)]
        return 0

    cdef int process(self, Worker worker, Py_ssize_t index) except -1 nogil:
        cdef double* report = <double*>self.report.at(index, 0)
        cdef Item item
        self.open_item(&item, worker, index)
        cdef int status = solve_item(&item)
        if has_answer(&item, status):
            status = write_results(
                &item, self.temperature, self.marginals.numbers(index), self.extra_marginals.numbers(index),
                self.values.numbers(index),
            ) or status
        elif status <= ILL_CONDITIONED and item.extremes.fills != NULL and not item.extremes.outweighs:
            status = OUT_OF_RANGE  # a stand-in that cannot be avoided makes a program hard
        if has_answer(&item, status) and item.program.size:
            if self.request.listing.wanted or (item.face.size and self.temperature) or item.face.n_dependences:
                item.face.temperature = self.temperature
                save_face(worker, index, &item.face)
        report[<int>FACE], report[<int>STATUS] = -1, status
        report[<int>ITERATIONS], report[<int>GAP] = item.outcome.iterations, item.outcome.gap * self.temperature
        if status != SOLVED:
            self.record_failure(&item.program, index)
        close_program(&item.program)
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
