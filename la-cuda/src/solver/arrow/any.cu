// The two passes over the rows of arrow systems of any d and k, a block to a chunk. Each row's
// `L` (d × d) and `[Y u]` (d rows of k + 1) are kept in memory between the passes.

#include "arrow.cuh"

// Above this d a warp factors a block, rather than a thread.
#define THREAD_LIMIT 16

template <class Team>
__device__ void factor_rows(Team team, const Batch& batch, Chunk chunk, u64& failure, real& log_det) {
    const System& system = batch.systems[chunk.system];
    const Eliminated eliminated(batch, system);
    const u64 d = system.d, first = chunk.index * system.chunk_rows;
    const u64 end = first + system.rows_of(chunk.index);
    const real ridge = batch.row_ridges[chunk.system];
    for (u64 row = first + threadIdx.x / team.size(); row < end; row += THREADS / team.size()) {
        const real* block = batch.blocks + system.blocks + row * d * d;
        real* factor = eliminated.factor(row);
        for (u64 j = 0; j < d; ++j)
            for (u64 i = j + team.rank(); i < d; i += team.size())
                factor[j * d + i] = block[j * d + i] + (i == j ? ridge : 0);
        team.sync();
        failure = earlier(failure, row_failure(row, team_cholesky(team, factor, d).status));
        const auto diagonal = [&](u64 a) { return block[a * d + a] + ridge; };
        if (has_lost_pivot(team, factor, d, diagonal, tolerance(d))) failure = earlier(failure, row);
        for (u64 i = team.rank(); i < d; i += team.size()) log_det += 2 * log(factor[i * d + i]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    arrow_reduce(Batch batch, const Chunk* chunks, u64 count) {
    __shared__ u64 failures[THREADS / 32];
    __shared__ real log_dets[THREADS / 32];
    const Chunk chunk = chunks[blockIdx.x];
    if (!is_active(batch.active, chunk.system)) return;
    const System& system = batch.systems[chunk.system];
    const Eliminated eliminated(batch, system);
    const u64 d = system.d, k = system.k, width = k + 1;
    const u64 first = chunk.index * system.chunk_rows, rows = system.rows_of(chunk.index);
    real* sums = batch.sums + system.sums_of(chunk.index);

    u64 failure = NO_FAILURE;
    real log_det = 0;
    if (d <= THREAD_LIMIT) factor_rows(OneThread(), batch, chunk, failure, log_det);
    else factor_rows(OneWarp(), batch, chunk, failure, log_det);
    failure = warp_first_failure(failure);
    log_det = group_sum(log_det, 32);
    if (threadIdx.x % 32 == 0) {
        failures[threadIdx.x / 32] = failure;
        log_dets[threadIdx.x / 32] = log_det;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < THREADS / 32; ++warp) {
            failure = earlier(failure, failures[warp]);
            log_det += log_dets[warp];
        }
        batch.chunk_failures[system.first_chunk + chunk.index] = failure;
        sums[k * k + k] = log_det;
    }

    for (u64 task = threadIdx.x; task < rows * width; task += THREADS) {
        const u64 row = first + task / width, column = task % width;
        const real* coupling = batch.couplings + system.couplings + row * d * k;
        const real* gradient = batch.row_gradients + system.latents + row * d;
        real* x = eliminated.solved(row) + column;
        for (u64 a = 0; a < d; ++a) x[a * width] = column < k ? coupling[a * k + column] : gradient[a];
        team_forward(OneThread(), Strided{eliminated.factor(row), 1, d}, false, d, x, width);
    }
    __syncthreads();

    // Column k of `[Y u]ᵀ[Y u]` is `Yᵀu`, and lands right after the k × k sum.
    for (u64 entry = threadIdx.x; entry < k * width; entry += THREADS) {
        const u64 i = entry % k, j = entry / k;
        if (i < j && j < k) continue;
        real sum = 0;
        for (u64 row = first; row < first + rows; ++row) {
            const real* y = eliminated.solved(row);
            for (u64 a = 0; a < d; ++a) sum = fma(y[a * width + i], y[a * width + j], sum);
        }
        sums[entry] = sum;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    arrow_substitute(Batch batch, const Chunk* chunks, u64 count) {
    const Chunk chunk = chunks[blockIdx.x];
    if (!is_active(batch.active, chunk.system)) return;
    const System& system = batch.systems[chunk.system];
    const Eliminated eliminated(batch, system);
    const u64 d = system.d, k = system.k;
    const u64 first = chunk.index * system.chunk_rows, rows = system.rows_of(chunk.index);
    const real* border_step = batch.border_steps + system.shared;
    real* steps = batch.row_steps + system.latents + first * d;

    for (u64 task = threadIdx.x; task < rows * d; task += THREADS) {
        const real* y = eliminated.solved(first + task / d) + task % d * (k + 1);
        real sum = y[k];
        for (u64 j = 0; j < k; ++j) sum = fma(y[j], border_step[j], sum);
        steps[task] = -sum;
    }
    __syncthreads();
    for (u64 row = threadIdx.x; row < rows; row += THREADS) {
        real* x = steps + row * d;
        team_backward(OneThread(), Strided{eliminated.factor(first + row), d, 1}, d, x);
        for (u64 a = 0; a < d; ++a)
            if (!is_finite(x[a])) note_step_not_finite(batch, chunk.system);
    }
}
