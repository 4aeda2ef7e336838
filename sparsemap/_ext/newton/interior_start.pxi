"""Hands a program to the interior-point method, and takes the multipliers back."""


# The program's rows, and after them those that bound the sums of its COUNT blocks.
cdef struct AllRows:
    SparseMatrix matrix
    Constraint* constraints


cdef int add_count_row(AllRows* rows, const Block* block, double bound, double lowest, double highest) except -1 nogil:
    cdef int i
    reserve(&rows.matrix, block.end - block.start)
    for i in range(block.start, block.end):
        append(&rows.matrix, i, 1)
    rows.constraints[rows.matrix.count] = Constraint(bound, lowest, highest, 0, 0, 0)
    return close_row(&rows.matrix, -1)


cdef int list_all_rows(const Program* program, AllRows* rows, Arena* arena) except -1 nogil:
    cdef const SparseMatrix* own = &program.matrix
    cdef const Block* block
    cdef const Entry* entry
    cdef int row, counts = 0
    for block in program.blocks[:program.n_blocks]:
        counts += block.kind == COUNT
    rows.matrix, rows.constraints = own[0], program.constraints
    if counts == 0:
        return 0
    rows.constraints = <Constraint*>enlarged(
        arena, program.constraints, own.count * sizeof(Constraint), (own.count + 2 * counts) * sizeof(Constraint)
    )
    open_matrix(&rows.matrix, arena)
    reserve(&rows.matrix, own.size + program.size)
    for row in range(own.count):
        for entry in own.entries[own.starts[row]:own.starts[row + 1]]:
            append(&rows.matrix, entry.index, entry.coefficient)
        close_row(&rows.matrix, -1)
    for block in program.blocks[:program.n_blocks]:
        if block.kind == COUNT and block.lower == block.upper:
            add_count_row(rows, block, block.upper, -INFINITY, INFINITY)
        elif block.kind == COUNT:
            if block.upper < block.end - block.start:
                add_count_row(rows, block, block.upper, 0, INFINITY)
            if block.lower > 0:
                add_count_row(rows, block, block.lower, -INFINITY, 0)
    return 0


cdef int open_interior(
    Interior* self, const AllRows* rows, const Pattern* pattern, int n, Workspace* space
) except -1 nogil:
    cdef size_t size = n + rows.matrix.count, stride = (size + 7) // 8 * 8
    cdef double* numbers = <double*>memset(doubles(&space.temp, 22 * stride), 0, 22 * stride * sizeof(double))
    cdef double* arrays[22]
    cdef double** own
    cdef int k
    for k in range(22):
        arrays[k] = numbers + k * stride
    self.space, self.matrix, self.n, self.size, self.n_bounds, self.left = space, &rows.matrix, n, size, 0, 1
    self.x, self.imbalance, self.weights, self.stiffness = arrays[0], arrays[1], arrays[2], arrays[3]
    self.softness, self.damping, self.step, self.scratch = arrays[4], arrays[5], arrays[6], arrays[7]
    for k in range(2):
        own = arrays + 8 + 7 * k
        self.barriers[k] = Barrier(1 - 2 * k, size, 0, own[0], own[1], own[2], own[3], own[4], own[5], own[6])
    self.factor.pattern = pattern[0]
    open_factorisation(&self.factor, &space.temp)
    return list_columns(&self.columns, &rows.matrix, n, pattern.order, pattern.count, &space.temp)


cdef inline void place(Interior* self, int i, double lower, double upper, double distance) noexcept nogil:
    """Near zero, but that far inside the bounds if there is room. Where there is no bound, the gap is 1."""
    cdef Barrier* barrier
    cdef double gap
    cdef int side
    distance = min(distance, (upper - lower) / 2)
    self.x[i] = clip(0, lower + distance, upper - distance)
    for side in range(2):
        barrier, gap = self.barriers + side, upper - self.x[i] if side else self.x[i] - lower
        barrier.gaps[i] = barrier.reactions[i] = 1
        if 0 < gap < INFINITY and distance > 0:
            barrier.gaps[i], barrier.present[i], self.n_bounds = gap, 1, self.n_bounds + 1
            barrier.start, barrier.end = min(barrier.start, i), i + 1


cdef double usual_size(const double* x, int n) noexcept nogil:
    """The mean size of the finite numbers, but for a few far larger ones, such as the stand-ins of fills."""
    cdef double number, total, count, limit = tolerances.HUGE
    cdef int _pass
    for _pass in range(2):
        total = count = 0
        for number in x[:n]:
            total, count = total + (fabs(number) if fabs(number) <= limit else 0), count + (fabs(number) <= limit)
        limit = 4 * total / max(count, 1.0)
    return limit / 4


cdef void start_reactions(Interior* self, double product) noexcept nogil:
    """They take up half of the force where they can. The imbalance comes in as that force."""
    cdef Barrier* barrier
    cdef Py_ssize_t i, side
    cdef double force
    for i in range(self.size):
        force = self.imbalance[i]
        for side in range(2):
            barrier = self.barriers + side
            if barrier.present[i]:
                barrier.reactions[i] = product / barrier.gaps[i] + max(barrier.sign * force, 0.0) / 2
                self.imbalance[i] -= barrier.sign * barrier.reactions[i]
    for side in range(2):
        self.barriers[side].start = min(self.barriers[side].start, self.barriers[side].end)


cdef double set_start(Interior* self, const Program* program, const AllRows* rows, bint linear) noexcept nogil:
    """For a program whose multipliers are zero. Returns the size that the marginals are taken to have."""
    cdef const int* order = self.factor.pattern.order
    cdef const Constraint* constraint
    cdef double lower, upper, reach = 0, widest = 0, score = usual_size(program.scores, program.size)
    cdef int i
    for constraint in rows.constraints[:rows.matrix.count]:
        reach = max(reach, fabs(constraint.bound))
    reach = max(reach, score * (not linear)) or 1
    for i in range(program.size):
        lower, upper = lower_of(program, i), upper_of(program, i) if program.scores[i] > -INFINITY else 0
        place(self, i, lower, upper, reach)
        widest = max(widest, min(reach, upper - lower))
        self.weights[i] = INFINITY if lower == upper else tuning.LINEAR_WEIGHT / reach if linear else program.weights[i]
        if lower < upper:
            self.imbalance[i] = self.weights[i] * self.x[i] - program.scores[i]
    score += tuning.LEAST_FIRST_FORCE * (1 if linear else widest)
    for i in range(rows.matrix.count):
        constraint = rows.constraints + order[i]
        place(self, program.size + i, constraint.lowest, constraint.highest, score)
        self.imbalance[program.size + i] = constraint.bound - row_dot(&rows.matrix, order[i], self.x)
        add_row_to(&rows.matrix, order[i], self.x[program.size + i], self.imbalance)
    start_reactions(self, score * widest / 2)
    return widest


cdef int read_multipliers(const Interior* self, Program* program, double ratio) except -1 nogil:
    """One that is nearer to a bound than its row is to being tight, by that ratio of their units, goes on the bound."""
    cdef const int* order = self.factor.pattern.order
    cdef Constraint* constraint
    cdef int rank, i
    for rank in range(self.matrix.count):
        if order[rank] < program.matrix.count:
            i, constraint = self.n + rank, program.constraints + order[rank]
            constraint.multiplier = clip(self.x[i], constraint.lowest, constraint.highest)
            if self.barriers[0].present[i] and self.barriers[0].gaps[i] < ratio * self.barriers[0].reactions[i]:
                constraint.multiplier = constraint.lowest
            if self.barriers[1].present[i] and self.barriers[1].gaps[i] < ratio * self.barriers[1].reactions[i]:
                constraint.multiplier = constraint.highest
            add_row_to(&program.matrix, order[rank], -constraint.multiplier, program.scores)
    return 0


cdef int start_from_interior(
    Program* program, const AllRows* rows, const Pattern* pattern, double* centre
) except -1 nogil:
    """Set the multipliers, which are zero, unless the method fails. Returns the number of steps.

    For a linear program, `centre` gets the marginals. Otherwise it is NULL.
    """
    cdef Arena mark = program.space.temp
    cdef Interior self
    cdef int steps = 0
    open_interior(&self, rows, pattern, program.size, program.space)
    cdef double size = set_start(&self, program, rows, centre != NULL)
    cdef double mean, imbalance = largest_size(self.imbalance, self.size)
    cdef double goal = tuning.ROUGH_PRODUCT * size * (size if centre == NULL else 1)
    while self.n_bounds and steps < tuning.MOST_INTERIOR_STEPS:
        mean = measure_products(&self)
        if not mean < tolerances.HUGE:
            break
        if mean <= goal and self.left * imbalance <= tuning.ROUGH_IMBALANCE * size:
            read_multipliers(&self, program, 1 if centre == NULL else 1 / size)
            if centre != NULL:
                memcpy(centre, self.x, program.size * sizeof(double))
            break
        take_interior_step(&self, mean)
        steps += 1
    program.space.temp = mark
    return steps
