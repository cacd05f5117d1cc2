// The review of the Schur complement on an arrow system's border, as in la-core's `solver::rounding`.
#pragma once

#include "arrow.cuh"

// Writes the sum of `A[a, a] (A⁻¹B)[a, j]²` over every row and every `a` to `sums[j]`. One warp calls this.
__device__ __noinline__ void sum_block_errors(const Batch& batch, u64 index, real* sums) {
    const System& system = batch.systems[index];
    const u64 d = system.d, k = system.k;
    const real ridge = batch.row_ridges[index];
    for (u64 j = 0; j < k; ++j) {
        real sum = 0;
        for (u64 row = threadIdx.x; row < system.rows; row += 32) {
            const real* block = batch.blocks + system.blocks + row * d * d;
            // The tuned kernels keep no factors, so a small block is factored again.
            real own[LARGEST_TUNED_D * LARGEST_TUNED_D];
            if (d <= LARGEST_TUNED_D) {
                for (u64 at = 0; at < d * d; ++at) own[at] = block[at];
                for (u64 a = 0; a < d; ++a) own[a * d + a] += ridge;
                team_cholesky(OneThread(), own, d);
            }
            const Strided lower{d <= LARGEST_TUNED_D ? own : Eliminated(batch, system).factor(row), 1, d};
            // The row's step is not written until the second pass.
            real* x = batch.row_steps + system.latents + row * d;
            for (u64 a = 0; a < d; ++a) x[a] = batch.couplings[system.couplings + (row * d + a) * k + j];
            team_forward(OneThread(), lower, false, d, x);
            team_backward(OneThread(), lower.transposed(), d, x);
            for (u64 a = 0; a < d; ++a) sum = fma(x[a] * (block[a * d + a] + ridge), x[a], sum);
        }
        sum = group_sum(sum, 32);
        if (threadIdx.x == 0) sums[j] = sum;
    }
}

// Whether a pivot in the Schur complement's `factor` is nothing but rounding error. The whole block calls
// this, once it has read the system's `Σ Yᵀu`, whose place serves as working memory.
__device__ bool border_has_lost_pivot(const Batch& batch, u64 index, real* factor) {
    const System& system = batch.systems[index];
    const u64 k = system.k, eliminated = system.rows * system.d;
    const real *border = batch.borders + system.border, ridge = batch.border_ridges[index];
    const auto diagonal = [&](u64 j) { return border[j * k + j] + ridge; };
    // Only a border with a doubtful pivot is worth another pass over the rows.
    const real doubt = 1 / ((real)CHOLESKY_SCREEN_LIMIT * (real)CHOLESKY_SCREEN_LIMIT);
    if (!__syncthreads_or(has_lost_pivot(OneBlock(), factor, k, diagonal, doubt))) return false;

    real* block_errors = batch.sums + system.sums + k * k;
    if (threadIdx.x < 32) sum_block_errors(batch, index, block_errors);
    __syncthreads();
    const real border_tolerance = tolerance(k + earlier(eliminated, MOST_SUMMED_TERMS));
    const real block_share = tolerance(system.d) / border_tolerance;
    const auto enlarged = [&](u64 j) { return diagonal(j) + block_share * block_errors[j]; };
    return __syncthreads_or(has_lost_pivot(OneBlock(), factor, k, enlarged, border_tolerance));
}
