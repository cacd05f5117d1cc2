// Triangular solves by SOLVERS threads, with the right-hand side in their registers.
#pragma once

#include "screen.cuh"

#define SOLVER_ROWS ((N + SOLVERS - 1) / SOLVERS)

// Substitution for rows `thread + SOLVERS·i`; `entry(row, column)` reads the triangle.
struct Substitution {
    int n, thread;
    real x[SOLVER_ROWS], diagonal[SOLVER_ROWS], reciprocal[SOLVER_ROWS];

    __device__ int row(int i) const { return thread + SOLVERS * i; }

    template <bool UNIT> __device__ real settle(int i, int owner) {
        const real mine = UNIT ? x[i] : quotient(x[i], diagonal[i], reciprocal[i]);
        if (thread == owner) x[i] = mine;
        return __shfl_sync(FULL_WARP, mine, owner, SOLVERS);
    }

    template <bool UNIT, class Entry> __device__ void forward(Entry entry) {
#pragma unroll
        for (int i = 0; i < SOLVER_ROWS; ++i)
#pragma unroll 8
            for (int owner = 0; owner < min(SOLVERS, n - SOLVERS * i); ++owner) {
                const int k = owner + SOLVERS * i;
                const real known = settle<UNIT>(i, owner);
#pragma unroll
                for (int p = i; p < SOLVER_ROWS; ++p)
                    if (row(p) > k && row(p) < n) x[p] = fma(-entry(p, k), known, x[p]);
            }
    }

    // Says whether the whole solution is finite. The `screen` takes each step too.
    template <class Entry, class Screening> __device__ bool backward(Entry entry, Screening&& screen) {
        real poison = 0;
#pragma unroll
        for (int i = SOLVER_ROWS - 1; i >= 0; --i)
#pragma unroll 8
            for (int owner = min(SOLVERS, n - SOLVERS * i) - 1; owner >= 0; --owner) {
                const int k = owner + SOLVERS * i;
                const real known = settle<false>(i, owner);
                screen.settle(i, owner, reciprocal[i]);
                poison = fma(known, (real)0, poison);
#pragma unroll
                for (int p = 0; p <= i; ++p)
                    if (row(p) < k) {
                        const real above = entry(p, k);
                        x[p] = fma(-above, known, x[p]);
                        screen.subtract(p, above);
                    }
            }
        return poison == 0;
    }

    __device__ void store(real* solution, bool failed) const {
#pragma unroll
        for (int i = 0; i < SOLVER_ROWS; ++i)
            if (row(i) < n) solution[row(i)] = failed ? real_nan() : x[i];
    }
};
