// Householder QR with exchanges of rows and columns, as in la-core's `solver::rounding`. The whole block takes part.
#pragma once

#include "block.cuh"

#define NOWHERE (~(u64)0)

__device__ inline real warp_max(real x) {
    for (int step = 16; step > 0; step /= 2) x = fmax(x, __shfl_xor_sync(FULL_WARP, x, step));
    return x;
}

// The Euclidean norm of `count` values, by a warp.
template <class Value> __device__ real warp_norm(u64 count, Value value) {
    real largest = 0, squares = 0;
    for (u64 i = threadIdx.x % 32; i < count; i += 32) largest = fmax(largest, fabs(value(i)));
    const real unit = norm_unit(warp_max(largest));
    for (u64 i = threadIdx.x % 32; i < count; i += 32) squares = fma(value(i) / unit, value(i) / unit, squares);
    return unit * sqrt(group_sum(squares, 32));
}

// The largest of all threads' values. It synchronises the block.
__device__ real block_max(real x) {
    __shared__ real of_warp[32];
    x = warp_max(x);
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) x = fmax(x, of_warp[warp]);
    return x;
}

// The first of all threads' places. It synchronises the block.
__device__ u64 block_first(u64 place) {
    __shared__ u64 first;
    __syncthreads();
    if (threadIdx.x == 0) first = NOWHERE;
    __syncthreads();
    if (place != NOWHERE) atomicMin(&first, place);
    __syncthreads();
    return first;
}

template <class Value> __device__ inline void exchange(Value& x, Value& y) {
    const Value old = x;
    x = y;
    y = old;
}

// Replaces the start of the right-hand side `x` with its solution, and says whether that is finite.
__device__ bool solve_in_place(const PivotedFactors& factors, real* x) {
    const u64 m = factors.m, n = factors.n;
    __syncthreads();
    if (threadIdx.x == 0)
        for (u64 k = 0; k < n; ++k) exchange(x[k], x[factors.rows[k]]);
    __syncthreads();
    for (u64 k = 0; k < n && threadIdx.x < 32; ++k) {
        reflect(factors.a + k * m, factors.scales[k], k, m, x, 32);
        __syncwarp();
    }
    __syncthreads();
    team_backward(OneBlock(), Strided{factors.a, 1, m}, n, x);
    bool finite = true;
    if (threadIdx.x == 0)
        for (u64 k = n; k-- > 0;) {
            finite &= is_finite(x[k]);
            exchange(x[k], x[factors.columns[k]]);
        }
    return __syncthreads_and(finite);
}

// Writes the solution for `rhs`, which it may overlap, or NaN. Says whether it is finite. `x` is room for a column.
__device__ bool solve_pivoted(const PivotedFactors& factors, const real* rhs, real* solution, real* x) {
    for (u64 i = threadIdx.x; i < factors.m; i += blockDim.x) x[i] = rhs[i];
    const bool finite = solve_in_place(factors, x);
    for (u64 i = threadIdx.x; i < factors.n; i += blockDim.x) solution[i] = finite ? x[i] : real_nan();
    __syncthreads();
    return finite;
}

struct PivotedQr : PivotedFactors {
    // The sizes that rounding errors are in proportion to: for each entry the largest term that went into it,
    // and for each row the largest that any of its entries has had.
    real *errors, *row_errors;
    // The unit of each column, in their present order.
    real* units;

    // `memory` holds the factors, then a matrix, a column and a row.
    __device__ PivotedQr(u64 m, u64 n, real* memory)
        : PivotedFactors(m, n, memory), errors(memory + len(m, n)), row_errors(errors + m * n), units(row_errors + m) {}

    // Factors `matrix`, comparing its columns in units that are powers of two, or 1 if `column_units` is null.
    // Gives the largest amplification of any pivot, or infinity if one failed.
    __device__ __noinline__ real factor(const real* matrix, const real* column_units) const {
        __syncthreads();
        for (u64 j = threadIdx.x; j < n; j += blockDim.x) units[j] = column_units ? column_units[j] : 1;
        for (u64 i = threadIdx.x; i < m; i += blockDim.x) row_errors[i] = 0;
        load_matrix(a, matrix, m, n, QR);
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x) {
            a[at] /= units[at / m];
            errors[at] = 0;
        }
        if (!all_finite()) return real_infinity();
        // The first `exact` pivots are lone entries.
        u64 exact = 0;
        for (u64 k = 0; k < n; ++k) {
            u64 pivot = exact == k ? find_lone_entry(k) : NOWHERE;
            if (pivot != NOWHERE) ++exact;
            else pivot = find_largest_entry(k);
            if (pivot == NOWHERE) return real_infinity();
            bring_to_diagonal(k, pivot % m, pivot / m);
            real above;
            const Reflection reflection = find_reflection(a, m, k, above);
            spread_errors(k, fabs(reflection.diagonal));
            apply_reflection(a, m, n, k, reflection, scales, reflection_width(m, n));
        }
        const real amplification = judge(exact);
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x)
            if (at % m <= at / m) a[at] *= units[at / m];
        return all_finite() ? amplification : real_infinity();
    }

    // Each thread looks at the entries that it has just written.
    __device__ bool all_finite() const {
        bool finite = true;
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x) finite &= is_finite(a[at]);
        return __syncthreads_and(finite);
    }

    // Finds a column that has only one entry left at step `k`, whose reflection rounds nothing.
    __device__ u64 find_lone_entry(u64 k) const {
        u64 found = NOWHERE;
        for (u64 j = k + threadIdx.x; j < n && found == NOWHERE; j += blockDim.x) {
            u64 count = 0, last = 0;
            for (u64 i = k; i < m && count < 2; ++i) {
                if (a[j * m + i] == 0) continue;
                ++count;
                last = j * m + i;
            }
            if (count == 1) found = last;
        }
        return block_first(found);
    }

    // Finds the largest entry that is left at step `k`, once rows of nothing but rounding error are made zero.
    __device__ u64 find_largest_entry(u64 k) const {
        const real error = tolerance(m);
        real largest = 0;
        u64 best = NOWHERE;
        for (u64 i = k + threadIdx.x; i < m; i += blockDim.x) {
            bool is_spent = true;
            for (u64 at = k * m + i; at < m * n; at += m) {
                errors[at] = fmax(errors[at], fabs(a[at]));
                row_errors[i] = fmax(row_errors[i], errors[at]);
                is_spent &= fabs(a[at]) <= error * errors[at];
            }
            for (u64 at = k * m + i; at < m * n; at += m) {
                if (is_spent) a[at] = errors[at] = 0;
                if (!(fabs(a[at]) > largest)) continue;
                largest = fabs(a[at]);
                best = at;
            }
        }
        return block_first(largest == block_max(largest) ? best : NOWHERE);
    }

    __device__ void bring_to_diagonal(u64 k, u64 row, u64 column) const {
        for (u64 j = threadIdx.x; j < n; j += blockDim.x) {
            exchange(a[j * m + k], a[j * m + row]);
            exchange(errors[j * m + k], errors[j * m + row]);
        }
        __syncthreads();
        for (u64 i = threadIdx.x; i < m; i += blockDim.x) {
            exchange(a[k * m + i], a[column * m + i]);
            exchange(errors[k * m + i], errors[column * m + i]);
        }
        if (threadIdx.x == 0) {
            exchange(row_errors[k], row_errors[row]);
            exchange(units[k], units[column]);
            rows[k] = (unsigned)row;
            columns[k] = (unsigned)column;
        }
        __syncthreads();
    }

    // Passes the entries' errors through reflection `k`, which is yet to be applied. A warp takes a column.
    __device__ void spread_errors(u64 k, real norm) const {
        const real *pivots = a + k * m, *pivot_errors = errors + k * m;
        for (u64 j = k + 1 + threadIdx.x / 32; j < n; j += blockDim.x / 32) {
            const real* column = a + j * m;
            real* own = errors + j * m;
            // Each row loses its entry of the pivot column times `along / norm`, and both factors have errors.
            real along = 0, along_error = 0;
            for (u64 i = k + threadIdx.x % 32; i < m; i += 32) {
                const real share = pivots[i] / norm;
                along = fma(share, column[i], along);
                along_error = fmax(along_error, fmax(fabs(share) * own[i], pivot_errors[i] / norm * fabs(column[i])));
            }
            along = fabs(group_sum(along, 32));
            along_error = warp_max(along_error);
            for (u64 i = k + threadIdx.x % 32; i < m; i += 32)
                if (i > k) own[i] = fmax(own[i], fmax(fabs(pivots[i] / norm) * along_error, pivot_errors[i] / norm * along));
        }
    }

    // The largest amplification of any pivot after the `exact` ones, or infinity if one fails. A warp takes a
    // pivot, and works in that column of `errors`.
    __device__ real judge(u64 exact) const {
        const unsigned thread = threadIdx.x % 32;
        real largest = 1;
        for (u64 k = exact + threadIdx.x / 32; k < n; k += blockDim.x / 32) {
            real *x = errors + k * m, crowding = 1;
            for (u64 i = thread; i < m; i += 32) x[i] = i == k;
            for (u64 step = k + 1; step-- > exact;) {
                __syncwarp();
                reflect(a + step * m, scales[step], step, m, x, 32);
                crowding = fmax(crowding, 1 / (scales[step] - 1));
            }
            __syncwarp();
            const real error = warp_norm(m, [&](u64 i) { return x[i] * fmax(row_errors[i], REAL_MIN); });
            const real pivot = fabs(a[k * m + k]);
            for (u64 i = thread; i <= k; i += 32) x[i] = i == k ? pivot : 0;
            __syncwarp();
            team_backward(OneWarp(), Strided{a, 1, m}, k + 1, x);
            const real amplification = crowding * (error / pivot) * warp_norm(k + 1 - exact, [&](u64 i) { return x[exact + i]; });
            largest = survives(amplification, tolerance(m)) ? fmax(largest, amplification) : real_infinity();
        }
        return block_max(largest);
    }
};
