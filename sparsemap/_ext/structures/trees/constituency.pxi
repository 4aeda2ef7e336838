"""Binary constituency trees, by the algorithm of Cocke, Kasami and Younger (CKY).

Spans are ordered by their last word and then by their first. They are one row, or with labels a row each.
"""


cdef inline int words_of(int n_spans) noexcept nogil:
    return <int>sqrt(2.0 * n_spans)


cdef inline Py_ssize_t stride_for(Py_ssize_t n) noexcept nogil:
    """With room for the lanes past the last span, whose values are never used.

    It is an odd number of cache lines, since a power of two would crowd a column into a few of the cache's sets.
    """
    return ((n + 11) // 8 | 1) * 8


cdef inline int part_of(Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return last * (last + 1) // 2 + first


cdef void open_span_chart(const double* scores, Py_ssize_t n, double* chart) noexcept nogil:
    """The chart is [width, first word], as Eisner's is, so that four spans go at a time."""
    cdef Py_ssize_t width, first, part
    cdef double* row
    for width in range(n):
        row, part = chart + width * stride_for(n), part_of(0, width)
        for first in range(n - width):
            row[first], part = scores[part], part + first + width + 2
        fill(row + n - width, 4, 0)


cdef vectorised fill_span_chart(const double* own, Py_ssize_t n, double* chart) noexcept nogil:
    """`own` has the score of each span, and may be the chart itself. The single words must be in place."""
    cdef Py_ssize_t width, first, _split, stride = stride_for(n)
    cdef Lanes best, other
    cdef const double* left
    cdef const double* right
    cdef const double* last_left
    cdef const double* last_right
    cdef double* row
    for width in range(1, n):
        row = chart + width * stride
        for first in range(0, n - width, 4):
            # Two maxima, from both ends inwards, so that neither waits for the other.
            left, right = chart + first, row - (stride - 1) + first
            last_left, last_right = row - stride + first, chart + first + width
            best = other = splat(-INFINITY)
            for _split in range((width + 1) // 2):
                best = larger(best, plus(load(left), load(right)))
                other = larger(other, plus(load(last_left), load(last_right)))
                left, right = left + stride, right - (stride - 1)
                last_left, last_right = last_left - stride, last_right + (stride - 1)
            store(row + first, plus(larger(best, other), load(own + width * stride + first)))


cdef inline double split_score(const double* chart, Py_ssize_t stride, int first, int width, int split) noexcept nogil:
    return chart[split * stride + first] + chart[(width - split - 1) * stride + first + split + 1]


cdef int* read_spans(const double* chart, Py_ssize_t stride, int first, int width, int* vertex) noexcept nogil:
    """Write the best subtree's spans of several words, and return the next place."""
    cdef int split, found
    cdef double score, best
    while width:
        vertex[0], vertex, found, best = part_of(first, first + width), vertex + 1, 0, -INFINITY
        for split in range(width):
            score = split_score(chart, stride, first, width, split)
            found, best = split if score > best else found, max(best, score)
        if found:
            vertex = read_spans(chart, stride, first, found, vertex)
        first, width = first + found + 1, width - found - 1
    return vertex


cdef vectorised prune_spans(Forest* forest, const Table* chart, bint* fits) noexcept nogil:
    """As `prune` for Eisner's chart. Every tree has the single words, so the forest leaves them out."""
    cdef int width, first, last
    cdef Rule halves
    memset(forest.numbers, 0, forest.n * (forest.n + 1) * sizeof(int))
    forest.sizes[0], fits[0] = Sizes(1, 0, 1), False
    reach(forest, RIGHT, 0, forest.n - 1, 0)
    for width in range(forest.n - 1, 0, -1):
        for first in range(forest.n - width):
            last = first + width
            halves = Rule(RIGHT, RIGHT, first, last - 1, 1)
            if not expand(forest, chart, RIGHT, first, last, halves, part_of(first, last)):
                return
    fits[0] = forest.sizes.splits <= tuning.SPAN_SPLITS_PER_WORD * forest.n


cdef void find_span_regrets(const double* chart, Py_ssize_t n, double* regrets) noexcept nogil:
    """The score lost by the best tree that has each span. A split passes its parent's on, with what it loses itself."""
    cdef Py_ssize_t width, first, split, left, right, stride = stride_for(n)
    cdef double best, regret
    fill(regrets, n * (n + 1) // 2, INFINITY)
    regrets[part_of(0, n - 1)] = 0
    for width in range(n - 1, 0, -1):
        for first in range(n - width):
            if chart[width * stride + first] == -INFINITY:
                continue
            best = -INFINITY
            for split in range(width):
                best = max(best, split_score(chart, stride, first, width, split))
            for split in range(width):
                regret = best - split_score(chart, stride, first, width, split)
                regret += regrets[part_of(first, first + width)]
                left, right = part_of(first, first + split), part_of(first + split + 1, first + width)
                regrets[left], regrets[right] = min(regrets[left], regret), min(regrets[right], regret)


cdef double regret_without(const double* regrets, int n, int span) noexcept nogil:
    """A tree that lacks a span has one that crosses it."""
    cdef int inner, outer, last = (<int>sqrt(8.0 * span + 1) - 1) // 2, first = span - part_of(0, last)
    cdef double least = INFINITY
    for inner in range(first, last):
        for outer in range(first):
            least = min(least, regrets[part_of(outer, inner)])
        for outer in range(last + 1, n):
            least = min(least, regrets[part_of(inner + 1, outer)])
    return least


cdef class SpanOracle(ChartOracle):
    """Trees that differ only in their spans of the null label count as one among the k best. -1 stands for no such."""

    cdef int n_labels, null_label
    cdef bint with_words  # a vertex lists the spans of single words, which every tree has
    cdef PrunedLabels pruned

    def __init__(self, int n_labels=1, int null_label=-1, bint with_words=True):
        self.n_labels, self.null_label, self.with_words = n_labels, null_label, with_words
        if n_labels > 1:
            self.pruned = PrunedLabels(SpanOracle())
        elif with_words and null_label < 0:  # the spare place of a null label is no constant part
            self.varying = SpanOracle(with_words=False)

    cdef inline int* list_words(self, int n, int* vertex) noexcept nogil:
        cdef int word
        if not self.with_words:
            return vertex
        for word in range(n):
            vertex[word] = part_of(word, word)
        return vertex + n

    cdef int constant_part(self, int index) noexcept nogil:
        return part_of(index, index)

    cdef inline int words_in(self, const Shape* shape) noexcept nogil:
        return words_of(shape.rows * shape.cols // self.n_labels)

    cdef inline double* spans_in(self, int n, const double* scores, void* scratch) noexcept nogil:
        """The scores of the spans, each with its best label."""
        return <double*>scores if self.n_labels == 1 else <double*>scratch + n * stride_for(n)

    cdef bint is_real_word(self, const Scope* scope, int word, const char* real) noexcept nogil:
        cdef int literal
        for literal in (scope.padded.literals + part_of(word, word) * self.n_labels)[:self.n_labels]:
            if real[position_of_literal(literal)]:
                return True
        return False

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        """A word is real if the span of that word alone is, and a span stays if both its ends are."""
        cdef bint as_rows = scope.padded.cols == self.n_labels
        cdef int* kept = scope.kept_rows if as_rows else scope.kept_cols
        cdef int first, last, count = 0
        for last in range(words_of(scope.padded.rows * scope.padded.cols // self.n_labels)):
            if self.is_real_word(scope, last, real):
                for first in range(last + 1):
                    if self.is_real_word(scope, first, real):
                        kept[count] = part_of(first, last)
                        count += 1
        if as_rows:
            scope.shape.rows = count
        else:
            scope.shape.cols = count

    cdef int prune(self, Scope* scope, const Input* source, Arena* arena) except -1 nogil:
        if self.n_labels > 1:
            self.pruned.take_over(scope, self.n_labels, source, arena)
        return 0

    cdef void measure(self, Shape* shape) noexcept nogil:
        """With a null label, a spare place tells the search for the k best that a bracketing can gain a span."""
        cdef int n = self.words_in(shape)
        shape.width = n - 1 + n * self.with_words + (self.null_label >= 0)
        shape.scratch = n * stride_for(n) * sizeof(double)
        if self.n_labels > 1:
            shape.scratch += shape.rows * sizeof(double)
        elif n >= tuning.PRUNED_SPAN_WORDS:
            shape.scratch += shortlist_memory(n)

    cdef bint shortlist(self, const Shape* shape, const double* scores, const int* best, void* scratch) noexcept nogil:
        cdef int n = self.words_in(shape)
        if self.n_labels > 1 or self.null_label >= 0 or n < tuning.PRUNED_SPAN_WORDS:
            return False
        cdef Table chart = Table(<double*>scratch, 1 - stride_for(n), stride_for(n))
        cdef Forest forest = forest_in(chart.data + n * stride_for(n), n)
        cdef bint fits = False
        forest.limit = tuning.WIDEST_SPAN_REGRET
        while not fits and forest.limit > tuning.NARROWEST_REGRET:
            prune_spans(&forest, &chart, &fits)
            forest.limit *= 0.6
        return fits

    cdef int best_shortlisted(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = self.words_in(shape)
        return best_on_shortlist(scores, n, self.list_words(n, vertex), <double*>scratch + n * stride_for(n))

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = self.words_in(shape)
        cdef double* chart = <double*>scratch
        cdef double* spans = self.spans_in(n, scores, scratch)
        if self.n_labels > 1:
            best_labels(scores, shape.rows, self.n_labels, spans)
        open_span_chart(spans, n, chart)
        fill_span_chart(chart, n, chart)
        if chart[(n - 1) * stride_for(n)] == -INFINITY:
            return 0
        vertex[shape.width - 1] = -1
        read_spans(chart, stride_for(n), 0, n - 1, self.list_words(n, vertex))
        if self.n_labels > 1:
            attach_labels(scores, self.n_labels, spans, vertex, shape.width)
        return 1

    cdef size_t chart_size(self, const Shape* shape) noexcept nogil:
        cdef int n = self.words_in(shape)
        return n * stride_for(n)

    cdef int list_runs(self, const Shape* shape, Run* runs) noexcept nogil:
        cdef int width, row, n = self.words_in(shape), stride = stride_for(n)
        for width in range(n):
            row = width * stride
            runs[n - 1 - width] = Run(
                row, n - width, width, 0, stride, row + 1 - stride, 1 - stride, part_of(0, width), width + 2, True
            )
        return n

    cdef void fill_values(self, const Shape* shape, const double* scores, double* chart) noexcept nogil:
        cdef int n = self.words_in(shape)
        memcpy(chart, scores, stride_for(n) * sizeof(double))
        fill_span_chart(scores, n, chart)

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        return describe_chart(program, scope)

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        cdef int span, part, k = self.n_labels, n = self.words_in(shape), count = n * (n + 1) // 2
        cdef const double* spans = self.spans_in(n, scores, scratch)
        cdef double* of_spans = doubles(arena, count)
        find_span_regrets(<double*>scratch, n, of_spans)
        if self.null_label >= 0:
            for part in range(count * k):
                if scores[part] > -INFINITY:
                    regrets[part] = of_spans[part // k] + (spans[part // k] - scores[part])
        for part in vertex[:2 * n - 1]:
            regrets[part] = min(label_regret(scores, k, part), regret_without(of_spans, n, part // k))
        if self.null_label >= 0:
            for span in range(count):
                regrets[span * k + self.null_label] = INFINITY  # so that no class is split by it
        return 0
