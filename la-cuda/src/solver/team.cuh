// Cholesky and triangular solves of any size, in memory that a team of threads shares.
// Every thread of the team calls these, and finds the team synchronised on return.
#pragma once

#include "pivot.cuh"

struct OneThread {
    __device__ unsigned rank() const { return 0; }
    __device__ unsigned size() const { return 1; }
    __device__ void sync() const {}
};

struct OneWarp {
    __device__ unsigned rank() const { return threadIdx.x % 32; }
    __device__ unsigned size() const { return 32; }
    __device__ void sync() const { __syncwarp(); }
};

struct OneBlock {
    __device__ unsigned rank() const { return threadIdx.x; }
    __device__ unsigned size() const { return blockDim.x; }
    __device__ void sync() const { __syncthreads(); }
};

struct Strided {
    const real* data;
    u64 row_stride, column_stride;

    __device__ real operator()(u64 row, u64 column) const {
        return data[row * row_stride + column * column_stride];
    }
    __device__ Strided transposed() const { return {data, column_stride, row_stride}; }
};

// Overwrites the lower triangle of the column-major `a` with its Cholesky factor.
template <class Team> __device__ Failure team_cholesky(Team team, real* a, u64 n) {
    for (u64 j = 0; j < n; ++j) {
        real* column = a + j * n;
        for (u64 i = j + team.rank(); i < n; i += team.size()) {
            real sum = column[i];
            for (u64 p = 0; p < j; ++p) sum = fma(-a[p * n + i], a[p * n + j], sum);
            column[i] = sum;
        }
        team.sync();
        const real pivot = column[j];
        team.sync();
        const int verdict = cholesky_verdict(pivot);
        if (verdict != STATUS_SUCCESS) return {verdict, (i64)j};
        const real root = sqrt(pivot), reciprocal = 1 / root;
        for (u64 i = j + team.rank(); i < n; i += team.size())
            column[i] = i == j ? root : quotient(column[i], root, reciprocal);
        team.sync();
    }
    return Failure::none();
}

// `x = L⁻¹ x`, with the entries of `x` a `step` apart.
template <class Team>
__device__ void team_forward(Team team, Strided lower, bool unit, u64 n, real* x, u64 step = 1) {
    for (u64 k = 0; k < n; ++k) {
        const real known = unit ? x[k * step] : x[k * step] / lower(k, k);
        for (u64 i = k + 1 + team.rank(); i < n; i += team.size())
            x[i * step] = fma(-lower(i, k), known, x[i * step]);
        team.sync();
        if (team.rank() == 0) x[k * step] = known;
    }
    team.sync();
}

// `x = U⁻¹ x`.
template <class Team> __device__ void team_backward(Team team, Strided upper, u64 n, real* x) {
    for (u64 k = n; k-- > 0;) {
        const real known = x[k] / upper(k, k);
        for (u64 i = team.rank(); i < k; i += team.size()) x[i] = fma(-upper(i, k), known, x[i]);
        team.sync();
        if (team.rank() == 0) x[k] = known;
    }
    team.sync();
}

// The sum over aligned groups of `width` threads, a power of two. The whole warp calls this.
__device__ inline real group_sum(real x, unsigned width) {
    for (unsigned step = width / 2; step > 0; step /= 2) x += __shfl_xor_sync(FULL_WARP, x, step);
    return x;
}
