// A training step: la-core's `FindResiduals`, `DescendAtoms` and `RestartAtoms`. No atom's gradient reaches memory.
//
// A block of threads spans the wider of WIDTH and OUTPUT_WIDTH, each thread holding PIECES groups of four columns.

#include "screen_ptx.cuh"
#include "selection.cuh"

// The uses of an atom whose rows are in flight together.
#define USES (PIECES <= 2 ? 2 : 1)
// `descend_atoms` waits for memory, so where its registers allow, 36 warps should share a multiprocessor.
#define LEAST_BLOCKS (__CUDA_ARCH__ >= 800 && PIECES == 1 && WARPS > 2 ? 36 / WARPS : 1)
#define EACH_PIECE                                                                                                     \
    _Pragma("unroll") for (u64 piece = 0, column = 4 * threadIdx.x; piece < PIECES; piece++, column += 4 * blockDim.x)
#define MOMENTS (2 * (WIDTH + OUTPUT_WIDTH))
#define RESIDUALS (LEVELS * OUTPUT_WIDTH)

// la-core's `AdamStep`.
struct Adam {
    float encoder_rate, bias_rate, decoder_rate, first_decay, second_decay, second_correction, epsilon, gradient_scale;
    u32 step;
};

// la-core's `Objective`. The first level has all atoms, and those past the last have none.
struct Objective {
    u32 levels[MAX_LEVELS];
    u32 has_unit_decoder, subtracts_offset;
    float offset_share;
};

// la-core's `KeptCodes`. Without `starts` and `owners`, each row has `k` places.
struct Kept {
    const u32* indices;
    const float* codes;
    const u32 *starts, *owners;
    u64 rows;
    u32 places, k;

    __device__ __forceinline__ u32 start(u64 row) const { return starts ? min(starts[row], places) : row * k; }
    __device__ __forceinline__ u64 owner(u32 place) const { return owners ? min((u64)owners[place], rows - 1) : place / k; }
};

struct Weights {
    float *encoder, *bias, *decoder;
    float *atom_moments, *bias_moments;
    u32 *last_used, *uses;
};

// la-core's `Restart`. `pairs` holds (atom, row).
struct Restart {
    const uint2* pairs;
    const float *residuals, *inputs;
    float encoder_length, decoder_length;
    u32 step;
};

__device__ __forceinline__ float dot_four(float4 a, float4 b) { return fmaf(a.x, b.x, fmaf(a.y, b.y, fmaf(a.z, b.z, a.w * b.w))); }
__device__ __forceinline__ float4 scaled(float4 v, float s) { return make_float4(v.x * s, v.y * s, v.z * s, v.w * s); }

__device__ __forceinline__ float4 fused(float4 sum, float weight, float4 v) {
    return make_float4(fmaf(weight, v.x, sum.x), fmaf(weight, v.y, sum.y), fmaf(weight, v.z, sum.z), fmaf(weight, v.w, sum.w));
}

// Sums across the block in a fixed order. Two buffers in turn need only one barrier a sum.
struct BlockSums {
    float (*shared)[USES][8];
    u32 turn;

    template <int N> __device__ __forceinline__ void each(float (&values)[N]) {
        turn ^= 1;
#pragma unroll
        for (int i = 0; i < N; i++) {
            float sum = warp_sum(values[i]);
            if (lane_index() == 0) shared[turn][i][threadIdx.x / 32] = sum;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < N; i++) {
            values[i] = 0;
#pragma unroll
            for (int warp = 0; warp < WARPS; warp++) values[i] += shared[turn][i][warp];
        }
    }

    __device__ __forceinline__ float of(float value) {
        float values[1] = {value};
        each(values);
        return values[0];
    }
};

#define BLOCK_SUMS(name)                                                                                               \
    __shared__ __align__(16) float name##_memory[2][USES][8];                                                          \
    BlockSums name = {name##_memory, 0}

__device__ __forceinline__ float descend(const Adam& adam, float rate, float weight, float gradient, float& first, float& second) {
    first = fmaf(adam.first_decay, first - gradient, gradient);
    second = fmaf(adam.second_decay, second, (1 - adam.second_decay) * gradient * gradient);
    return weight - rate * __fdividef(first, approximate_sqrt(second * adam.second_correction) + adam.epsilon);
}

// Weights and moments are touched once a step, so they should not push the batch out of the cache.
__device__ __forceinline__ float4 stream_in(const float* row, u64 column, u64 width) {
#if ALIGNED
    return column < width ? __ldcs((const float4*)(row + column)) : make_float4(0, 0, 0, 0);
#else
    return load_four(row, column, width);
#endif
}

__device__ __forceinline__ void stream_out(float* row, u64 column, u64 width, float4 value) {
#if ALIGNED
    if (column < width) __stcs((float4*)(row + column), value);
#else
    store_four(row, column, width, value);
#endif
}

// Adam on four columns of a row, whose first and then second moments start at `moments`.
__device__ __forceinline__ float4 descend_four(const Adam& adam, float rate, float4 w, float4 g, float* moments, u64 column, u64 width) {
    float4 m = stream_in(moments, column, width), v = stream_in(moments + width, column, width);
    w = make_float4(descend(adam, rate, w.x, g.x, m.x, v.x), descend(adam, rate, w.y, g.y, m.y, v.y),
                    descend(adam, rate, w.z, g.z, m.z, v.z), descend(adam, rate, w.w, g.w, m.w, v.w));
    stream_out(moments, column, width, m);
    stream_out(moments + width, column, width, v);
    return w;
}

__device__ __forceinline__ float inverse_length(float squares) { return squares >= SMALLEST_NORMAL ? 1 / sqrtf(squares) : 1; }

// One block takes one row.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
find_residuals(Objective objective, Kept kept, const float* decoder, const float* targets, float* residuals, float* losses) {
    BLOCK_SUMS(sums);
    const u64 row = blockIdx.x;
    const u32 first = kept.start(row), end = kept.start(row + 1);
    residuals += row * RESIDUALS;
    float squares = 0;
    bool failed = false;
    EACH_PIECE {
        float4 target = load_four(targets + row * OUTPUT_WIDTH, column, OUTPUT_WIDTH), decoded = {}, left[LEVELS];
#pragma unroll
        for (int level = LEVELS - 1; level >= 0; level--) {
            // Each level adds the atoms that the next smaller one lacks.
            u32 low = level == LEVELS - 1 ? 0 : objective.levels[level + 1], high = objective.levels[level];
#pragma unroll 8
            for (u32 place = first; place < end; place++) {
                u32 atom = kept.indices[place];
                failed |= atom >= objective.levels[0];
                float4 values = load_four(decoder + (u64)atom * OUTPUT_WIDTH, column, low <= atom && atom < high ? OUTPUT_WIDTH : 0);
                decoded = add_scaled(decoded, fmaxf(kept.codes[place], 0), values);
            }
            left[level] = add_scaled(target, -1, decoded);
        }
        squares += dot_four(left[0], left[0]);
#pragma unroll
        for (int level = 0; level < LEVELS; level++) {
            if (level > 0) left[level] = add_scaled(left[level], 1, left[level - 1]);
            store_four(residuals + level * OUTPUT_WIDTH, column, OUTPUT_WIDTH, left[level]);
        }
    }
    squares = sums.of(squares);
    failed |= !(squares <= LARGEST_FLOAT);
    if (threadIdx.x == 0) losses[row] = failed ? not_a_number() : squares;
    for (int level = 0; failed && level < LEVELS; level++)
        EACH_PIECE store_four(residuals + level * OUTPUT_WIDTH, column, OUTPUT_WIDTH, make_float4(0, 0, 0, 0));
}

// Each block takes every `gridDim.x`-th atom, and leaves its part of the offset's gradient in `partials`.
extern "C" __global__ void __launch_bounds__(32 * WARPS, LEAST_BLOCKS)
descend_atoms(Objective objective, Kept kept, Groups groups, Weights weights, Adam adam, const float* inputs,
              const float* residuals, float* partials) {
    BLOCK_SUMS(sums);
    const float scale = -2 * adam.gradient_scale;
    float4 offset_gradient[PIECES] = {};
    for (u64 row = blockIdx.x; row < kept.rows; row += gridDim.x) EACH_PIECE {
        float4 of_all_levels = load_four(residuals + (row + 1) * RESIDUALS - OUTPUT_WIDTH, column, OUTPUT_WIDTH);
        offset_gradient[piece] = fused(offset_gradient[piece], scale * objective.offset_share, of_all_levels);
    }

    for (u64 atom = blockIdx.x; atom < objective.levels[0]; atom += gridDim.x) {
        float *encoder = weights.encoder + atom * WIDTH, *decoder = weights.decoder + atom * OUTPUT_WIDTH;
        float* moments = weights.atom_moments + atom * MOMENTS;
        const float* own_residuals = residuals;
#pragma unroll
        for (int level = 1; level < LEVELS; level++) own_residuals += atom < objective.levels[level] ? OUTPUT_WIDTH : 0;
        uint2 span = groups.spans[atom];
        float4 direction[PIECES], decoder_gradient[PIECES] = {}, encoder_gradient[PIECES] = {};
        EACH_PIECE direction[piece] = stream_in(decoder, column, OUTPUT_WIDTH);
        float bias_gradient = 0, along = 0;
        u32 fired = 0;

        // Each lane looks up one of the next 32 uses, so that no load of a row waits for a chain of others.
        u32 own_row = 0;
        float own_code = 0;
        for (u32 first = 0; first < span.y; first += USES) {
            if (first % 32 == 0) {
                u32 use = first + lane_index(), place = groups.places[span.x + min(use, span.y - 1)];
                own_row = kept.owner(place);
                own_code = fmaxf(kept.codes[place], 0) * (use < span.y);
            }
            float code[USES], slope[USES] = {};
            float4 input[USES][PIECES];
            u64 row[USES];
#pragma unroll
            for (int i = 0; i < USES; i++) {
                row[i] = __shfl_sync(FULL_WARP, own_row, (first + i) % 32);
                code[i] = __shfl_sync(FULL_WARP, own_code, (first + i) % 32);
            }
#pragma unroll
            for (int i = 0; i < USES; i++) EACH_PIECE {
                float4 residual = load_four(own_residuals + row[i] * RESIDUALS, column, OUTPUT_WIDTH);
                input[i][piece] = load_four(inputs + row[i] * WIDTH, column, WIDTH);
                slope[i] += dot_four(residual, direction[piece]);
                decoder_gradient[piece] = fused(decoder_gradient[piece], scale * code[i], residual);
            }
            sums.each(slope);
#pragma unroll
            for (int i = 0; i < USES; i++) {
                float weight = code[i] > 0 ? scale * slope[i] : 0;
                EACH_PIECE encoder_gradient[piece] = fused(encoder_gradient[piece], weight, input[i][piece]);
                bias_gradient += weight, along += code[i] * weight, fired += code[i] > 0;
            }
        }

        float squares = 0;
        EACH_PIECE {
            float4 old = stream_in(encoder, column, WIDTH);
            offset_gradient[piece] = fused(offset_gradient[piece], objective.subtracts_offset ? -bias_gradient : 0, old);
            stream_out(encoder, column, WIDTH, descend_four(adam, adam.encoder_rate, old, encoder_gradient[piece], moments, column, WIDTH));
            float4 tangent = fused(decoder_gradient[piece], objective.has_unit_decoder ? -along : 0, direction[piece]);
            direction[piece] = descend_four(adam, adam.decoder_rate, direction[piece], tangent, moments + 2 * WIDTH, column, OUTPUT_WIDTH);
            squares += dot_four(direction[piece], direction[piece]);
        }
        squares = sums.of(squares);
        float inverse = objective.has_unit_decoder ? inverse_length(squares) : 1;
        EACH_PIECE stream_out(decoder, column, OUTPUT_WIDTH, scaled(direction[piece], inverse));
        if (threadIdx.x == 0) {
            float* own = weights.bias_moments + 2 * atom;
            weights.bias[atom] = descend(adam, adam.bias_rate, weights.bias[atom], bias_gradient, own[0], own[1]);
            if (fired) weights.last_used[atom] = adam.step, weights.uses[atom] += min(fired, ~weights.uses[atom]);
        }
    }
    EACH_PIECE store_four(partials + (u64)blockIdx.x * OUTPUT_WIDTH, column, OUTPUT_WIDTH, offset_gradient[piece]);
}

// Each block takes eight columns, and its 128 groups of threads share the partial sums.
extern "C" __global__ void __launch_bounds__(1024) sum_partials(const float* partials, u32 count, float* totals) {
    __shared__ float shares[128][8];
    u64 column = blockIdx.x * 8 + threadIdx.x % 8;
    float total = 0;
#pragma unroll 8
    for (u64 i = threadIdx.x / 8; i < count; i += 128) total += column < OUTPUT_WIDTH ? partials[i * OUTPUT_WIDTH + column] : 0;
    shares[threadIdx.x / 8][threadIdx.x % 8] = total;
    __syncthreads();
    if (threadIdx.x >= 8 || column >= OUTPUT_WIDTH) return;
    for (int i = 1; i < 128; i++) total += shares[i][threadIdx.x];
    totals[column] = total;
}

// Sets `atom` to `length` along `row`, with no momentum. The second moments stay: from zero, Adam's first steps would
// be several times too long.
__device__ __forceinline__ void point_along(BlockSums& sums, const float* row, u64 width, float length, float* atom, float* moments) {
    float4 direction[PIECES];
    float squares = 0;
    EACH_PIECE {
        direction[piece] = load_four(row, column, width);
        squares += dot_four(direction[piece], direction[piece]);
    }
    float factor = length * inverse_length(sums.of(squares));
    EACH_PIECE {
        store_four(atom, column, width, scaled(direction[piece], factor));
        store_four(moments, column, width, make_float4(0, 0, 0, 0));
    }
}

// Each block restarts one atom.
extern "C" __global__ void __launch_bounds__(32 * WARPS) restart_atoms(Weights weights, Restart restart) {
    BLOCK_SUMS(sums);
    u64 atom = restart.pairs[blockIdx.x].x, row = restart.pairs[blockIdx.x].y;
    const float* residual = restart.residuals + row * RESIDUALS;
    const float* input = restart.inputs ? restart.inputs + row * WIDTH : residual;
    float* moments = weights.atom_moments + atom * MOMENTS;
    point_along(sums, input, WIDTH, restart.encoder_length, weights.encoder + atom * WIDTH, moments);
    point_along(sums, residual, OUTPUT_WIDTH, restart.decoder_length, weights.decoder + atom * OUTPUT_WIDTH, moments + 2 * WIDTH);
    if (threadIdx.x == 0) weights.bias[atom] = 0, weights.bias_moments[2 * atom] = 0, weights.last_used[atom] = restart.step;
}
