// The screen of a lane's upper factor by SOLVERS threads, each with the rows `thread + SOLVERS·i`.
// It is a back substitution, whose steps a solve can take along with its own.
#pragma once

#include "group.cuh"

// The probe needs few digits, and half of a double crosses the warp in one shuffle. What is cut off
// acts as a small change in the probe's right-hand side.
__device__ inline double share_roughly(double x, int owner) {
    return __hiloint2double(__shfl_sync(FULL_WARP, __double2hiint(x), owner, SOLVERS), 0);
}

__device__ inline float share_roughly(float x, int owner) { return __shfl_sync(FULL_WARP, x, owner, SOLVERS); }

// Whether something holds in all the SOLVERS threads of this lane. The whole warp calls this.
__device__ inline bool all_solvers(bool holds) {
    const unsigned own_lane = FULL_WARP >> (32 - SOLVERS) << (threadIdx.x % 32 / SOLVERS * SOLVERS);
    return !(__ballot_sync(FULL_WARP, !holds) & own_lane);
}

// Takes the place of a screen where the factors have had theirs.
struct NoScreen {
    __device__ void settle(int, int, real) {}
    __device__ void subtract(int, real) {}
};

template <int COUNT> struct Screen {
    real sums[COUNT] = {}, known;

    // Finds the probe's entry in row `i` of the thread `owner`, from each thread's own `reciprocal` of that row.
    __device__ void settle(int i, int owner, real reciprocal) { known = share_roughly(probe_entry(sums[i], reciprocal), owner); }

    // Takes that entry out of this thread's row `i`, which lies above it.
    __device__ void subtract(int i, real entry) { sums[i] = fma(-entry, known, sums[i]); }

    // After all the steps, says whether the lane passes. `upper(row, column)` reads the factor.
    template <class Upper>
    __device__ bool passes(const Dense& job, int n, const real (&reciprocals)[COUNT], Upper upper) const {
        bool passed = true;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            const int row = threadIdx.x % SOLVERS + SOLVERS * i;
            if (row < n) passed &= job.passes_screen(probe_entry(sums[i], reciprocals[i]), upper(0, row), upper(row, row));
        }
        return all_solvers(passed);
    }
};

// The whole screen, where there is no solve to go along with.
template <int COUNT, class Upper> __device__ bool passes_screen(const Dense& job, int n, Upper upper) {
    const int thread = threadIdx.x % SOLVERS;
    Screen<COUNT> screen;
    real reciprocals[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        const int row = min(thread + SOLVERS * i, n - 1);
        reciprocals[i] = 1 / upper(row, row);
    }
#pragma unroll
    for (int i = COUNT - 1; i >= 0; --i)
#pragma unroll 4
        for (int owner = min(SOLVERS, n - SOLVERS * i) - 1; owner >= 0; --owner) {
            const int k = owner + SOLVERS * i;
            screen.settle(i, owner, reciprocals[i]);
#pragma unroll
            for (int p = 0; p <= i; ++p)
                if (thread + SOLVERS * p < k) screen.subtract(p, upper(thread + SOLVERS * p, k));
        }
    return screen.passes(job, n, reciprocals, upper);
}
