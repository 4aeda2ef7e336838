"""A start for Newton's method, by the predictor-corrector method of Mehrotra (1992).

Newton steps learn of only a few corners of the dual at a time, so where many rows hang together they can take hundreds.
An interior-point method takes about ten at any scale. It stops roughly at the solution, and Newton's method finishes.

Its unknowns x are the marginals and then the multipliers, by rank, and both lie within bounds. At the solution, the
*force* (weights u - scores + A'y, bounds - A u) is balanced by a *reaction* at each bound that x touches. The method
keeps every distance to a bound, or *gap*, and every reaction positive, and brings their products to zero together.
"""


# The lower or the upper bounds. A step changes gaps and reactions by the shares in `gap_steps` and `reaction_steps`.
cdef struct Barrier:
    double sign  # of a gap's change with x
    Py_ssize_t start, end  # no unknown outside these has such a bound
    double* present  # 1 for a finite bound, and otherwise 0
    double* gaps
    double* reactions
    double* inverses  # of their products, but 0 where there is no bound
    double* aims  # for the products, as shares of their present sizes
    double* gap_steps
    double* reaction_steps


cdef struct Interior:
    Workspace* space
    const SparseMatrix* matrix
    Columns columns
    Factorisation factor
    Py_ssize_t n, size  # marginals, and all unknowns
    Barrier[2] barriers
    double n_bounds
    double* x
    double* imbalance  # of forces and reactions at the start
    double left  # the share of it that remains
    double* weights  # of the penalty, and infinite for a variable that is fixed
    double* stiffness  # reactions over gaps
    double* softness
    double* damping  # by row
    double* step
    double* scratch


cdef vectorised stiffen(Barrier* barrier, double* stiffness, double* products, double* total) noexcept nogil:
    cdef Barrier own = barrier[0]
    cdef Py_ssize_t i
    for i in range(own.start, own.end):
        products[i] = own.gaps[i] * own.reactions[i]
        own.inverses[i] = own.present[i] / products[i]
    for i in range(own.start, own.end):
        stiffness[i] += own.inverses[i] * own.reactions[i] * own.reactions[i]
    total[0] += dot(products + own.start, own.present + own.start, own.end - own.start)


cdef double measure_products(Interior* self) noexcept nogil:
    """Returns their mean, and sets the stiffness."""
    cdef double total = 0
    cdef int side
    fill(self.stiffness, self.size, 0)
    for side in range(2):
        stiffen(self.barriers + side, self.stiffness, self.scratch, &total)
    return total / self.n_bounds


cdef vectorised soften(Interior* self) noexcept nogil:
    cdef Interior own = self[0]
    cdef Py_ssize_t i
    for i in range(own.n):
        own.softness[i] = 1 / (own.weights[i] + own.stiffness[i])
    for i in range(own.size - own.n):
        own.damping[own.factor.pattern.order[i]] = own.stiffness[own.n + i]


cdef vectorised set_right_side(Interior* self, bint corrected) noexcept nogil:
    cdef double* step = self.step
    cdef const double* imbalance = self.imbalance
    cdef double left = self.left
    cdef Barrier own
    cdef Py_ssize_t i, side
    for i in range(self.size):
        step[i] = -left * imbalance[i]
    for side in range(2):
        own = self.barriers[side]
        for i in range(own.start, own.end):
            step[i] += own.sign * own.present[i] * own.reactions[i] * (own.aims[i] * corrected - 1)


cdef void solve_for_step(Interior* self) noexcept nogil:
    """The marginals are eliminated, which leaves normal equations for the multipliers."""
    cdef const SparseMatrix* matrix = self.matrix
    cdef double* step = self.step
    cdef double* scratch = self.scratch
    cdef double* rest = step + self.n
    cdef const double* softness = self.softness
    cdef const int* order = self.factor.pattern.order
    cdef Py_ssize_t i
    for i in range(self.n):
        scratch[i] = softness[i] * step[i]
    for i in range(matrix.count):
        rest[i] += row_dot(matrix, order[i], scratch)
    substitute(&self.factor, rest)
    for i in range(matrix.count):
        add_row_to(matrix, order[i], -rest[i], step)
    for i in range(self.n):
        step[i] *= softness[i]


cdef vectorised follow_step(Interior* self, bint corrected, double* fastest) noexcept nogil:
    """Find the changes of the gaps and reactions, and the largest share by which one falls."""
    cdef const double* step = self.step
    cdef double* falls = self.scratch
    cdef Barrier own
    cdef Py_ssize_t i, side
    for side in range(2):
        own = self.barriers[side]
        for i in range(own.start, own.end):
            own.gap_steps[i] = own.sign * step[i] * own.inverses[i] * own.reactions[i]
        for i in range(own.start, own.end):
            own.reaction_steps[i] = own.present[i] * (own.aims[i] * corrected - 1 - own.gap_steps[i])
            falls[i] = -min(own.gap_steps[i], own.reaction_steps[i])
        fastest[0] = max(fastest[0], largest(falls + own.start, own.end - own.start))


cdef double find_step(Interior* self, bint corrected) noexcept nogil:
    """Returns the length at which it meets a bound."""
    cdef double fastest = 0.5
    set_right_side(self, corrected)
    solve_for_step(self)
    follow_step(self, corrected, &fastest)
    return 1 / fastest


cdef vectorised aim(Interior* self, double mean, double length) noexcept nogil:
    """The further the predicted step would lower the products, the lower the aim. It also makes up for their curve."""
    cdef double* terms = self.scratch
    cdef double share, curve = 0
    cdef Barrier own
    cdef Py_ssize_t i, side
    for side in range(2):
        own = self.barriers[side]
        for i in range(own.start, own.end):
            own.aims[i] = own.gap_steps[i] * own.reaction_steps[i]
            terms[i] = own.gaps[i] * own.reactions[i]
        curve += dot(terms + own.start, own.aims + own.start, own.end - own.start)
    share = clip(1 - length + length * length * curve / (mean * self.n_bounds), 0, 1)
    mean *= share * share * share
    for side in range(2):
        own = self.barriers[side]
        for i in range(own.start, own.end):
            own.aims[i] = mean * own.inverses[i] - own.aims[i]


cdef vectorised move(Interior* self, double length) noexcept nogil:
    cdef double* x = self.x
    cdef const double* step = self.step
    cdef Barrier own
    cdef Py_ssize_t i, side
    for i in range(self.size):
        x[i] += length * step[i]
    for side in range(2):
        own = self.barriers[side]
        for i in range(own.start, own.end):
            own.gaps[i] *= 1 + length * own.gap_steps[i]
        for i in range(own.start, own.end):
            own.reactions[i] *= 1 + length * own.reaction_steps[i]
    self.left *= 1 - length


cdef int take_interior_step(Interior* self, double mean) except -1 nogil:
    soften(self)
    factorise(&self.factor, self.matrix, &self.columns, self.softness, self.damping, INFINITY, self.space)
    aim(self, mean, min(1.0, find_step(self, False)))
    move(self, min(1.0, tuning.INTERIOR_SHARE * find_step(self, True)))
    return spend(self.space, 100.0 * self.size + 10.0 * self.matrix.size)
