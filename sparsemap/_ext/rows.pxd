# A sparse matrix that grows a row at a time: `reserve`, `append` each entry, then `close_row`.

from sparsemap._ext.workspace cimport Arena, enlarged, ints


cdef struct Entry:
    int index
    double coefficient


cdef struct Rows:
    int count
    int size  # entries so far, the open row's included
    int* starts  # row i is entries[starts[i]:starts[i + 1]]
    int* tags  # one number for each row; its meaning is the owner's
    Entry* entries
    int row_capacity
    Py_ssize_t entry_capacity
    Arena* arena


cdef inline int open_rows(Rows* rows, Arena* arena) except -1 nogil:
    rows.arena = arena
    rows.count = rows.size = rows.entry_capacity = 0
    rows.entries = NULL
    rows.row_capacity = 32
    rows.starts = ints(arena, rows.row_capacity + 1)
    rows.tags = ints(arena, rows.row_capacity)
    rows.starts[0] = 0
    return 0


cdef inline int reserve(Rows* rows, Py_ssize_t entries) except -1 nogil:
    if rows.size + entries > rows.entry_capacity:
        rows.entry_capacity = max(256, 2 * rows.entry_capacity, rows.size + entries)
        rows.entries = <Entry*>enlarged(
            rows.arena, rows.entries, rows.size * sizeof(Entry), rows.entry_capacity * sizeof(Entry)
        )
    return 0


cdef inline void append(Rows* rows, int index, double coefficient) noexcept nogil:
    rows.entries[rows.size].index = index
    rows.entries[rows.size].coefficient = coefficient
    rows.size += 1


cdef inline int close_row(Rows* rows, int tag) except -1 nogil:
    cdef size_t used = rows.count * sizeof(int)
    if rows.count == rows.row_capacity:
        rows.row_capacity *= 2
        rows.starts = <int*>enlarged(rows.arena, rows.starts, used + sizeof(int), 2 * used + sizeof(int))
        rows.tags = <int*>enlarged(rows.arena, rows.tags, used, 2 * used)
    rows.tags[rows.count] = tag
    rows.count += 1
    rows.starts[rows.count] = rows.size
    return 0


cdef inline double row_dot(const Rows* rows, int row, const double* x) noexcept nogil:
    cdef const Entry* entry = rows.entries + rows.starts[row]
    cdef const Entry* last = rows.entries + rows.starts[row + 1] - 1
    cdef double even = 0, odd = 0
    while entry < last:
        even += entry[0].coefficient * x[entry[0].index]
        odd += entry[1].coefficient * x[entry[1].index]
        entry += 2
    return even + odd + (entry.coefficient * x[entry.index] if entry == last else 0)


cdef inline void add_entries(const Entry* entry, const Entry* end, double scale, double* x) noexcept nogil:
    cdef Py_ssize_t a, b, c, d
    while entry + 4 <= end:  # as in add_at
        a, b, c, d = entry[0].index, entry[1].index, entry[2].index, entry[3].index
        x[a] += scale * entry[0].coefficient
        x[b] += scale * entry[1].coefficient
        x[c] += scale * entry[2].coefficient
        x[d] += scale * entry[3].coefficient
        entry += 4
    while entry < end:
        x[entry.index] += scale * entry.coefficient
        entry += 1


cdef inline void add_row_to(const Rows* rows, int row, double scale, double* x) noexcept nogil:
    add_entries(rows.entries + rows.starts[row], rows.entries + rows.starts[row + 1], scale, x)
