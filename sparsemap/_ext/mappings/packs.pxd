# What packs.h offers, with one name for both precisions.
#
# A pack holds several numbers and has the arithmetic operators. A `Pack*` points at a row of numbers, and need not
# be aligned to a pack. `like` is any such pointer, and only picks the precision.

from sparsemap._ext.base.vectors cimport Bits


cdef extern from "sparsemap/_ext/base/packs.h" nogil:
    ctypedef float Floats
    ctypedef double Doubles

    Floats all_Floats(double x)
    Doubles all_Doubles(double x)
    Floats larger_Floats(Floats a, Floats b)
    Doubles larger_Doubles(Doubles a, Doubles b)
    Floats smaller_Floats(Floats a, Floats b)
    Doubles smaller_Doubles(Doubles a, Doubles b)
    Floats root_Floats(Floats x)
    Doubles root_Doubles(Doubles x)
    Floats if_above_Floats(Floats a, Floats b, Floats value)
    Doubles if_above_Doubles(Doubles a, Doubles b, Doubles value)
    Floats unless_above_Floats(Floats a, Floats b, Floats value)
    Doubles unless_above_Doubles(Doubles a, Doubles b, Doubles value)
    Floats exponent_Floats(Floats x)
    Doubles exponent_Doubles(Doubles x)
    Floats into_exponent_Floats(Floats x)
    Doubles into_exponent_Doubles(Doubles x)
    Bits above_Floats(Floats a, Floats b)
    Bits above_Doubles(Doubles a, Doubles b)
    double sum_Floats(Floats x)
    double sum_Doubles(Doubles x)
    double max_Floats(Floats x)
    double max_Doubles(Doubles x)
    void trade_Floats(Floats* a, Floats* b, int span)
    void trade_Doubles(Doubles* a, Doubles* b, int span)


ctypedef fused Pack:
    Floats
    Doubles


cdef inline Pack all_of(const Pack* like, double x) noexcept nogil:
    if Pack is Floats:
        return all_Floats(x)
    else:
        return all_Doubles(x)


cdef inline Pack larger(Pack a, Pack b) noexcept nogil:
    """b if either is NaN."""
    if Pack is Floats:
        return larger_Floats(a, b)
    else:
        return larger_Doubles(a, b)


cdef inline Pack smaller(Pack a, Pack b) noexcept nogil:
    if Pack is Floats:
        return smaller_Floats(a, b)
    else:
        return smaller_Doubles(a, b)


cdef inline Pack root(Pack x) noexcept nogil:
    if Pack is Floats:
        return root_Floats(x)
    else:
        return root_Doubles(x)


cdef inline Pack if_above(Pack a, Pack b, Pack value) noexcept nogil:
    """The value where a > b, and 0 elsewhere."""
    if Pack is Floats:
        return if_above_Floats(a, b, value)
    else:
        return if_above_Doubles(a, b, value)


cdef inline Pack unless_above(Pack a, Pack b, Pack value) noexcept nogil:
    if Pack is Floats:
        return unless_above_Floats(a, b, value)
    else:
        return unless_above_Doubles(a, b, value)


cdef inline Pack where_above(Pack a, Pack b, Pack value, Pack otherwise) noexcept nogil:
    return if_above(a, b, value) + unless_above(a, b, otherwise)


cdef inline Pack exponent(Pack x) noexcept nogil:
    """The biased exponent of x >= 0."""
    if Pack is Floats:
        return exponent_Floats(x)
    else:
        return exponent_Doubles(x)


cdef inline Pack into_exponent(Pack x) noexcept nogil:
    """The power of two whose biased exponent is in the lowest bits of x."""
    if Pack is Floats:
        return into_exponent_Floats(x)
    else:
        return into_exponent_Doubles(x)


cdef inline Bits above(Pack a, Pack b) noexcept nogil:
    """Bit i says whether a[i] > b[i]."""
    if Pack is Floats:
        return above_Floats(a, b)
    else:
        return above_Doubles(a, b)


cdef inline void trade(Pack* a, Pack* b, int span) noexcept nogil:
    """Swap the odd runs of `span` lanes in a with the even ones in b."""
    if Pack is Floats:
        trade_Floats(a, b, span)
    else:
        trade_Doubles(a, b, span)


cdef inline double sum_of(Pack x) noexcept nogil:
    if Pack is Floats:
        return sum_Floats(x)
    else:
        return sum_Doubles(x)


cdef inline double max_of(Pack x) noexcept nogil:
    if Pack is Floats:
        return max_Floats(x)
    else:
        return max_Doubles(x)


cdef inline double min_of(Pack x) noexcept nogil:
    return -max_of(all_of(&x, 0) - x)
