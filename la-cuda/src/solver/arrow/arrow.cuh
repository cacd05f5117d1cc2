// The tables and arrays of a batch of arrow systems. `plan.rs` writes the tables.
#pragma once

#include "rounding.cuh"

struct System {
    u64 rows, d, k;
    // Where the system starts in the arrays of each kind.
    u64 blocks, couplings, latents, border, shared;
    u64 chunk_rows, chunks, first_chunk;
    // Where its chunks' sums start, and its eliminated rows if it is outside the tuned range.
    u64 sums, eliminated;

    // A chunk sums to `Σ YᵀY` (k × k, lower triangle), `Σ Yᵀu` (k) and a log-determinant.
    __device__ u64 sums_len() const { return k * k + k + 1; }
    __device__ u64 sums_of(u64 chunk) const { return sums + chunk * sums_len(); }
    __device__ u64 rows_of(u64 chunk) const {
        const u64 left = rows - chunk * chunk_rows;
        return left < chunk_rows ? left : chunk_rows;
    }
};

struct Chunk {
    u64 system, index;
};

struct Batch {
    const System* systems;
    const real *blocks, *couplings, *row_gradients, *borders, *border_gradients;
    const real *row_ridges, *border_ridges;
    const int* active;
    real *row_steps, *border_steps, *border_factors, *log_dets;
    int* statuses;
    i64* failed_rows;
    real *sums, *eliminated;
    u64* chunk_failures;
};

// What `any.cu` keeps of each row between the passes.
struct Eliminated {
    real* data;
    u64 d, k;

    __device__ Eliminated(const Batch& batch, const System& system)
        : data(batch.eliminated + system.eliminated), d(system.d), k(system.k) {}

    __device__ real* factor(u64 row) const { return data + row * d * (d + k + 1); }
    __device__ real* solved(u64 row) const { return factor(row) + d * d; }
};

// Stands for no failed row: above every row, and -1 as a signed number.
#define NO_FAILURE 0xffffffffffffffffull

__device__ inline u64 row_failure(u64 row, int status) { return status == STATUS_SUCCESS ? NO_FAILURE : row; }

__device__ inline u64 earlier(u64 a, u64 b) { return a < b ? a : b; }

__device__ inline u64 warp_first_failure(u64 failure) {
    if (!__any_sync(FULL_WARP, failure != NO_FAILURE)) return NO_FAILURE;
    for (int step = 16; step > 0; step /= 2)
        failure = earlier(failure, __shfl_xor_sync(FULL_WARP, failure, step));
    return failure;
}

// Several chunks may do this at once; all of them write the same value.
__device__ inline void note_step_not_finite(const Batch& batch, u64 system) {
    if (batch.statuses[system] == STATUS_SUCCESS) batch.statuses[system] = STATUS_NOT_FINITE;
}
