// What happens between and after the two passes over the rows of arrow systems.

#include "review.cuh"

// Adds each run of FOLD chunks of a long system, in order, into the run's first chunk.
extern "C" __global__ void arrow_fold(Batch batch, const Chunk* runs, u64 count) {
    const Chunk run = runs[blockIdx.x];
    if (!is_active(batch.active, run.system)) return;
    const System& system = batch.systems[run.system];
    const u64 len = system.sums_len(), chunks = earlier(FOLD, system.chunks - run.index);
    real* sums = batch.sums + system.sums_of(run.index);
    for (u64 entry = threadIdx.x; entry < len; entry += blockDim.x) {
        real sum = 0;
#pragma unroll 8
        for (u64 chunk = 0; chunk < chunks; ++chunk) sum += sums[chunk * len + entry];
        sums[entry] = sum;
    }
    if (threadIdx.x >= 32) return;
    u64* failures = batch.chunk_failures + system.first_chunk + run.index;
    u64 failure = NO_FAILURE;
    for (u64 chunk = threadIdx.x; chunk < chunks; chunk += 32) failure = earlier(failure, failures[chunk]);
    failure = warp_first_failure(failure);
    if (threadIdx.x == 0) failures[0] = failure;
}

// Forms, factors and solves one system's Schur complement, in shared memory if `staged`.
// The bounds keep the review, which seldom runs in full, from taking more registers than the rest.
extern "C" __global__ void __launch_bounds__(256, 4)
    arrow_border(const __grid_constant__ Batch batch, const u64* indices, u64 staged) {
    extern __shared__ real stage[];
    const u64 index = indices[blockIdx.x];
    if (!is_active(batch.active, index)) return;
    const System system = batch.systems[index];
    const OneBlock team;
    const u64 k = system.k, hop = system.chunks > FOLD ? FOLD : 1;
    const real* border = batch.borders + system.border;
    real* factor = batch.border_factors + system.border;
    real* step = batch.border_steps + system.shared;
    real* schur = staged ? stage : factor;
    real* x = staged ? stage + k * k : step;

    const auto total = [&](u64 entry) {
        real sum = 0;
#pragma unroll 4
        for (u64 chunk = 0; chunk < system.chunks; chunk += hop) sum += batch.sums[system.sums_of(chunk) + entry];
        return sum;
    };
    const real ridge = batch.border_ridges[index];
    for (u64 entry = threadIdx.x, i = threadIdx.x, j = 0; entry < k * k; entry += blockDim.x, i += blockDim.x) {
        for (; i >= k; i -= k) ++j;
        schur[entry] = i < j ? 0 : border[entry] + (i == j ? ridge : 0) - total(entry);
    }
    for (u64 i = threadIdx.x; i < k; i += blockDim.x)
        x[i] = total(k * k + i) - batch.border_gradients[system.shared + i];
    team.sync();

    const bool border_failed = team_cholesky(team, schur, k).failed() || border_has_lost_pivot(batch, index, schur);
    const Strided lower{schur, 1, k};
    team_forward(team, lower, false, k, x);
    team_backward(team, lower.transposed(), k, x);
    if (staged) {
        for (u64 entry = threadIdx.x; entry < k * k; entry += blockDim.x) factor[entry] = schur[entry];
        for (u64 i = threadIdx.x; i < k; i += blockDim.x) step[i] = x[i];
    }
    if (threadIdx.x >= 32) return;

    u64 failure = NO_FAILURE;
    for (u64 chunk = threadIdx.x * hop; chunk < system.chunks; chunk += 32 * hop)
        failure = earlier(failure, batch.chunk_failures[system.first_chunk + chunk]);
    failure = warp_first_failure(failure);
    real log_det = 0;
    bool finite = true;
    for (u64 i = threadIdx.x; i < k; i += 32) {
        log_det += 2 * log(lower(i, i));
        finite &= is_finite(x[i]);
    }
    log_det = group_sum(log_det, 32);
    finite = __all_sync(FULL_WARP, finite);
    if (threadIdx.x == 0) {
        batch.statuses[index] = failure != NO_FAILURE ? STATUS_NOT_POSITIVE_DEFINITE
                                : border_failed       ? STATUS_BORDER_NOT_POSITIVE_DEFINITE
                                : finite              ? STATUS_SUCCESS
                                                      : STATUS_NOT_FINITE;
        batch.failed_rows[index] = (i64)failure;
        batch.log_dets[index] = total(k * k + k) + log_det;
    }
}

// Fills every result of a failed system with NaN, a warp to a chunk.
extern "C" __global__ void arrow_retire(Batch batch, const Chunk* chunks, u64 count) {
    const u64 task = global_thread() / 32;
    if (task >= count) return;
    const Chunk chunk = chunks[task];
    if (!is_active(batch.active, chunk.system) || batch.statuses[chunk.system] == STATUS_SUCCESS) return;
    const System& system = batch.systems[chunk.system];
    const auto spoil = [](real* values, u64 len) {
        for (u64 i = threadIdx.x % 32; i < len; i += 32) values[i] = real_nan();
    };
    spoil(batch.row_steps + system.latents + chunk.index * system.chunk_rows * system.d,
          system.rows_of(chunk.index) * system.d);
    if (chunk.index == 0) {
        spoil(batch.border_steps + system.shared, system.k);
        spoil(batch.border_factors + system.border, system.k * system.k);
        spoil(batch.log_dets + chunk.system, 1);
    }
}
