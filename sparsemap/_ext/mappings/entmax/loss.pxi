# The Fenchel-Young losses of entmax, and their gradients (Blondel et al. 2020).
#
# With the negative Tsallis entropy as regulariser, the loss for a target q is conjugate(scores) + regulariser(q) -
# <scores, q>, and its gradient is p - q. The target is a class or a row of probabilities. Label smoothing mixes a class
# with the uniform distribution over the visible classes (Peters and Martins 2021).

cdef enum:
    NO_GRADIENT = -1  # This replaces the probability of a class that gets no gradient


# What a target makes of a row of scores.
cdef struct LossTerms:
    double loss
    double count  # the visible classes, or the mass that the target gives them


cdef inline long long class_of(Strided gold, Py_ssize_t row) noexcept nogil:
    return (<long long*>gold.start(row))[0]


cdef inline void mark_hidden(const Vector* scores, Py_ssize_t n, Vector* p) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        put(p, i, NO_GRADIENT if get(scores, i) == -INFINITY else get(p, i))


cdef vectorised class_terms(
    const Vector* scores, Py_ssize_t n, Py_ssize_t gold, double smoothing, const Output* output, LossTerms* terms
) noexcept nogil:
    """The loss leaves out the regulariser of the smoothed target."""
    cdef Vector hidden = splat_as(scores, -INFINITY), one = splat_as(scores, 1)
    cdef Vector share = splat_as(scores, 1.0 / n)  # The plain sum of the gaps to very low scores would overflow.
    cdef Sum gaps = empty_sum(), counts = empty_sum()
    cdef Py_ssize_t i, size = n // width(scores)
    cdef double top = output.top, gold_gap = top - get(scores, gold)
    terms.loss = max(output.conjugate + gold_gap, 0.0)
    if not smoothing and terms.loss < INFINITY:
        return
    for i in range(size):
        accumulate(&gaps, i, if_above(scores[i], hidden, (splat_as(scores, top) - scores[i]) * share))
        accumulate(&counts, i, if_above(scores[i], hidden, one))
    cdef double gap = total_of(scores, gaps), count = total_of(scores, counts)
    for i in range(size * width(scores), n):
        if get(scores, i) > -INFINITY:
            gap, count = gap + (top - get(scores, i)) / n, count + 1
    if count < n:
        mark_hidden(scores, n, <Vector*>output.p)
    if terms.loss < INFINITY:
        terms.loss, terms.count = terms.loss + smoothing * (gap * (n / count) - gold_gap), count


cdef inline Vector tsallis_log(Vector q, double order) noexcept nogil:
    """(q ** order - 1) / order, for q up to 1."""
    cdef Vector logarithm, power, change, zero = splat_as(&q, 0), one = splat_as(&q, 1)
    if order == 1:
        return q - one
    if order == 0.5:
        return (square_root(larger(q, zero)) - one) * splat_as(&q, 2)
    logarithm = log_of(q)
    if order == 0:
        return logarithm
    power = exp_of(smaller(logarithm, zero) * splat_as(&q, order))
    change = power - one
    if not near_softmax(order):
        return change * splat_as(&q, 1 / order)
    # Dividing by the logarithm of the rounded power cancels its rounding error.
    return logarithm * (if_above(change * change, zero, change / log_of(power) - one) + one)


cdef vectorised probability_terms(
    const Vector* row, Vector* target, Py_ssize_t n, const Output* output, Vector* scores, LossTerms* terms
) noexcept nogil:
    """`scores` is scratch memory for a padded row, and the target has room for padding."""
    cdef Vector costs, zero = splat_as(row, 0), hidden = splat_as(row, -INFINITY), top = splat_as(row, output.top)
    cdef Vector scale, lowest = top, forbidden = zero, weight = splat_as(row, 1 / (1 + output.order))
    cdef Sum masses = empty_sum(), losses = empty_sum()
    cdef Py_ssize_t i, n_vectors = pad_vector(target, n, 0)
    copy_numbers(row, n, scores)
    pad_vector(scores, n, output.top)
    for i in range(n_vectors):
        lowest = smaller(lowest, scores[i])
        forbidden = larger(unless_above(scores[i], hidden, target[i]), forbidden)
        accumulate(&masses, i, if_above(scores[i], hidden, target[i]))
    terms.count = total_of(row, masses)
    scale = splat_as(row, 1 / max(terms.count, tolerances.SMALLEST_MASS))
    for i in range(n_vectors):
        costs = (top - scores[i]) + weight * tsallis_log(target[i] * scale, output.order)
        accumulate(&losses, i, if_above(scores[i], hidden, if_above(target[i], zero, target[i] * costs)))
    terms.loss = total_of(row, losses) + terms.count * output.conjugate
    if lane_bits(forbidden, zero):
        terms.loss += INFINITY
    if terms.loss < 0:
        terms.loss = 0
    if lane_bits(unless_above(lowest, hidden, splat_as(row, 1)), zero):
        mark_hidden(row, n, <Vector*>output.p)


cdef class LossJob(EntmaxJob):
    """The target holds classes, or probabilities in the scores' precision. Losses and any counts start as zeros."""

    cdef Strided target
    cdef View losses, counts
    cdef bint classes
    cdef double smoothing, ignored
    cdef readonly Py_ssize_t n_counted  # the rows whose class is not ignored

    def __init__(
        self, scores, mask, out, losses, counts, double alpha, alphas, target, double smoothing, double ignored
    ):
        EntmaxJob.__init__(self, scores, mask, out, alpha, alphas)
        self.wants_conjugate, self.smoothing, self.ignored = True, smoothing, ignored
        self.target, self.classes = strided(target, self.shape), target.dtype.kind == "i"
        self.losses, self.counts = rows_of(losses, self.n_rows), rows_of(counts, self.n_rows)
        if self.classes:
            self.check_classes(losses.size)

    cdef int check_classes(self, Py_ssize_t n_rows) except -1:
        cdef Py_ssize_t row
        for row in range(n_rows):
            if class_of(self.target, row) == self.ignored:
                continue
            if not 0 <= class_of(self.target, row) < self.n:
                raise ValueError(f"class targets must be at least 0 and below {self.n}, or ignore_index")
            self.n_counted += 1
        return 0

    def total(self):
        cdef double total = 0
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            total += read(self.losses.numbers(row), 0)
        return total

    cdef const void* scores_of(self, Py_ssize_t row, void* spare) noexcept nogil:
        if self.classes and class_of(self.target, row) == self.ignored:
            self.fill_output(row, NO_GRADIENT)
            return NULL
        return EntmaxJob.scores_of(self, row, spare)

    cdef void finish(self, Py_ssize_t row, const void* scores, Output* output, const Scratch* scratch) noexcept nogil:
        cdef LossTerms terms = LossTerms(0, 0)
        cdef void* target = scratch.probabilities
        cdef void* spare = scratch.selected
        if output.top == -INFINITY:
            self.fill_output(row, NO_GRADIENT)
        elif not isfinite(output.top):
            terms.loss = NAN
        elif self.classes and self.single:
            class_terms(<Floats*>scores, self.n, class_of(self.target, row), self.smoothing, output, &terms)
        elif self.classes:
            class_terms(<Doubles*>scores, self.n, class_of(self.target, row), self.smoothing, output, &terms)
        else:
            self.copy_visible(self.target, row, target)
            if self.single:
                probability_terms(<Floats*>scores, <Floats*>target, self.n, output, <Floats*>spare, &terms)
            else:
                probability_terms(<Doubles*>scores, <Doubles*>target, self.n, output, <Doubles*>spare, &terms)
        write(self.losses.numbers(row), 0, terms.loss)
        if self.counts.data:
            write(self.counts.numbers(row), 0, terms.count)


cdef vectorised class_gradient(
    const real* p, Py_ssize_t n, long long gold, double smoothing, double count, double scale, real* out
) noexcept nogil:
    cdef double share = smoothing / max(count, 1.0)
    cdef real factor = scale, uniform = share, zero = 0
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = zero if p[i] < zero else (p[i] - uniform) * factor
    if 0 <= gold < n and not p[gold] < 0:
        out[gold] = (p[gold] - share - (1 - smoothing)) * scale


cdef vectorised probability_gradient(
    const real* p, Py_ssize_t n, const real* target, real mass, real scale, real* out
) noexcept nogil:
    cdef real entry, zero = 0
    cdef Py_ssize_t i
    for i in range(n):
        entry = (p[i] * mass - target[i]) * scale
        out[i] = zero if p[i] < zero else entry


cdef class LossGradientJob(RowJob):
    """The losses' own gradient is `scale`, or else one number for each row."""

    cdef Strided scales, target, counts
    cdef bint classes
    cdef double scale, smoothing

    def __init__(self, p, out, double scale, scales, target, counts, double smoothing):
        RowJob.__init__(self, p, None, out, 2)
        self.scale = scale
        self.target, self.classes = strided(target, self.shape), target.dtype.kind == "i"
        self.scales, self.counts, self.smoothing = strided(scales, self.shape), strided(counts, self.shape), smoothing

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef void* spare = self.new_row(space)
        cdef void* spare_target = self.new_row(space)
        cdef Py_ssize_t row
        for row in range(first, end):
            if self.single:
                write_loss_gradient(self, row, <float*>self.source.contiguous(row, spare), spare_target)
            else:
                write_loss_gradient(self, row, <double*>self.source.contiguous(row, spare), spare_target)
        return 0


cdef inline void write_loss_gradient(LossGradientJob job, Py_ssize_t row, const real* p, void* spare) noexcept nogil:
    cdef real scale = job.scales.first_or(row, job.scale), count = job.counts.first_or(row, 0)
    cdef real* out = <real*>job.out.at(row, 0)
    if job.classes:
        class_gradient(p, job.n, class_of(job.target, row), job.smoothing, count, scale, out)
    else:
        probability_gradient(p, job.n, <const real*>job.target.contiguous(row, spare), count, scale, out)
