// The two passes over the rows of arrow systems with d = D ≤ 4 and k ≤ 8·TILES ≤ 32.
//
// A warp takes one chunk, 32 rows at a time. Each thread factors one row's block. The couplings
// are then read four rows at a time, thread `t` holding row `t % 4` and the columns `t / 4 + 8 j`:
// the layout of both operands of a tensor-core product, so `YᵀY` needs no shared memory.

#include "arrow.cuh"
#include "arrow_ptx.cuh"

// How many groups of four rows are loaded before the first is used.
#define AHEAD (D * TILES <= 2 ? 8 : D * TILES <= 4 ? 4 : D * TILES <= 8 ? 2 : 1)

// A row's Cholesky factor, with the reciprocals of its diagonal.
struct Factor {
    real at[D][D];

    // Factors `block + ridge·I`, or the identity if the row is not `present`.
    __device__ int compute(const real* block, real ridge, bool present, real (&pivots)[D]) {
#pragma unroll
        for (int j = 0; j < D; ++j)
#pragma unroll
            for (int i = j; i < D; ++i)
                at[i][j] = present ? block[j * D + i] + (i == j ? ridge : 0) : (real)(i == j);
        Failure failure = Failure::none();
        real diagonal[D];
#pragma unroll
        for (int j = 0; j < D; ++j) {
            diagonal[j] = at[j][j];
#pragma unroll
            for (int i = j; i < D; ++i)
#pragma unroll
                for (int p = 0; p < j; ++p) at[i][j] = fma(-at[i][p], at[j][p], at[i][j]);
            pivots[j] = at[j][j];
            failure.note(cholesky_verdict(pivots[j]), j);
            const real root = sqrt(pivots[j]);
            at[j][j] = 1 / root;
#pragma unroll
            for (int i = j + 1; i < D; ++i) at[i][j] = quotient(at[i][j], root, at[j][j]);
            if (j > 0 && !survives(amplification(j, diagonal), tolerance(D))) failure.note(STATUS_NOT_POSITIVE_DEFINITE, j);
        }
        return failure.status;
    }

    // `squared_column_norm` for pivot `j`, in registers. `diagonal` is that of the block.
    __device__ __forceinline__ real amplification(int j, const real (&diagonal)[D]) const {
        real z[D], squares = 0;
#pragma unroll
        for (int p = D - 1; p >= 0; --p) {
            if (p > j) continue;
            real sum = p == j;
#pragma unroll
            for (int i = p + 1; i < D; ++i)
                if (i <= j) sum = fma(-at[i][p], z[i], sum);
            z[p] = sum * at[p][p];
            squares = fma(z[p] * diagonal[p], z[p], squares);
        }
        return squares;
    }

    __device__ Factor of_thread(int thread) const {
        Factor other;
#pragma unroll
        for (int j = 0; j < D; ++j)
#pragma unroll
            for (int i = j; i < D; ++i) other.at[i][j] = __shfl_sync(FULL_WARP, at[i][j], thread);
        return other;
    }

    __device__ void forward(real (&x)[D]) const {
#pragma unroll
        for (int i = 0; i < D; ++i) {
#pragma unroll
            for (int p = 0; p < i; ++p) x[i] = fma(-at[i][p], x[p], x[i]);
            x[i] *= at[i][i];
        }
    }

    __device__ void backward(real (&x)[D]) const {
#pragma unroll
        for (int i = D - 1; i >= 0; --i) {
#pragma unroll
            for (int p = i + 1; p < D; ++p) x[i] = fma(-at[p][i], x[p], x[i]);
            x[i] *= at[i][i];
        }
    }
};

// One chunk's part of the batch.
struct Rows {
    const real *blocks, *couplings, *gradients;
    u64 first;
    int count, k;
    real ridge;

    __device__ Rows(const Batch& batch, const System& system, Chunk chunk) {
        first = chunk.index * system.chunk_rows;
        count = (int)system.rows_of(chunk.index);
        k = (int)system.k;
        blocks = batch.blocks + system.blocks + first * (D * D);
        couplings = batch.couplings + system.couplings + first * D * system.k;
        gradients = batch.row_gradients + system.latents + first * D;
        ridge = batch.row_ridges[chunk.system];
    }

    __device__ void gradient(int row, real (&g)[D]) const {
#pragma unroll
        for (int a = 0; a < D; ++a) g[a] = row < count ? gradients[row * D + a] : 0;
    }

    // This thread's columns of a row's coupling; zero outside the chunk and the border.
    __device__ void coupling(int row, int column, real (&b)[TILES][D]) const {
        const real* start = couplings + (row * D * k + column);
#pragma unroll
        for (int a = 0; a < D; ++a)
#pragma unroll
            for (int j = 0; j < TILES; ++j) {
                const bool inside = row < count && (j < TILES - 1 || column + 8 * j < k);
                b[j][a] = inside ? start[a * k + 8 * j] : 0;
            }
    }
};

// Adds the outer products of four rows of `Y` to the lower tiles of `gram`.
__device__ inline void add_outer_products(real (&gram)[TILES][TILES][2], const real (&y)[TILES]) {
#if defined(HAS_F64_MMA) && REAL_BYTES == 8
#pragma unroll
    for (int i = 0; i < TILES; ++i)
#pragma unroll
        for (int j = 0; j <= i; ++j) mma_f64(gram[i][j][0], gram[i][j][1], y[i], y[j]);
#else
    const int thread = threadIdx.x % 32;
#pragma unroll
    for (int row = 0; row < 4; ++row) {
        real across[TILES][2];
#pragma unroll
        for (int i = 0; i < TILES; ++i) {
            const real down = __shfl_sync(FULL_WARP, y[i], thread / 4 * 4 + row);
#pragma unroll
            for (int e = 0; e < 2; ++e) {
                across[i][e] = __shfl_sync(FULL_WARP, y[i], (thread % 4 * 2 + e) * 4 + row);
#pragma unroll
                for (int j = 0; j <= i; ++j) gram[i][j][e] = fma(down, across[j][e], gram[i][j][e]);
            }
        }
    }
#endif
}

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    arrow_reduce(Batch batch, const Chunk* chunks, u64 count) {
    const u64 task = (u64)blockIdx.x * WARPS + threadIdx.x / 32;
    if (task >= count) return;
    const Chunk chunk = chunks[task];
    if (!is_active(batch.active, chunk.system)) return;
    const System& system = batch.systems[chunk.system];
    const Rows rows(batch, system, chunk);
    const int thread = threadIdx.x % 32, quarter = thread % 4, column = thread / 4;

    real gram[TILES][TILES][2] = {}, rhs[TILES] = {}, log_det = 0;
    u64 failure = NO_FAILURE;
    for (int base = 0; base < rows.count; base += 32) {
        const int row = base + thread;
        real u[D], pivots[D];
        rows.gradient(row, u);
        Factor factor;
        const int status = factor.compute(rows.blocks + row * (D * D), rows.ridge, row < rows.count, pivots);
        failure = earlier(failure, row_failure(rows.first + row, status));
        factor.forward(u);
#pragma unroll
        for (int a = 0; a < D; ++a) log_det += log(pivots[a]);

#pragma unroll 1
        for (int first = 0; first < 32 && base + first < rows.count; first += 4 * AHEAD) {
            real b[AHEAD][TILES][D];
#pragma unroll
            for (int s = 0; s < AHEAD; ++s) rows.coupling(base + first + 4 * s + quarter, column, b[s]);
#pragma unroll
            for (int s = 0; s < AHEAD; ++s) {
                const int owner = first + 4 * s + quarter;
                const Factor owners = factor.of_thread(owner);
#pragma unroll
                for (int j = 0; j < TILES; ++j) owners.forward(b[s][j]);
#pragma unroll
                for (int a = 0; a < D; ++a) {
                    const real owners_u = __shfl_sync(FULL_WARP, u[a], owner);
                    real y[TILES];
#pragma unroll
                    for (int j = 0; j < TILES; ++j) {
                        y[j] = b[s][j][a];
                        rhs[j] = fma(y[j], owners_u, rhs[j]);
                    }
                    add_outer_products(gram, y);
                }
            }
        }
    }

    const int k = rows.k;
    real* sums = batch.sums + system.sums_of(chunk.index);
#pragma unroll
    for (int i = 0; i < TILES; ++i) {
        const int down = 8 * i + column;
        const real total = group_sum(rhs[i], 4);
        if (down < k && quarter == 0) sums[k * k + down] = total;
#pragma unroll
        for (int j = 0; j <= i; ++j)
#pragma unroll
            for (int e = 0; e < 2; ++e) {
                const int across = 8 * j + 2 * quarter + e;
                if (down < k && across <= down) sums[across * k + down] = gram[i][j][e];
            }
    }
    log_det = group_sum(log_det, 32);
    failure = warp_first_failure(failure);
    if (thread == 0) {
        sums[k * k + k] = log_det;
        batch.chunk_failures[system.first_chunk + chunk.index] = failure;
    }
}

// Sums `parts[s]` over the eight threads that share a row, leaving group `s` with thread `column = s`.
__device__ inline real sum_over_columns(real (&parts)[8], int column) {
#pragma unroll
    for (int half = 4; half > 0; half /= 2) {
        const bool upper = column & half;
#pragma unroll
        for (int s = 0; s < 4; ++s)
            if (s < half) {
                const real kept = upper ? parts[s + half] : parts[s];
                const real given = upper ? parts[s] : parts[s + half];
                parts[s] = kept + __shfl_xor_sync(FULL_WARP, given, 4 * half);
            }
    }
    return parts[0];
}

// Chunks are taken in reverse, so the first ones are still in the cache from the reduction.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
    arrow_substitute(Batch batch, const Chunk* chunks, u64 count) {
    const u64 task = (u64)blockIdx.x * WARPS + threadIdx.x / 32;
    if (task >= count) return;
    const Chunk chunk = chunks[count - 1 - task];
    if (!is_active(batch.active, chunk.system)) return;
    const System& system = batch.systems[chunk.system];
    const Rows rows(batch, system, chunk);
    const int thread = threadIdx.x % 32, quarter = thread % 4, column = thread / 4;
    real* steps = batch.row_steps + system.latents + rows.first * D;

    real border_step[TILES];
#pragma unroll
    for (int j = 0; j < TILES; ++j)
        border_step[j] = column + 8 * j < rows.k ? batch.border_steps[system.shared + column + 8 * j] : 0;

    bool finite = true;
    for (int base = 0; base < rows.count; base += 32) {
        const int row = base + thread;
        real x[D], pivots[D], parts[D][8] = {};
        rows.gradient(row, x);
#pragma unroll
        for (int s = 0; s < 8; ++s) {
            real b[TILES][D];
            rows.coupling(base + 4 * s + quarter, column, b);
#pragma unroll
            for (int a = 0; a < D; ++a)
#pragma unroll
                for (int j = 0; j < TILES; ++j) parts[a][s] = fma(b[j][a], border_step[j], parts[a][s]);
        }
        Factor factor;
        factor.compute(rows.blocks + row * (D * D), rows.ridge, row < rows.count, pivots);
#pragma unroll
        for (int a = 0; a < D; ++a) x[a] = -x[a] - sum_over_columns(parts[a], column);
        factor.forward(x);
        factor.backward(x);
        if (row < rows.count) {
#pragma unroll
            for (int a = 0; a < D; ++a) {
                steps[row * D + a] = x[a];
                finite &= is_finite(x[a]);
            }
        }
    }
    if (!finite) note_step_not_finite(batch, chunk.system);
}
