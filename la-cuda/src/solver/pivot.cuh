// What every factorisation shares: the verdict on a pivot, and division by it.
#pragma once

#include "common.cuh"

__device__ inline bool is_finite(real x) { return fabs(x) <= REAL_MAX; }

__device__ inline int cholesky_verdict(real pivot) {
    return pivot > 0 && is_finite(pivot) ? STATUS_SUCCESS : STATUS_NOT_POSITIVE_DEFINITE;
}

// A pivot of LU or QR fails when its size is at most `negligible`.
__device__ inline int rank_verdict(real pivot, real negligible) {
    if (!is_finite(pivot)) return STATUS_NOT_FINITE;
    return fabs(pivot) > negligible ? STATUS_SUCCESS : STATUS_SINGULAR;
}

// `x / divisor` from the divisor's reciprocal. The correction makes a representable quotient
// exact, so that a repeated row cancels to an exact zero.
__device__ inline real quotient(real x, real divisor, real reciprocal) {
    const real estimate = x * reciprocal;
    return fma(fma(-estimate, divisor, x), reciprocal, estimate);
}

// The first pivot that failed, if any.
struct Failure {
    int status;
    i64 pivot;

    __device__ static Failure none() { return {STATUS_SUCCESS, -1}; }

    __device__ bool failed() const { return status != STATUS_SUCCESS; }

    __device__ void note(int verdict, i64 at) {
        if (status == STATUS_SUCCESS && verdict != STATUS_SUCCESS) {
            status = verdict;
            pivot = at;
        }
    }
};

__device__ inline bool is_active(const int* active, u64 lane) { return !active || active[lane]; }
