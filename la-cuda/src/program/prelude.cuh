// What generated lane programs call.
#pragma once
#include "common.cuh"

#define INLINE __device__ __forceinline__

// These round each result on its own: the compiler may not fuse them.
INLINE float add(float a, float b) { return __fadd_rn(a, b); }
INLINE float sub(float a, float b) { return __fsub_rn(a, b); }
INLINE float mul(float a, float b) { return __fmul_rn(a, b); }
INLINE double add(double a, double b) { return __dadd_rn(a, b); }
INLINE double sub(double a, double b) { return __dsub_rn(a, b); }
INLINE double mul(double a, double b) { return __dmul_rn(a, b); }

INLINE real mul_or_zero(real a, real b) { return (a == 0 || b == 0) ? (real)0 : mul(a, b); }
INLINE real smaller(real a, real b) { return (a < b || a != a) ? a : b; }
INLINE real larger(real a, real b) { return (a > b || a != a) ? a : b; }

INLINE i64 to_int(real a) {
    if (a != a) return 0;
    if (a >= (real)9223372036854775808.0) return 9223372036854775807LL;
    return a <= (real)-9223372036854775808.0 ? -9223372036854775807LL - 1 : (i64)a;
}

INLINE float exponential(float a) { return expf(a); }

INLINE double power_of_two(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

// (exp(r) − 1 − r)/r², from `scripts/coefficients.py`. In constant memory they are operands that need no loading.
__constant__ double EXP[10] = {
    2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06, 2.4801521057868204e-05,
    0.00019841269863171557, 0.0013888888917367081, 0.008333333333330039, 0.041666666666623824,
    0.16666666666666669, 0.5000000000000001,
};

// CUDA's own `exp` branches, which keeps the compiler from overlapping the long chains of several.
// This is 2ᵏ times a polynomial in the rest.
INLINE double exponential(double a) {
    constexpr double LOG2_E = 1.4426950408889634, LN2_HIGH = 0.6931471805599453, LN2_LOW = 2.3190468138462996e-17;
    // Adding this leaves the nearest integer in the low word.
    constexpr double ROUNDER = 6755399441055744.0;
    // Changing the high word is enough to bring a huge argument to about 1024.
    const double bounded = __hiloint2double(__double2hiint(fabs(a) > 1024.0 ? copysign(1024.0, a) : a), __double2loint(a));
    const double shifted = fma(bounded, LOG2_E, ROUNDER), k = sub(shifted, ROUNDER);
    const double rest = fma(k, -LN2_LOW, fma(k, -LN2_HIGH, bounded));
    double remainder = EXP[0];
#pragma unroll
    for (int term = 1; term < 10; term++) remainder = fma(remainder, rest, EXP[term]);
    const double series = fma(fma(remainder, rest, 1.0), rest, 1.0);
    // Two factors reach the subnormal numbers and infinity with one rounding.
    const int exponent = __double2loint(shifted), half = exponent >> 1;
    return mul(mul(series, power_of_two(half)), power_of_two(exponent - half));
}

INLINE float rough_recip(float a) {
    float reciprocal;
    asm("rcp.approx.f32 %0, %1;" : "=f"(reciprocal) : "f"(a));
    return reciprocal;
}

INLINE float rough_log2(float a) { return __log2f(a); }
INLINE float rough_exp2(float a) { return exp2f(a); }

// The double forms work on the high word, to stay off the double-precision units.

// Negating the exponent is within 6% of the reciprocal; one cubic step gives 0.02%.
INLINE double rough_recip(double a) {
    double guess = __hiloint2double(0x7fde6238 - __double2hiint(a), 0);
    double error = fma(-a, guess, 1.0);
    return fma(fma(error, error, error), guess, guess);
}

INLINE double rough_log2(double a) {
    int high = __double2hiint(a) & 0x7fffffff;
    float mantissa = __int_as_float(0x3f800000 | ((high & 0xfffff) << 3));
    return (double)(__log2f(mantissa) + (float)((high >> 20) - 1023));
}

INLINE double rough_exp2(double a) { return (double)exp2f((float)a); }

// Whether a worker has used a bad index. A `bool` would be packed into half a register at every access.
typedef u32 Flag;

// A worker's part of an array. Scratch is interleaved across workers, so it has a pitch.
template <typename Cell, typename Value>
struct Slice {
    Cell *start;
    u64 len;
    u64 pitch;
    // Whether every worker's slice starts at a multiple of 16 bytes.
    bool is_aligned;

    INLINE Value load(i64 index, Value missing, Flag &faulted) const {
        if ((u64)index < len) return (Value)start[index * pitch];
        faulted = true;
        return missing;
    }

    template <typename Stored>
    INLINE void store(i64 index, Stored value, Flag &faulted) const {
        if ((u64)index < len) start[index * pitch] = (Cell)value;
        else faulted = true;
    }

    INLINE void clear() const {
        for (u64 index = 0; index < len; index++) start[index * pitch] = 0;
    }
};

// Consecutive elements of an input, which are loaded 16 bytes at a time where they are aligned.
template <int LEN>
struct Run {
    static constexpr int WIDTH = 16 / REAL_BYTES;
    struct alignas(16) Wide {
        real values[WIDTH];
    };

    real values[LEN];

    INLINE Run(const Slice<const real, real> &slice, i64 first, Flag &faulted) {
        const u64 wide_starts = slice.is_aligned && slice.len >= LEN ? slice.len - LEN + 1 : 0;
        if ((u64)first < wide_starts && (u32)first % WIDTH == 0) {
#pragma unroll
            for (int k = 0; k < LEN; k += WIDTH) {
                const Wide wide = *(const Wide *)(slice.start + first + k);
#pragma unroll
                for (int j = 0; j < WIDTH; j++) values[k + j] = wide.values[j];
            }
        } else {
#pragma unroll
            for (int k = 0; k < LEN; k++) values[k] = slice.load((i64)((u64)first + k), real_nan(), faulted);
        }
    }
};

// An array bound at launch.
template <typename Cell>
struct Bound {
    Lanes<Cell> lanes;
    u64 item_stride;
    u64 len;

    // la-core has checked that `len` is at least `LEAST_LEN`. Telling the compiler removes the checks below that.
    template <typename Value, bool MAY_REPEAT, u64 LEAST_LEN>
    INLINE Slice<Cell, Value> slice(u64 lane, u64 item) const {
        Cell *const start = (MAY_REPEAT ? lanes.lane(lane) : lanes.data + lane * lanes.stride) + item * item_stride;
        const bool is_aligned = ((u64)lanes.data | (lanes.stride | item_stride) * sizeof(Cell)) % 16 == 0;
        return {start, len > LEAST_LEN ? len : LEAST_LEN, 1, is_aligned};
    }
};

// The workers of one launch: `count` of those from `first` on, in order or as listed in `resumed`.
// A worker that uses up its `budget` of rounds saves its state and joins `waiting`.
struct Window {
    u64 first;
    u64 count;
    Divisor items;
    u64 pitch;
    u64 *workspace;
    const u32 *resumed;
    u32 *waiting;
    u32 *waiting_count;
    int budget;
    int sparse_cost;

    // Word `k` of every worker's scratch and saved state.
    INLINE u64 *row(u64 k) const { return workspace + k * pitch; }
};

// The state of a worker that is set aside takes one word for each value.
INLINE u64 to_word(float a) { return __float_as_uint(a); }
INLINE u64 to_word(double a) { return (u64)__double_as_longlong(a); }
INLINE u64 to_word(i64 a) { return (u64)a; }
INLINE u64 to_word(bool a) { return a; }
INLINE u64 to_word(u32 a) { return a; }
INLINE void from_word(float &a, u64 word) { a = __uint_as_float((unsigned)word); }
INLINE void from_word(double &a, u64 word) { a = __longlong_as_double((i64)word); }
INLINE void from_word(i64 &a, u64 word) { a = (i64)word; }
INLINE void from_word(u32 &a, u64 word) { a = (u32)word; }
INLINE void from_word(bool &a, u64 word) { a = word != 0; }
