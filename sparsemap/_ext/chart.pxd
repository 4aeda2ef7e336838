# Eisner's chart: the best scores of four kinds of span, in whatever layout suited the code that filled it.

cdef struct Table:
    double* data
    Py_ssize_t by_first, by_last  # strides


cdef struct Chart:
    Table right  # complete spans headed by their first word
    Table left  # complete spans headed by their last word
    Table right_arc  # spans under an arc from the first word to the last
    Table left_arc
    # The root's subtrees lie side by side. covered[j] is the best score of subtrees over the first j words,
    # and opened[j] that of the same up to a root child j, before its right half. read_tree fills them.
    double* covered  # n + 1 numbers
    double* opened  # room for 2 n numbers


cdef inline double span_score(const Table* table, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return table.data[first * table.by_first + last * table.by_last]


# Add the root arcs and write the best tree's heads, or return False.
cdef bint read_tree(const Chart* chart, const double* scores, int n, bint single_root, int* heads) noexcept nogil
