/* 32 bytes of floats or of doubles, with the arithmetic operators. Without vector types a pack is one number. */
#ifndef SPARSEMAP_PACKS_H
#define SPARSEMAP_PACKS_H

#include <stdint.h>

#include "lanes.h"

#if defined(__GNUC__)
#define PACKED __attribute__((vector_size(32), aligned(4), may_alias))
#define WHERE_ABOVE(Mask, a, b) ((Mask)((a) > (b)))
#else
#define PACKED
#define WHERE_ABOVE(Mask, a, b) (-(Mask)((a) > (b)))
#endif

typedef float Floats PACKED;
typedef double Doubles PACKED;
typedef uint32_t FloatsMask PACKED;
typedef uint64_t DoublesMask PACKED;

/* Also the way to fill a pack: GCC builds a vector literal lane by lane, even inside a loop. */
#define EACH_OF_PACK(Pack, real, a, b, expression) \
    real x[sizeof(Pack) / sizeof(real)], y[sizeof(Pack) / sizeof(real)], out[sizeof(Pack) / sizeof(real)]; \
    *(Pack *)x = a; \
    *(Pack *)y = b; \
    AS_A_LOOP for (size_t i = 0; i < sizeof(Pack) / sizeof(real); i++) out[i] = (expression); \
    return *(Pack *)out

#define DEFINE_PACK(Pack, Mask, real, MANTISSA, SQRT) \
    LANES_INLINE Mask bits_of_##Pack(Pack x) { Mask out; memcpy(&out, &x, sizeof x); return out; } \
    LANES_INLINE Pack as_##Pack(Mask x) { Pack out; memcpy(&out, &x, sizeof x); return out; } \
    LANES_INLINE Pack all_##Pack(double value) { Pack zero = {0}; EACH_OF_PACK(Pack, real, zero, zero, value); } \
    LANES_INLINE Pack larger_##Pack(Pack a, Pack b) { EACH_OF_PACK(Pack, real, a, b, x[i] > y[i] ? x[i] : y[i]); } \
    LANES_INLINE Pack smaller_##Pack(Pack a, Pack b) { EACH_OF_PACK(Pack, real, a, b, x[i] < y[i] ? x[i] : y[i]); } \
    LANES_INLINE Pack root_##Pack(Pack a) { EACH_OF_PACK(Pack, real, a, a, SQRT(x[i])); } \
    LANES_INLINE Pack if_above_##Pack(Pack a, Pack b, Pack value) { \
        return as_##Pack(WHERE_ABOVE(Mask, a, b) & bits_of_##Pack(value)); \
    } \
    LANES_INLINE Pack unless_above_##Pack(Pack a, Pack b, Pack value) { \
        return as_##Pack(~WHERE_ABOVE(Mask, a, b) & bits_of_##Pack(value)); \
    } \
    LANES_INLINE Pack into_exponent_##Pack(Pack x) { return as_##Pack(bits_of_##Pack(x) << MANTISSA); } \
    LANES_INLINE Pack exponent_##Pack(Pack x) { \
        Pack unit = all_##Pack((double)(1ULL << MANTISSA)); \
        return as_##Pack(bits_of_##Pack(x) >> MANTISSA | bits_of_##Pack(unit)) - unit; \
    }

DEFINE_PACK(Floats, FloatsMask, float, 23, sqrtf)
DEFINE_PACK(Doubles, DoublesMask, double, 52, sqrt)

#if defined(__GNUC__)
typedef float FourFloats __attribute__((vector_size(16)));
#define LOW_HALF(x) ((FourFloats){x[0], x[1], x[2], x[3]})
#define HIGH_HALF(x) ((FourFloats){x[4], x[5], x[6], x[7]})
LANES_INLINE double sum_Floats(Floats x) {
    FourFloats half = LOW_HALF(x) + HIGH_HALF(x);
    return (half[0] + half[2]) + (half[1] + half[3]);
}
LANES_INLINE double max_Floats(Floats x) {
    x = larger_Floats(x, (Floats){x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]});
    return lane_max((Lanes){x[0], x[1], x[2], x[3]});
}
#if defined(__SSE2__)
LANES_INLINE unsigned long long above_Floats(Floats a, Floats b) {
    Floats mask = (Floats)(a > b);
    return (unsigned)(_mm_movemask_ps(LOW_HALF(mask)) | _mm_movemask_ps(HIGH_HALF(mask)) << 4);
}
#else
LANES_INLINE unsigned long long above_Floats(Floats a, Floats b) {
    unsigned bits = 0;
    for (int i = 0; i < 8; i++) bits |= (a[i] > b[i]) << i;
    return bits;
}
#endif
#if defined(__clang__)
#define SHUFFLE(Mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Mask, a, b, ...) __builtin_shuffle(a, b, (Mask){__VA_ARGS__})
#endif
LANES_INLINE void trade_Floats(Floats *a, Floats *b, int span) {
    Floats x = *a, y = *b;
    *a = span == 1   ? SHUFFLE(FloatsMask, x, y, 0, 8, 2, 10, 4, 12, 6, 14)
         : span == 2 ? SHUFFLE(FloatsMask, x, y, 0, 1, 8, 9, 4, 5, 12, 13)
                     : SHUFFLE(FloatsMask, x, y, 0, 1, 2, 3, 8, 9, 10, 11);
    *b = span == 1   ? SHUFFLE(FloatsMask, x, y, 1, 9, 3, 11, 5, 13, 7, 15)
         : span == 2 ? SHUFFLE(FloatsMask, x, y, 2, 3, 10, 11, 6, 7, 14, 15)
                     : SHUFFLE(FloatsMask, x, y, 4, 5, 6, 7, 12, 13, 14, 15);
}
LANES_INLINE void trade_Doubles(Doubles *a, Doubles *b, int span) {
    Doubles x = *a, y = *b;
    *a = span == 1 ? SHUFFLE(DoublesMask, x, y, 0, 4, 2, 6) : SHUFFLE(DoublesMask, x, y, 0, 1, 4, 5);
    *b = span == 1 ? SHUFFLE(DoublesMask, x, y, 1, 5, 3, 7) : SHUFFLE(DoublesMask, x, y, 2, 3, 6, 7);
}
#define sum_Doubles lane_sum
#define max_Doubles lane_max
#define above_Doubles lane_bits
#else
#define trade_Floats(a, b, span)
#define trade_Doubles(a, b, span)
#define sum_Floats(x) (x)
#define sum_Doubles(x) (x)
#define max_Floats(x) (x)
#define max_Doubles(x) (x)
#define above_Floats(a, b) ((unsigned long long)((a) > (b)))
#define above_Doubles above_Floats
#endif

#endif
