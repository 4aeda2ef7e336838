"""Shows a program, as NumPy arrays, to a solver that is written in Python, and takes its answer back."""


cdef struct Answer:
    double unit  # set by the caller: what the scores have been divided by
    double* start  # a point near the solution, whose multipliers are in the program; or NULL
    bint complete  # the marginals and the face are the solution's already


ENTRY = np.dtype([("index", np.intc), ("coefficient", float)], align=True)
CONSTRAINT = np.dtype([(name, float) for name in ("bound", "lowest", "highest", "leeway", "multiplier", "warmer")])
TRACKED = np.dtype([*((name, np.intc) for name in ("row", "variable", "lower", "upper")), ("scale", float)])


cdef copy_out(const void* data, size_t count, dtype):
    dtype = np.dtype(dtype)
    return np.frombuffer(PyByteArray_FromStringAndSize(<const char*>data, count * dtype.itemsize), dtype)


cdef class Export:
    """Valid only while the solver that it was given to runs. program.pxd explains the program."""

    cdef Program* program
    cdef Face* face
    cdef Answer* answer
    cdef ActiveSet** pricers  # for each block that has been searched

    cdef double* copy_in(self, array, size_t count) except NULL:
        cdef const double[::1] values = np.ascontiguousarray(array, float)
        cdef double* copy = doubles(&self.program.space.item, count)
        assert <size_t>values.shape[0] == count
        return <double*>memcpy(copy, &values[0], count * sizeof(double)) if count else copy

    @property
    def penalised(self):
        return self.program.input.penalised

    @property
    def unit(self):
        return self.answer.unit

    @property
    def finest(self):
        return self.program.finest

    @property
    def lazy(self):
        return any([self.program.scopes[i].lazy for i in range(self.program.n_scopes)])

    def variables(self):
        """Their scores, weights and positions."""
        cdef const Program* program = self.program
        return (
            copy_out(program.scores, program.size, float),
            copy_out(program.weights, program.size, float),
            copy_out(program.positions, program.size, np.intc),
        )

    def bounds(self):
        """The least and greatest value of each variable, but for those that only an oracle describes."""
        cdef const Program* program = self.program
        if program.lower == NULL:
            return np.zeros(program.size), np.ones(program.size)
        return copy_out(program.lower, program.size, float), copy_out(program.upper, program.size, float)

    def counts(self):
        """The start, end, and least and greatest sum of each block that bounds its sum."""
        cdef const Block* block
        found = []
        for block in self.program.blocks[:self.program.n_blocks]:
            if block.kind == COUNT:
                found.append((block.start, block.end, block.lower, block.upper))
        return found

    def hulls(self):
        """The number, start and end of each block that only an oracle describes."""
        cdef const Block* blocks = self.program.blocks
        return [(b, blocks[b].start, blocks[b].end) for b in range(self.program.n_blocks) if blocks[b].kind == SOLVER]

    def rows(self):
        """Where each starts, their entries, and their constraints."""
        cdef const Program* program = self.program
        return (
            copy_out(program.matrix.starts, program.matrix.count + 1, np.intc),
            copy_out(program.matrix.entries, program.matrix.size, ENTRY),
            copy_out(program.constraints, program.matrix.count, CONSTRAINT),
        )

    def tracked(self):
        """The rows and variables whose bounds have parameters."""
        return copy_out(self.program.tracked, self.program.n_tracked, TRACKED)

    def tables(self, int block):
        """See Oracle.as_tables."""
        cdef const Scope* scope = self.program.blocks[block].projector.scope
        extra = copy_out(scope.extra, scope.extra_size, float)
        return (<Structure>scope.structure).as_tables(scope.shape.rows, scope.shape.cols, extra)

    def search(self, int number, scores):
        """Project the scores on a block. Returns the vertices of the mixture, as rows, and their extra scores."""
        cdef const Block* block = self.program.blocks + number
        cdef Scope* scope = block.projector.scope
        cdef int j, size = block.end - block.start
        cdef const double* weights = self.program.weights + block.start
        if self.pricers[number] == NULL:
            self.pricers[number] = new_active_set(scope, self.program.space, weights)
        cdef ActiveSet* solver = self.pricers[number]
        cdef double* marginals = self.program.marginals + block.start
        if solver.base.project(&solver.base, self.copy_in(scores, size), marginals) == INFEASIBLE:
            blame(self.program, block.factor)
            return None
        vertices = np.zeros((solver.hull.factor.size, size + 1))
        cdef View rows = rows_of(vertices, len(vertices))
        for j in range(solver.hull.factor.size):
            add_vertex(&solver.hull, j, 1, <double*>rows.at(j, 0) + 1)
        return vertices[:, 1:], np.array([solver.form.extra_score(solver, j) for j in range(len(vertices))])

    def add_violated(self, marginals, double slack):
        """Add lazy rows that the marginals violate, and return whether there are any."""
        memcpy(self.program.marginals, self.copy_in(marginals, self.program.size), self.program.size * sizeof(double))
        return add_lazy_rows(self.program, slack)

    def proves_conflict(self, direction):
        """Whether the rows conflict when they are combined in this way. If so, their factors are blamed."""
        cdef Program* program = self.program
        return program.n_culprits or proves_conflict(program, self.copy_in(direction, program.matrix.count))

    def blame_rows(self, rows):
        for row in rows:
            blame(self.program, self.program.matrix.tags[<int>row])

    def start_from(self, marginals, multipliers, bounds):
        """Leave Newton's method to finish from here. The bounds replace those of the rows."""
        cdef Program* program = self.program
        cdef const double* y = self.copy_in(multipliers, program.matrix.count)
        cdef const double* b = self.copy_in(bounds, program.matrix.count)
        cdef int row
        self.answer.start = self.copy_in(marginals, program.size)
        for row in range(program.matrix.count):
            program.constraints[row].multiplier, program.constraints[row].bound = y[row], b[row]
            add_row_to(&program.matrix, row, -y[row], program.scores)

    def complete(self, marginals, moving, const double[:, ::1] normals):
        """Give the solution, the variables that move on its face, and rows over those that describe the face."""
        cdef Program* program = self.program
        cdef Face* face = self.face
        cdef int* slots = <int*>memset(ints(&program.space.item, program.size), -1, program.size * sizeof(int))
        cdef int i, row
        memcpy(program.marginals, self.copy_in(marginals, program.size), program.size * sizeof(double))
        clear_face(face)
        for i in moving:
            slots[i] = add_variable(face, 1, program.positions[i])
        if face.size:
            close_cell(face, FREE, 0)
        for row in range(normals.shape[0]):
            reserve(&face.matrix, face.size)
            for i in range(face.size):
                append(&face.matrix, i, normals[row, i])
            close_row(&face.matrix, -1)
        add_part_dependences(program, face, slots)
        finish_extras(program, face, slots)
        self.answer.complete = True

    def depend(self, int parameter, int opposite, double slope, const double[::1] scales):
        """After `complete`: a bound's parameter has this slope, and moves the face's rows by these."""
        cdef int row
        add_dependence(self.face, Dependence(parameter, opposite, -1, -1, True, 0, slope))
        for row in range(scales.shape[0]):
            if scales[row] != 0:
                add_dependence(self.face, Dependence(parameter, -1, row, -1, False, scales[row], 0))


cdef int consult(void* solver, Program* program, Face* face, Answer* answer) except -1 with gil:
    """`solver` takes an Export, and returns a Status. The program must not have been solved yet."""
    cdef Export export = Export.__new__(Export)
    cdef size_t size = program.n_blocks * sizeof(ActiveSet*)
    export.program, export.face, export.answer = program, face, answer
    export.pricers = <ActiveSet**>memset(take(&program.space.item, size), 0, size)
    return (<object>solver)(export)
