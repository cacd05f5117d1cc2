// QR by Givens rotations, with exchanges of rows and columns, as in la-core's `solver::rounding`.
// The whole block calls these. A column's rotations follow one another, so one thread does them all.
#pragma once

#include "block.cuh"

#define NOWHERE (~(u64)0)

__device__ inline real warp_max(real x) {
    for (int step = 16; step > 0; step /= 2) x = fmax(x, __shfl_xor_sync(FULL_WARP, x, step));
    return x;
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

// Rotates an entry of the pivot row with one of another row. The tangent is at most 1 in size. The pivot row takes
// a slight change from every row, and as a float would let their rounding build up.
__device__ inline void rotate(double tangent, double& top, real& other) {
    const double secant = sqrt(fma(tangent, tangent, 1.0)), old = other;
    other = (real)(fma(-tangent, top, old) / secant);
    top = fma(tangent, old, top) / secant;
}

// Writes the solution for `rhs`, which it may overlap, or NaN. Says whether it is finite. `x` is room for a column.
__device__ bool solve_pivoted(const PivotedFactors& factors, const real* rhs, real* solution, real* x) {
    const u64 m = factors.m, n = factors.n;
    for (u64 i = threadIdx.x; i < m; i += blockDim.x) x[i] = rhs[factors.order[i]];
    __syncthreads();
    for (u64 k = 0; k < n && threadIdx.x == 0; ++k) {
        exchange(x[k], x[factors.rows[k]]);
        double top = x[k];
        for (u64 i = k + 1; i < m; ++i) rotate(factors.a[k * m + i], top, x[i]);
        x[k] = (real)top;
    }
    __syncthreads();
    team_backward(OneBlock(), Strided{factors.a, 1, m}, n, x);
    bool finite = true;
    if (threadIdx.x == 0)
        for (u64 k = n; k-- > 0;) {
            finite &= is_finite(x[k]);
            exchange(x[k], x[factors.columns[k]]);
        }
    finite = __syncthreads_and(finite);
    for (u64 i = threadIdx.x; i < n; i += blockDim.x) solution[i] = finite ? x[i] : real_nan();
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
        __syncthreads();
        sort_rows(matrix);
        for (u64 i = threadIdx.x; i < m; i += blockDim.x) row_errors[i] = 0;
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x) {
            a[at] = matrix[INPUT_INDEX((u64)order[at % m], at / m, m, n)] / units[at / m];
            errors[at] = 0;
        }
        if (!all_finite()) return real_infinity();
        // The first `exact` pivots are lone entries.
        u64 exact = 0;
        real crowding = 1;
        for (u64 k = 0; k < n; ++k) {
            u64 pivot = exact == k ? find_lone_entry(k) : NOWHERE;
            if (pivot != NOWHERE) ++exact;
            else pivot = find_largest_entry(k);
            if (pivot == NOWHERE) return real_infinity();
            bring_to_diagonal(k, pivot % m, pivot / m);
            // Rows of like weight all take on the errors of their pivot row, so those add up.
            if (threadIdx.x == 0) crowding = fmax(crowding, find_rotations(k));
            __syncthreads();
            rotate_later_columns(k);
        }
        if (threadIdx.x == 0)
            for (u64 k = n; k-- > 0;) exchange(row_errors[k], row_errors[rows[k]]);
        crowding = block_max(crowding);
        const real amplification = crowding * largest_amplification(exact);
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x)
            if (at % m <= at / m) a[at] *= units[at / m];
        return all_finite() && survives(amplification, tolerance(m)) ? amplification : real_infinity();
    }

    // Lists the rows in `order`, heaviest first, by Shell's method. It works in `row_errors`.
    __device__ void sort_rows(const real* matrix) const {
        real* sizes = row_errors;
        for (u64 i = threadIdx.x; i < m; i += blockDim.x) {
            order[i] = (unsigned)i;
            sizes[i] = 0;
            for (u64 j = 0; j < n; ++j) sizes[i] = fmax(sizes[i], fabs(matrix[INPUT_INDEX(i, j, m, n)]) / units[j]);
        }
        __syncthreads();
        for (u64 gap = m; gap > 1;) {
            gap = gap / 3 | 1;
            // Each thread sorts chains of rows that lie a gap apart.
            for (u64 chain = threadIdx.x; chain < gap; chain += blockDim.x)
                for (u64 next = chain + gap; next < m; next += gap)
                    for (u64 i = next; i >= gap && sizes[i] > sizes[i - gap]; i -= gap) {
                        exchange(sizes[i], sizes[i - gap]);
                        exchange(order[i], order[i - gap]);
                    }
            __syncthreads();
        }
    }

    // Each thread looks at the entries that it has just written.
    __device__ bool all_finite() const {
        bool finite = true;
        for (u64 at = threadIdx.x; at < m * n; at += blockDim.x) finite &= is_finite(a[at]);
        return __syncthreads_and(finite);
    }

    // Finds a column that has only one entry left at step `k`, which needs no rotation and rounds nothing.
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
        // The tangents of earlier steps stay where they are.
        for (u64 j = k + threadIdx.x; j < n; j += blockDim.x) {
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

    // One thread replaces column `k` with its pivot and tangents, and that of `errors` with theirs. Gives the factor
    // by which the pivot grew.
    __device__ real find_rotations(u64 k) const {
        real *column = a + k * m, *own = errors + k * m;
        const real head = column[k];
        double top = head;
        real pivot_error = own[k];
        for (u64 i = k + 1; i < m; ++i) {
            const real pivot = (real)top, tangent = column[i] / pivot, error = own[i];
            rotate(tangent, top, column[i]);
            column[i] = tangent;
            own[i] = fmax(error, fabs(tangent) * pivot_error) / fabs(pivot);
            pivot_error = fmax(pivot_error, fabs(tangent) * error);
        }
        column[k] = (real)top;
        return column[k] / head;
    }

    // Applies the rotations of step `k`, and passes the entries' errors along. A thread takes a column.
    __device__ void rotate_later_columns(u64 k) const {
        const real *tangents = a + k * m, *tangent_errors = errors + k * m;
        for (u64 j = k + 1 + threadIdx.x; j < n; j += blockDim.x) {
            real *x = a + j * m, *own = errors + j * m;
            double top = x[k];
            for (u64 i = k + 1; i < m; ++i) {
                const auto passed_on = [&](real entry, real error) {
                    return fmax(fabs(tangents[i]) * error, tangent_errors[i] * fabs(entry));
                };
                const real to_top = passed_on(x[i], own[i]), to_other = passed_on((real)top, own[k]);
                own[k] = fmax(own[k], to_top);
                own[i] = fmax(own[i], to_other);
                rotate(tangents[i], top, x[i]);
            }
            x[k] = (real)top;
        }
        __syncthreads();
    }

    // The largest amplification of any pivot after the `exact` ones. A thread takes a pivot, and works in that
    // column of `errors`.
    __device__ real largest_amplification(u64 exact) const {
        real largest = 1;
        for (u64 k = exact + threadIdx.x; k < n; k += blockDim.x) {
            real* x = errors + k * m;
            for (u64 i = 0; i < m; ++i) x[i] = i == k;
            for (u64 step = k + 1; step-- > 0;) {
                double top = x[step];
                for (u64 i = m - 1; i > step; --i) rotate(-a[step * m + i], top, x[i]);
                x[step] = (real)top;
                exchange(x[step], x[rows[step]]);
            }
            const real error = norm_of(m, [&](u64 i) { return x[i] * fmax(row_errors[i], REAL_MIN); });
            const real pivot = fabs(a[k * m + k]);
            for (u64 i = 0; i <= k; ++i) x[i] = i == k ? pivot : 0;
            team_backward(OneThread(), Strided{a, 1, m}, k + 1, x);
            const real amplification = error / pivot * norm_of(k + 1 - exact, [&](u64 i) { return x[exact + i]; });
            largest = is_finite(amplification) ? fmax(largest, amplification) : real_infinity();
        }
        return block_max(largest);
    }
};
