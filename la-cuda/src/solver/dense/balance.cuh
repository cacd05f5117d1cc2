// The scales of the rows and of the columns of a matrix, each regardless of the others, as in la-core's
// `solver::rounding`. The whole block takes part.
#pragma once

#include "dense.cuh"
#include "pivot.cuh"

// The mean of those of `n` values that are finite, or `otherwise` if none is.
template <class Value> __device__ real finite_mean(u64 n, Value value, real otherwise) {
    real sum = 0, count = 0;
    for (u64 i = 0; i < n; ++i) {
        const real x = value(i);
        if (!is_finite(x)) continue;
        sum += x;
        count += 1;
    }
    return count > 0 ? sum / count : otherwise;
}

// Writes the binary logarithm of each column's scale, and of each row's largest entry once the columns are
// divided by their scales. `logs` is working memory for a matrix.
__device__ void balance(const real* matrix, u64 m, u64 n, real* rows, real* columns, real* logs) {
    for (u64 at = threadIdx.x; at < m * n; at += blockDim.x) logs[at] = log2(fabs(matrix[INPUT_INDEX(at % m, at / m, m, n)]));
    // Scales spread from one column along the entries that are not zero, so that each is relative to
    // that column's. NaN marks those that are still unknown.
    for (u64 j = threadIdx.x; j < n; j += blockDim.x) columns[j] = j == 0 ? 0 : real_nan();
    __syncthreads();
    for (u64 known_before = 1; known_before < n;) {
        for (u64 i = threadIdx.x; i < m; i += blockDim.x)
            rows[i] = finite_mean(n, [&](u64 j) { return logs[j * m + i] - columns[j]; }, real_nan());
        __syncthreads();
        for (u64 j = threadIdx.x; j < n; j += blockDim.x)
            columns[j] = finite_mean(m, [&](u64 i) { return logs[j * m + i] - rows[i]; }, columns[j]);
        __syncthreads();
        u64 known = 0, first_unknown = 0;
        for (u64 j = n; j-- > 0;) {
            if (is_finite(columns[j])) ++known;
            else first_unknown = j;
        }
        __syncthreads();
        if (known == known_before) {
            if (threadIdx.x == 0) columns[first_unknown] = 0;
            ++known;
        }
        known_before = known;
        __syncthreads();
    }
    for (u64 i = threadIdx.x; i < m; i += blockDim.x) {
        real largest = -REAL_MAX;
        for (u64 j = 0; j < n; ++j) largest = fmax(largest, logs[j * m + i] - columns[j]);
        rows[i] = largest;
    }
    __syncthreads();
}
