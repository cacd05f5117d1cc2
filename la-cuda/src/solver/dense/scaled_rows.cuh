// The review of QR for rows of very different sizes, as in la-core's `solver::rounding`. The whole block takes part.
#pragma once

#include "balance.cuh"
#include "pivoted_qr.cuh"

// Whether the rows that are not zero have largest entries of like size, and so have the columns.
__device__ bool is_well_scaled(const real* matrix, u64 m, u64 n) {
    real largest = 0, least = REAL_MAX;
    const auto note = [&](real size) {
        largest = fmax(largest, size);
        if (size > 0) least = fmin(least, size);
    };
    for (u64 i = threadIdx.x; i < m; i += blockDim.x) {
        real size = 0;
        for (u64 j = 0; j < n; ++j) size = fmax(size, fabs(matrix[INPUT_INDEX(i, j, m, n)]));
        note(size);
    }
    for (u64 j = threadIdx.x / 32; j < n; j += blockDim.x / 32) {
        real size = 0;
        for (u64 i = threadIdx.x % 32; i < m; i += 32) size = fmax(size, fabs(matrix[INPUT_INDEX(i, j, m, n)]));
        note(warp_max(size));
    }
    return __syncthreads_and(least >= block_max(largest) / PIVOTING_GAIN);
}

// The largest amplification of any pivot of `upper`, if every column has errors as large as the largest column's,
// when each is measured in its unit. `vectors` is working memory for `n` rows.
__device__ real plain_amplification(Strided upper, u64 n, const real* units, real* vectors) {
    real largest_norm = 0, largest = 0;
    for (u64 k = threadIdx.x; k < n; k += blockDim.x)
        largest_norm = fmax(largest_norm, norm_of(k + 1, [&](u64 i) { return upper(i, k); }) / units[k]);
    largest_norm = block_max(largest_norm);
    for (u64 k = threadIdx.x; k < n; k += blockDim.x) {
        const real squares = squared_column_norm(upper, k, [&](u64 j) { return largest_norm * units[j]; }, vectors + k * n);
        largest = is_finite(squares) ? fmax(largest, squares) : real_infinity();
    }
    return sqrt(block_max(largest));
}

// Says whether pivoted factors of `matrix` are sound and much better than the plain ones, and if so leaves them in
// `qr`. Unless they failed, the plain ones are in `qr.a` at the start. `units` is working memory for a row.
__device__ bool pivot_if_better(const Dense& job, const real* matrix, const PivotedQr& qr, bool plain_failed, real* units) {
    const u64 m = qr.m, n = qr.n;
    // The row order has 32 bits for each row.
    if (m >> 32 || (!plain_failed && is_well_scaled(matrix, m, n))) return false;
    balance(matrix, m, n, qr.row_errors, units, qr.errors);
    for (u64 j = threadIdx.x; j < n; j += blockDim.x) units[j] = ldexp((real)1, (int)round(units[j]));
    __syncthreads();
    const real to_beat = plain_failed ? real_infinity() : plain_amplification(Strided{qr.a, 1, m}, n, units, qr.errors);
    if (to_beat < (real)job.screen_limit) return false;
    // The columns keep the units that they came in, unless the balanced ones are much better.
    const real balanced = qr.factor(matrix, units), as_given = qr.factor(matrix, nullptr);
    const real best = balanced * PIVOTING_GAIN < as_given ? qr.factor(matrix, units) : as_given;
    return best * PIVOTING_GAIN < to_beat;
}

// `A = QR` without judging its pivots. These are the factors that a pivoted lane shows.
__device__ void qr_of_any_rank(real* a, u64 m, u64 n, real* scales) {
    for (u64 k = 0; k < n; ++k) {
        real above;
        const Reflection reflection = find_reflection(a, m, k, above);
        if (fabs(reflection.diagonal) >= REAL_MIN) apply_reflection(a, m, n, k, reflection, scales, reflection_width(m, n));
        else if (threadIdx.x == 0) scales[k] = 0;
    }
}
