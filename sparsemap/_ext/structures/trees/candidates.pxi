"""Lists the arcs of a word that may be in use, straight from the caller's scores.

One pass finds an upper bound on each arc's score, whatever its label. Only the arcs above a word's *cutoff* are read
again, and the cutoff is lowered on demand.
"""


cdef struct Arc:
    double score  # less the top of its word
    double priced  # see set_prices.pxi
    double nudge  # see nudge_along_face
    int literal
    int head  # n for the root


cdef struct Word:
    Arc* arcs  # any from the root come first
    Arc** used  # those whose priced score is above the threshold
    int n_arcs, n_roots, n_used
    double top  # the largest bound; the next three are relative to it
    double root  # the bound of its arc from the root
    double cutoff
    double threshold
    double value  # its term in the dual


cdef struct Candidates:
    Py_ssize_t n, n_labels
    const Input* source
    const int* literals  # [dependent, head, label]; the labels of an arc are neighbours among the scores
    Arena* arena
    double* bounds  # [dependent, head]
    int* heads  # spare
    int* listed  # spare


cdef inline double top_label(const Vector* labels, Py_ssize_t n, Vector* total) noexcept nogil:
    """There must be a whole vector of them. They are also added to the total, which so keeps any NaN."""
    cdef Py_ssize_t i, size = 4 if Vector is Floats else 8, lanes = sizeof(Vector) // size
    cdef Vector top = (<const Vector*>(<const char*>labels + (n - lanes) * size))[0], own = top
    for i in range(n // lanes):
        top, own = larger(top, labels[i]), own + labels[i]
    total[0] += own
    return lane_max(top)


cdef vectorised find_bounds(const Candidates* self, double* total) noexcept nogil:
    """The total is NaN if some score is."""
    cdef Numbers scores = self.source.scores
    cdef Py_ssize_t arc, label, n_arcs = self.n * self.n, n_labels = self.n_labels
    cdef const int* literals = self.literals
    cdef double* bounds = self.bounds
    cdef double margin = self.source.margin, coldness = self.source.coldness, others = 0
    cdef Floats floats = splat_as(<Floats*>NULL, 0)
    cdef Doubles wide = splat_as(<Doubles*>NULL, 0)
    if n_labels < 8:
        for arc in range(n_arcs):
            bounds[arc] = read(scores, literals[arc * n_labels])
        for label in range(1, n_labels):
            for arc in range(n_arcs):
                others += read(scores, literals[arc * n_labels + label])
                bounds[arc] = max(bounds[arc], read(scores, literals[arc * n_labels + label]))
    elif scores.single:
        for arc in range(n_arcs):
            bounds[arc] = top_label(<const Floats*>(<float*>scores.data + literals[arc * n_labels]), n_labels, &floats)
    else:
        for arc in range(n_arcs):
            bounds[arc] = top_label(<const Doubles*>(<double*>scores.data + literals[arc * n_labels]), n_labels, &wide)
    for arc in range(n_arcs):
        bounds[arc] = (bounds[arc] + margin) * coldness
    total[0] = others + lane_sum(floats) + lane_sum(wide) - dot(bounds, bounds, n_arcs)


cdef int open_candidates(Candidates* self, const Scope* scope, const Input* source, Arena* arena) except -1 nogil:
    """Returns 0 if some score is NaN."""
    cdef Py_ssize_t n = scope.shape.rows, cols = scope.shape.cols
    cdef double total
    self[0] = Candidates(
        n, cols // n, source, scope.literals, arena, doubles(arena, n * n), ints(arena, n + 1), ints(arena, cols)
    )
    find_bounds(self, &total)
    return total == total


cdef vectorised fill_arcs(const Candidates* self, Py_ssize_t index, int n_heads, Word* word) noexcept nogil:
    cdef Input source = self.source[0]
    cdef const int* literals = self.literals + index * self.n * self.n_labels
    cdef Arc* arc = word.arcs
    cdef int head, literal, count = 1
    cdef double score
    word.n_roots = 0
    for head in self.heads[:n_heads]:
        self.listed[0] = literals[head * self.n_labels]
        if self.n_labels > 1:
            count = list_labels(&source, literals + head * self.n_labels, self.n_labels, self.listed)
        for literal in self.listed[:count]:
            score = input_score(&source, literal) - word.top
            arc[0] = Arc(score, score, 0, literal, self.n if head == index else head)
            # Labels far under the cutoff are left out like arcs, but the root has no cutoff.
            arc += score > (-INFINITY if head == index else word.cutoff)
        if head == index:
            word.n_roots = arc - word.arcs
    word.n_arcs = arc - word.arcs


cdef int list_arcs(const Candidates* self, Py_ssize_t index, double cutoff, bint with_root, Word* word) except -1 nogil:
    """The arcs are left without prices, and none is in use."""
    cdef double* bounds = self.bounds + index * self.n
    cdef double root = bounds[index]
    self.heads[0], bounds[index] = index, -INFINITY
    cdef int n_heads = with_root + list_above(bounds, 0, self.n, word.top + cutoff, self.heads + with_root)
    cdef size_t room = n_heads * self.n_labels
    word.arcs = <Arc*>take(self.arena, room * (sizeof(Arc) + sizeof(Arc*)))
    word.used, word.cutoff, word.n_used, bounds[index] = <Arc**>(word.arcs + room), cutoff, 0, root
    fill_arcs(self, index, n_heads, word)
    return 0
