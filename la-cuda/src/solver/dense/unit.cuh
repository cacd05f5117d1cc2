// Arithmetic on a column that is held in a unit of its own, a power of two near its largest entry.
// Nothing there is near either end of the exponents, so none of it needs a branch.
#pragma once

#include "pivot.cuh"

// The leading word of a value's size, which sorts as the size does, with NaN highest.
#if REAL_BYTES == 8
constexpr unsigned EXPONENT_STEP = 1 << 20, EXPONENT_BIAS = 1023;

__device__ inline unsigned leading_word(real x) { return __double2hiint(x) & 0x7fffffff; }
__device__ inline real from_leading_word(unsigned word) { return __hiloint2double(word, 0); }
#define APPROXIMATE(operation, result, x) asm(operation ".approx.ftz.f64 %0, %1;" : "=d"(result) : "d"(x))
#else
constexpr unsigned EXPONENT_STEP = 1 << 23, EXPONENT_BIAS = 127;

__device__ inline unsigned leading_word(real x) { return __float_as_uint(x) & 0x7fffffff; }
__device__ inline real from_leading_word(unsigned word) { return __uint_as_float(word); }
#define APPROXIMATE(operation, result, x) asm(operation ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x))
#endif

// A power of two that is a normal number, as is its reciprocal.
struct Unit {
    unsigned exponent;

    __device__ static Unit near(unsigned word) { return {min(max(word / EXPONENT_STEP, 1u), 2 * EXPONENT_BIAS - 1)}; }

    __device__ real value() const { return from_leading_word(exponent * EXPONENT_STEP); }
    __device__ real reciprocal() const { return from_leading_word((2 * EXPONENT_BIAS - exponent) * EXPONENT_STEP); }
};

// `Reflection` of `dense.cuh`, for a column with this `head` and sum of `squares`. With `u` for the column
// whose head is replaced by `lead`, it adds `gain · (u·x) · u` to `x`.
struct UnitReflection {
    real diagonal, scale, tail_scale, lead, gain;

    // Both estimates have 20 bits, which one step of third order triples. `squares` must be a normal number.
    __device__ UnitReflection(real head, real squares) {
        real per_norm, per_lead;
        APPROXIMATE("rsqrt", per_norm, squares);
        const real rough_norm = squares * per_norm;
        APPROXIMATE("rcp", per_lead, fabs(head) + rough_norm);
        real error = fma(-rough_norm, per_norm, (real)1);
        const real growth = error * fma(error, (real)0.375, (real)0.5);
        real norm = fma(rough_norm, growth, rough_norm);
        per_norm = fma(per_norm, growth, per_norm);
        norm = fma(fma(-norm, norm, squares), (real)0.5 * per_norm, norm);

        const real sign = head < 0 ? -1 : 1;
        diagonal = -sign * norm;
        lead = fma(sign, norm, head);
        error = fma(-fabs(lead), per_lead, (real)1);
        per_lead = fma(per_lead, fma(error, error, error), per_lead);
        tail_scale = sign * per_lead;
        scale = quotient(fabs(lead), norm, per_norm);
        gain = -per_norm * per_lead;
    }
};
