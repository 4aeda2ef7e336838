"""Dependency trees over [dependent, head] scores with the root arc on the diagonal.

With labels, each arc is a run of columns, one for each label.
"""


cdef bint all_claimed(const Program* program, int n, int cols, int start) noexcept nogil:
    """Whether the variables from `start` on are n counts of their own, so that none is negated or repeated."""
    cdef int word
    for word in range(n):
        if program.blocks[program.block_of[start + word * cols]].kind != COUNT:
            return False
    return True


cdef class TreeOracle(ChartOracle):
    cdef bint projective
    cdef bint single_root
    cdef bint siblings
    cdef PrunedLabels pruned  # for a projective tree with labels

    def __init__(self, bint projective, bint single_root, bint siblings=False, bint labelled=False):
        self.projective, self.single_root, self.siblings = projective, single_root, siblings
        self.solves_alone = not projective
        if labelled and projective:
            self.pruned = PrunedLabels(TreeOracle(projective, single_root, siblings))

    cdef inline size_t search_scratch(self, size_t n) noexcept nogil:
        if self.siblings:
            return sibling_scratch(n)
        return eisner_scratch(n) if self.projective else arborescence_scratch(n)

    cdef inline double* arcs_in(self, const Shape* shape, const double* scores, void* scratch) noexcept nogil:
        """The scores of the arcs, each with its best label."""
        if shape.cols == shape.rows:
            return <double*>scores
        return <double*>(<char*>scratch + self.search_scratch(shape.rows))

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        """A word that has no real arc goes, both as a dependent and as a head."""
        cdef int j, n_labels = scope.padded.cols // scope.padded.rows
        drop_padded_rows(scope, real, 1)
        scope.shape.cols = scope.shape.rows * n_labels
        for j in range(scope.shape.cols):
            scope.kept_cols[j] = scope.kept_rows[j // n_labels] * n_labels + j % n_labels

    cdef int locate_extra(self, const Scope* scope, int array, int start, int size, int* positions) noexcept nogil:
        return locate_siblings(scope, self.single_root, start, size, positions)

    cdef int solve_alone(self, Program* program, Scope* scope, Face* face, Effort* effort) except -1 nogil:
        return solve_lone_tree(program, scope, self.single_root, face, effort) if effort.limit < 0 else STOPPED

    cdef int prune(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil:
        if self.pruned is not None and scope.shape.cols > scope.shape.rows:
            self.pruned.take_over(scope, scope.shape.cols // scope.shape.rows, source, arena)
        return 0

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.scratch = shape.rows, self.search_scratch(shape.rows)
        shape.extra_width = shape.rows if self.siblings else 0
        if shape.cols > shape.rows:
            shape.scratch += <size_t>shape.rows * shape.rows * sizeof(double)
        elif self.projective and shape.rows >= tuning.PRUNED_WORDS:
            shape.scratch += shortlist_memory(shape.rows)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef bint found
        cdef int word, n = shape.rows, n_labels = shape.cols // n
        cdef double* arcs = self.arcs_in(shape, scores, scratch)
        if n_labels > 1:
            best_labels(scores, n * n, n_labels, arcs)
        if self.siblings:
            found = best_with_siblings(arcs, extra, n, self.single_root, vertex, scratch)
        elif self.projective:
            found = best_projective(arcs, n, self.single_root, vertex, scratch)
        else:
            found = best_arborescence(arcs, n, self.single_root, vertex, scratch)
        if not found:
            return 0
        for word in range(n):
            vertex[word] += word * n
        if n_labels > 1:
            attach_labels(scores, n_labels, arcs, vertex, n)
        return 1

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        if self.siblings:
            return 0
        cdef int word, head, n = shape.rows, n_labels = shape.cols // n
        cdef const double* arcs = self.arcs_in(shape, scores, scratch)
        cdef double* of_heads = doubles(arena, n)
        cdef double* totals = doubles(arena, <size_t>n * n)
        cdef int* heads = ints(arena, n)
        cdef Chart chart = full_chart(n, scratch)
        for word in range(n):
            heads[word] = vertex[word] // n_labels - word * n
        if self.projective:
            score_arcs(&chart, arcs, n, self.single_root, totals, doubles(arena, 4 * <size_t>n * n + 2 * n + 1))
            for word in range(n):
                head = heads[word]
                of_heads[word] = totals[word * n + head] - best_other(totals + word * n, n, head)
        else:
            bound_head_regrets(arcs, n, heads, scratch, of_heads, arena)
        for word in range(n):
            regrets[vertex[word]] = min(label_regret(scores, n_labels, vertex[word]), of_heads[word])
        return 0

    cdef bint shortlist(self, const Shape* shape, const double* scores, const int* best, void* scratch) noexcept nogil:
        if not self.projective or self.siblings or shape.rows < tuning.PRUNED_WORDS or shape.cols > shape.rows:
            return False
        cdef Chart chart = full_chart(shape.rows, scratch)
        cdef void* memory = <char*>scratch + eisner_scratch(shape.rows)
        return make_shortlist(&chart, shape.rows, self.single_root, memory)

    cdef int best_shortlisted(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = shape.rows
        cdef void* memory = <char*>scratch + eisner_scratch(n)
        return best_on_shortlist(scores, n, vertex, memory)

    cdef size_t chart_size(self, const Shape* shape) noexcept nogil:
        """Sibling scores belong to splits, which would leave Newton's steps without curvature."""
        return 0 if self.siblings else eisner_scratch(shape.rows) // sizeof(double)

    cdef int list_runs(self, const Shape* shape, Run* runs) noexcept nogil:
        return list_projective_runs(shape.rows, self.single_root, runs)

    cdef void fill_values(self, const Shape* shape, const double* scores, double* chart) noexcept nogil:
        fill_projective(scores, shape.rows, self.single_root, chart)

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef int word, label, n = scope.shape.rows, cols = scope.shape.cols, n_labels = cols // n, start = program.size
        cdef int* roots
        if self.projective:
            return describe_chart(program, scope)
        for word in range(n):
            add_count(program, scope.literals + word * cols, cols, 1, 1)
        scope.start = start if program.size == start + n * cols and all_claimed(program, n, cols, start) else -1
        if self.single_root:
            roots = ints(&program.space.item, cols)
            for word in range(n):
                for label in range(n_labels):
                    roots[word * n_labels + label] = scope.literals[word * (cols + n_labels) + label]
            add_row(program, roots, NULL, cols, 1, 1, INFINITY)
        scope.lazy = True
        return 1

    cdef int add_violated(self, Program* program, Scope* scope, double slack) except -1 nogil:
        return add_violated_sets(program, scope, slack)
