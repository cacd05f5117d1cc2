// Pivots that are nothing but rounding error. la-core's `solver::rounding` defines the terms.
#pragma once

#include "team.cuh"

__device__ inline real tolerance(u64 terms) { return TOLERANCE_EPSILONS * REAL_EPSILON * sqrt((real)terms); }

__device__ inline real lu_tolerance(u64 n) { return tolerance(n) + n * REAL_EPSILON; }

// Whether a pivot with this amplification keeps any digit. NaN keeps none.
__device__ inline bool survives(real amplification, real tolerance) { return amplification * tolerance < 1; }

// The squared norm of column `k` of `C U⁻¹`, where `size(j)` is the diagonal of `C`. This is the
// amplification of pivot `k` of Cholesky, and the square of that of QR. One thread does it all, with
// `z` as working memory for `k` values.
template <class Size> __device__ real squared_column_norm(Strided upper, u64 k, Size size, real* z) {
    // Solving for this multiple of the column keeps `z` in range at either end of the exponents.
    const real unit = sqrt(size(k)), per_unit = 1 / unit, last = unit / upper(k, k);
    real squares = (last * unit) * (last * unit);
    for (u64 p = k; p-- > 0;) {
        real sum = -upper(p, k) * last;
        for (u64 j = p + 1; j < k; ++j) sum = fma(-upper(p, j), z[j], sum);
        z[p] = sum / upper(p, p);
        const real scaled = z[p] * size(p) * per_unit;
        squares = fma(scaled, scaled, squares);
    }
    return squares;
}

// Whether any of this thread's share of the pivots in the Cholesky factor `lower` is lost to errors of
// `tolerance` times `diagonal(j)`. It overwrites what is above the factor's diagonal with zeros.
template <class Team, class Diagonal>
__device__ bool has_lost_pivot(Team team, real* lower, u64 n, Diagonal diagonal, real tolerance) {
    const auto size = [&](u64 j) { return sqrt(diagonal(j)); };
    bool lost = false;
    for (u64 k = team.rank(); k < n; k += team.size()) {
        real* above = lower + k * n;
        lost |= !survives(squared_column_norm(Strided{lower, n, 1}, k, size, above), tolerance);
        for (u64 i = 0; i < k; ++i) above[i] = 0;
    }
    return lost;
}
