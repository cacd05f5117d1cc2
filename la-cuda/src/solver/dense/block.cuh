// Factorisations of any shape by a whole block. Every thread of the block calls these.
#pragma once

#include "dense.cuh"

// NaN counts as larger than any number.
__device__ inline bool outranks(real size, u64 row, real other_size, u64 other_row) {
    const bool is_nan = size != size, other_is_nan = other_size != other_size;
    if (is_nan != other_is_nan) return is_nan;
    return size > other_size || (!(size < other_size) && row < other_row);
}

// The ranking of partial pivoting.
struct BySize {
    __device__ real operator()(real entry, const unsigned&) const { return fabs(entry); }
};

// Each pivot is the candidate of highest `rank`, which is given an entry and the row that it began in.
template <class Rank> __device__ Failure factor_lu(real* a, u64 n, unsigned* order, Rank rank) {
    __shared__ u64 chosen;
    const unsigned thread = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    for (u64 i = threadIdx.x; i < n; i += blockDim.x) order[i] = (unsigned)i;
    __syncthreads();
    for (u64 k = 0; k < n; ++k) {
        real* column = a + k * n;
        if (warp == 0) {
            real largest = -real_infinity();
            u64 best = k;
            const auto consider = [&](real size, u64 row) {
                if (outranks(size, row, largest, best)) {
                    largest = size;
                    best = row;
                }
            };
            for (u64 i = k + thread; i < n; i += 32) consider(rank(column[i], order[i]), i);
            for (int step = 16; step > 0; step /= 2) {
                const real size = __shfl_xor_sync(FULL_WARP, largest, step);
                consider(size, __shfl_xor_sync(FULL_WARP, best, step));
            }
            if (thread == 0) {
                chosen = best;
                const unsigned moved = order[k];
                order[k] = order[best];
                order[best] = moved;
            }
        }
        __syncthreads();
        for (u64 j = threadIdx.x; j < n; j += blockDim.x) {
            const real moved = a[j * n + k];
            a[j * n + k] = a[j * n + chosen];
            a[j * n + chosen] = moved;
        }
        __syncthreads();
        const real pivot = column[k], reciprocal = 1 / pivot;
        const int verdict = rank_verdict(pivot, 0);
        if (verdict != STATUS_SUCCESS) return {verdict, (i64)k};
        for (u64 i = k + 1 + threadIdx.x; i < n; i += blockDim.x) column[i] = quotient(column[i], pivot, reciprocal);
        __syncthreads();
        for (u64 i = k + 1 + thread; i < n; i += 32) {
            const real multiplier = column[i];
#pragma unroll 4
            for (u64 j = k + 1 + warp; j < n; j += warps) a[j * n + i] = fma(-multiplier, a[j * n + k], a[j * n + i]);
        }
        __syncthreads();
    }
    return Failure::none();
}

// How many threads apply a reflection to one column.
__device__ inline unsigned reflection_width(u64 m, u64 n) {
    unsigned width = 32;
    while (width > 1 && width * n > blockDim.x && width * 8 > m) width /= 2;
    return width;
}

// The reflection of step `k`, and the largest entry `above` the diagonal in that column. Every warp finds them
// for itself, which is cheaper than sharing them.
__device__ __forceinline__ Reflection find_reflection(const real* a, u64 m, u64 k, real& above) {
    const unsigned thread = threadIdx.x % 32;
    const real* column = a + k * m;
    real largest = 0, squares = 0;
    above = 0;
    for (u64 i = thread; i < m; i += 32) {
        if (i < k) above = fmax(above, fabs(column[i]));
        else largest = fmax(largest, fabs(column[i]));
    }
    for (int step = 16; step > 0; step /= 2) {
        above = fmax(above, __shfl_xor_sync(FULL_WARP, above, step));
        largest = fmax(largest, __shfl_xor_sync(FULL_WARP, largest, step));
    }
    const real unit = norm_unit(largest), per_unit = 1 / unit;
    for (u64 i = k + thread; i < m; i += 32) squares = fma(column[i] * per_unit, column[i] * per_unit, squares);
    return Reflection(column[k], unit * sqrt(group_sum(squares, 32)));
}

// Stores the reflection of step `k`, and applies it to the later columns.
__device__ __forceinline__ void apply_reflection(real* a, u64 m, u64 n, u64 k, Reflection reflection, real* scales, unsigned width) {
    real* column = a + k * m;
    __syncthreads();
    for (u64 i = k + threadIdx.x; i < m; i += blockDim.x)
        column[i] = i == k ? reflection.diagonal : column[i] * reflection.tail_scale;
    if (threadIdx.x == 0) scales[k] = reflection.scale;
    __syncthreads();
    for (u64 first = k + 1; first < n; first += blockDim.x / width) {
        const u64 j = first + threadIdx.x / width;
        reflect(column, reflection.scale, k, m, j < n ? a + j * m : nullptr, width);
    }
    __syncthreads();
}

__device__ Failure factor_qr(real* a, u64 m, u64 n, real* scales) {
    const unsigned width = reflection_width(m, n);
    for (u64 k = 0; k < n; ++k) {
        real above;
        const Reflection reflection = find_reflection(a, m, k, above);
        const int verdict = rank_verdict(reflection.diagonal, rounding_residue(above, m));
        if (verdict != STATUS_SUCCESS) return {verdict, (i64)k};
        apply_reflection(a, m, n, k, reflection, scales, width);
    }
    return Failure::none();
}

// The Euclidean norm of `count` values by one thread, summed in units of the largest so that squares stay in range.
template <class Value> __device__ real norm_of(u64 count, Value value) {
    real largest = 0, squares = 0;
    for (u64 i = 0; i < count; ++i) largest = fmax(largest, fabs(value(i)));
    const real unit = norm_unit(largest), per_unit = 1 / unit;
    for (u64 i = 0; i < count; ++i) {
        const real scaled = value(i) * per_unit;
        squares = fma(scaled, scaled, squares);
    }
    return unit * sqrt(squares);
}

// Copies a matrix that is to be factored into column-major order, with zeros above the diagonal for Cholesky.
__device__ void load_matrix(real* a, const real* matrix, u64 m, u64 n, int method) {
    for (u64 j = threadIdx.x / 32; j < n; j += blockDim.x / 32)
        for (u64 i = threadIdx.x % 32; i < m; i += 32)
            a[j * m + i] = method == CHOLESKY && i < j ? 0 : matrix[INPUT_INDEX(i, j, m, n)];
    __syncthreads();
}

__device__ inline Strided upper_factor(const real* factors, u64 m, int method) {
    return method == CHOLESKY ? Strided{factors, m, 1} : Strided{factors, 1, m};
}
