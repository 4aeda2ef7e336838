"""The best structure of a lone factor, straight from its oracle."""


cdef vectorised gather(Numbers source, const Scope* scope, double* scores) noexcept nogil:
    cdef const int* literals = scope.literals
    cdef Py_ssize_t i, size = scope.shape.rows * scope.shape.cols
    cdef int irregular = 0
    for i in range(size):
        irregular |= literals[i] ^ <int>i
    if not irregular:  # as for a lone factor without padding; a plain loop is several times faster
        for i in range(size):
            scores[i] = read(source, i)
        return
    for i in range(size):
        scores[i] = read(source, literals[i]) if literals[i] != PADDING else -INFINITY


cdef class OracleJob(Job):
    """A job that needs only the MAP oracle of a lone factor.

    Items whose scores must be reduced first come back one by one, each in arrays of its own. `first` is then the
    item's number in the problem.
    """

    cdef Problem problem
    cdef View scores, extra
    cdef View labels, choices  # the second has a row for each structure
    cdef Py_ssize_t first
    cdef bint reduced  # the scores are taken as they are
    cdef readonly bint failed  # some item has bad scores or no structure
    cdef readonly list out_of_range  # the items whose scores must be reduced

    def __init__(self, Problem problem not None, count, inputs, labels, choices, first=None, per_item=1):
        self.problem, self.scores, self.extra = problem, rows_of(inputs[0], count), rows_of(inputs[1], count)
        self.labels, self.choices = rows_of(labels, 1), rows_of(choices, count * per_item)
        self.first, self.reduced, self.out_of_range = first or 0, first is not None, []

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        return self.problem.length_of(item)

    cdef int decode(self, Py_ssize_t item, Scope* scope, double* scores, Extremes* extremes) except -1 nogil:
        """The scores are screened, with their fills softened. Returns 0 if there is no structure."""
        return 1

    cdef void write_choices(self, const Scope* scope, const int* vertex, Py_ssize_t row) noexcept nogil:
        """For each chosen score, write labels[its position] to its place in that row of `choices`.

        Without labels, each score has a place, and its label is 1.
        """
        cdef long long* choices = <long long*>self.choices.at(row, 0)
        cdef const int* labels = <int*>self.labels.data
        cdef int part, position, cols = self.scores.length // self.choices.length
        for part in vertex[:scope.shape.width]:
            if part >= 0:
                position = scope.literals[part]
                if labels == NULL:
                    choices[position] = 1
                else:
                    choices[position // cols] = labels[position]

    cdef int set_aside(self, Py_ssize_t item) except -1 with gil:
        self.out_of_range.append(item)
        return 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Arena* arena = &worker.space.item
        cdef Scope scope
        if not self.problem.open_scope(&scope, self.problem.members, self.first + item, 0, NULL, arena):
            return 0
        cdef int size = scope.shape.rows * scope.shape.cols
        cdef double* scores = doubles(arena, size)
        cdef Extremes extremes
        cdef Input source
        memset(&extremes, 0, sizeof(Extremes))
        source.scores, source.extra = self.scores.numbers(item), self.extra.numbers(item)
        source.size, source.coldness, scope.shape.space = self.problem.size, 1, &worker.space
        spend(&worker.space, size * (10.0 + scope.shape.width / 4.0) + <double>scope.extra_size * scope.shape.rows / 4)
        gather(source.scores, &scope, scores)
        if screen(&extremes, scores, size) >= 0 or load_extra(&extremes, &scope, &source, arena) >= 0:
            self.failed = True
        elif not self.reduced and soften_for_oracle(&extremes, scores, &scope, arena) == OUT_OF_RANGE:
            self.set_aside(item)
        elif not self.decode(item, &scope, scores, &extremes):
            self.failed = True
        elif extremes.in_use and isnan(common_fill(&extremes, &source, scope.literals, size, &scope)):
            self.set_aside(item)
        return 0


cdef class ArgmaxJob(OracleJob):
    """Real-valued vertices must be whole numbers, which are written in place of labels."""

    def __init__(self, Problem problem not None, count, inputs, labels, choices, first=None):
        OracleJob.__init__(self, problem, count, inputs, labels, choices, first)
        self.reduced |= (<Group>problem.members.group).structure.compares_only

    cdef int decode(self, Py_ssize_t item, Scope* scope, double* scores, Extremes* extremes) except -1 nogil:
        cdef Arena* arena = &scope.shape.space.item
        cdef int* vertex = ints(arena, scope.shape.width + scope.shape.extra_width)
        cdef double* values = <double*>take(arena, scope.shape.scratch)
        cdef int part
        if not (<Structure>scope.structure).best(&scope.shape, scores, scope.extra, vertex, values):
            return 0
        note_vertex(extremes, scope, vertex)
        self.write_choices(scope, vertex, item)
        if (<Structure>scope.structure).valued:
            for part in range(scope.shape.rows * scope.shape.cols):
                (<long long*>self.choices.at(item, 0))[scope.literals[part]] = <long long>values[part]
        return 1
