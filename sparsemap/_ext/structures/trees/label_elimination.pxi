"""SparseMAP over a lone labelled structure, by an active set that sees no labels.

Given the mass m of a plain part, its labels share it as in sparsemax: each gets its score less a threshold, if that is
positive. The threshold is also the objective's slope in m. While k labels are in use it is their mean score less m / k,
so the plain part acts as one with that score and a weight of 1 / k. That is its *piece*.

Newton's method solves with one piece for each plain part, and then moves each to the piece of its new mass. The active
set keeps its vertices meanwhile. It needs none for the choice among labels, which is most of the face.
"""


cdef struct Eliminator:
    Projector base
    ChartSolver* solver  # over the plain parts
    ActiveSet* labelled  # NULL unless it has taken over
    const Labels* labels
    const double* scores
    # For each plain part:
    double* tops  # its best label's score
    double* masses  # where its piece was chosen
    double* piece_scores
    double* piece_weights
    double* solved  # its mass under those pieces


cdef struct Piece:
    double mean  # of the scores in use, less the top one
    double weight


cdef inline Piece piece_at(const Eliminator* self, int plain, double mass) noexcept nogil:
    """The algorithm of Michelot (1986), from a threshold that is too low. Any piece gives one, so it takes the last."""
    cdef const int* starts = self.labels.starts
    cdef double score, total, count, top = self.tops[plain], weight = self.piece_weights[plain]
    cdef double threshold = min(self.piece_scores[plain] - top - mass * weight, 0.0)
    cdef Piece piece = Piece(0, 1)
    if starts[plain + 1] - starts[plain] == 1 or top == -INFINITY:
        return piece
    while True:
        total = count = 0
        for score in self.scores[starts[plain]:starts[plain + 1]]:
            total += max(score - top, threshold) * (score - top >= threshold)
            count += score - top >= threshold
        piece = Piece(total / count, 1 / count)
        if piece.weight == weight or count == 1:
            return piece
        weight, threshold = piece.weight, min(max(threshold, piece.mean - mass * piece.weight), 0.0)


cdef inline double threshold_at(const Eliminator* self, int plain, double mass) noexcept nogil:
    """Less the top score."""
    cdef Piece piece = piece_at(self, plain, mass)
    return piece.mean - mass * piece.weight


cdef inline void move_piece(Eliminator* self, int plain, double mass) noexcept nogil:
    cdef Piece piece = piece_at(self, plain, mass)
    self.masses[plain], self.piece_weights[plain] = mass, piece.weight
    self.piece_scores[plain] = self.tops[plain] + piece.mean


cdef double understatement(const Eliminator* self) noexcept nogil:
    """How far the pieces' slopes fall short of the true ones, in all. It bounds what they add to the duality gap."""
    cdef double mass, total = 0
    cdef Piece piece
    cdef int plain
    for plain in range(self.labels.count):
        mass = self.solved[plain]
        if mass != self.masses[plain]:
            piece = piece_at(self, plain, mass)
            if piece.weight != self.piece_weights[plain]:
                total += (self.tops[plain] + piece.mean - self.piece_scores[plain]) + mass * (
                    self.piece_weights[plain] - piece.weight
                )
    return total


cdef double step_length(const Eliminator* self) noexcept nogil:
    """Towards the new masses. Full steps can go round in a circle, so this one halves until the slope is not negative.

    The pieces' own slope along the step is that of a parabola with its top at the new masses.
    """
    cdef double change, slope, length = 1
    cdef int plain
    while length > tuning.SHORTEST_PIECE_STEP:
        slope = 0
        for plain in range(self.labels.count):
            change = self.solved[plain] - self.masses[plain]
            if change != 0:
                slope += change * (
                    (self.tops[plain] - self.piece_scores[plain]) + self.piece_weights[plain] * self.solved[plain]
                    + threshold_at(self, plain, self.masses[plain] + length * change)
                )
        if slope >= 0:
            break
        length *= 0.7
    return length


cdef int solve_by_pieces(Eliminator* self) except -1 nogil:
    cdef Projector* solver = &self.solver.base
    cdef double error = tuning.FIRST_PIECE_ERROR * solver.scope.shape.width, length = 1
    cdef int plain, status, turn
    for turn in range(tuning.PIECE_ROUNDS):
        # Pieces that are still wrong are not worth a precise solve.
        solver.tolerance = max(self.base.tolerance, tuning.PIECE_GAP_SHARE * error * (error > tuning.LAST_PIECE_ERROR))
        status = solver.project(solver, self.piece_scores, self.solved)
        self.base.iterations += solver.iterations
        if status != SOLVED:
            return status
        error = understatement(self)
        self.base.gap = solver.gap + max(error, 0.0)
        if solver.tolerance == self.base.tolerance and error <= self.base.tolerance:
            return SOLVED
        if error > self.base.tolerance:
            if turn >= tuning.FULL_PIECE_STEPS:
                length = step_length(self)
            for plain in range(self.labels.count):
                if self.solved[plain] != self.masses[plain]:
                    move_piece(self, plain, (1 - length) * self.masses[plain] + length * self.solved[plain])
            if self.solver.active_set != NULL:
                reweigh(self.solver.active_set)
    return STOPPED


cdef int open_pieces(Eliminator* self, const double* scores) except -1 nogil:
    cdef Workspace* space = self.base.space
    cdef const int* starts = self.labels.starts
    cdef Py_ssize_t plain, count = self.labels.count
    cdef Scope* scope = <Scope*>take(&space.item, sizeof(Scope))
    self.scores, self.tops = scores, doubles(&space.item, 5 * count)
    self.masses, self.solved = self.tops + count, self.tops + 2 * count
    self.piece_scores, self.piece_weights = self.tops + 3 * count, self.tops + 4 * count
    for plain in range(count):
        self.tops[plain] = largest(scores + starts[plain], starts[plain + 1] - starts[plain])
        self.masses[plain], self.piece_scores[plain], self.piece_weights[plain] = 0, self.tops[plain], 1
        if 2 * (starts[plain + 1] - starts[plain]) > self.labels.n_labels:
            move_piece(self, plain, tuning.FIRST_MASS)
    scope[0] = self.labels.plain
    scope.extra_marginals = self.base.scope.extra_marginals
    self.solver = new_chart_solver(scope, space, self.piece_weights)
    self.solver.room = self.base.scope.shape.cols
    return 0


cdef int project_labelled(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Eliminator* self = <Eliminator*>base
    cdef const int* starts = self.labels.starts
    cdef int plain, i, status = STOPPED
    cdef double threshold
    cdef Projector* other
    base.iterations = 0
    if base.limit < 0:
        open_pieces(self, scores)
        status = solve_by_pieces(self)
    if status == STOPPED:
        self.labelled = new_active_set(base.scope, base.space, base.weights)
        other = &self.labelled.base
        other.tolerance, other.limit, other.alone = base.tolerance, base.limit, True
        status = other.project(other, scores, marginals)
        base.iterations, base.gap = base.iterations + other.iterations, other.gap
    elif status == SOLVED:
        fill(marginals, base.scope.shape.cols, 0)
        for plain in range(self.labels.count):
            if self.solved[plain] > 0:
                threshold = threshold_at(self, plain, self.solved[plain])
                for i in range(starts[plain], starts[plain + 1]):
                    marginals[i] = max((scores[i] - self.tops[plain]) - threshold, 0.0)
    return status


cdef int add_label_cell(Eliminator* self, Face* face, int plain, int variable, const int* positions) except -1 nogil:
    """The labels in use trade mass among themselves, and each has an equal share of the plain part's change."""
    cdef Piece piece = piece_at(self, plain, self.masses[plain])
    cdef double threshold = min(piece.mean - self.masses[plain] * piece.weight, 0.0)
    cdef int i, first = face.size
    for i in range(self.labels.starts[plain], self.labels.starts[plain + 1]):
        if self.scores[i] - self.tops[plain] >= threshold:
            add_variable(face, 1, positions[i])
    close_cell(face, GROUP, first)
    if variable >= 0:
        for i in range(first, face.size):
            reserve(&face.lifts, 1)
            append(&face.lifts, variable, 1.0 / (face.size - first))
            close_row(&face.lifts, face.positions[i])
    return 0


cdef int finish_labelled(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Eliminator* self = <Eliminator*>base
    if self.labelled != NULL:
        return self.labelled.base.finish(&self.labelled.base, face, positions, slots, tie)
    cdef Projector* solver = &self.solver.base
    cdef int plain, count = self.labels.count
    cdef int* nowhere = <int*>memset(ints(&base.space.temp, count), -1, count * sizeof(int))
    cdef int* variables = ints(&base.space.temp, count)
    # The plain parts are variables too, which the program has not made room for.
    open_face(face, &base.space.item, base.scope.shape.cols + count + base.scope.extra_size, count + 1)
    solver.finish(solver, face, nowhere, variables, tie)
    for plain in range(count):
        if variables[plain] >= 0 or self.solved[plain] > 0:
            add_label_cell(self, face, plain, variables[plain], positions)
    return 0


cdef Projector* new_eliminator(Scope* scope, Workspace* space, const double* weights) except NULL nogil:
    """Only for a lone factor with a penalty, so it projects once and needs no `add_face`."""
    cdef Eliminator* self = <Eliminator*>new_projector(sizeof(Eliminator), scope, space, weights)
    self.base.project, self.base.finish, self.labels = project_labelled, finish_labelled, labels_of(&scope.shape)
    return &self.base
