// One step of a TopK autoencoder: la-core's `TrainTopK`. No gradient ever reaches memory.
//
// A block of threads spans the width, each thread holding PIECES groups of four columns.

#include "screen_ptx.cuh"
#include "selection.cuh"

// The uses of an atom whose rows are in flight together.
#define USES (PIECES == 1 ? 4 : PIECES == 2 ? 2 : 1)
#define EACH_PIECE                                                                                                     \
    _Pragma("unroll") for (u64 piece = 0, column = 4 * threadIdx.x; piece < PIECES; piece++, column += 4 * blockDim.x)

// la-core's `AdamStep`.
struct Adam {
    float weight_rate, bias_rate, first_decay, second_decay, second_correction, epsilon, gradient_scale;
    u32 step;
};

struct Weights {
    float *encoder, *bias, *decoder, *offset;
    float *atom_moments, *bias_moments, *offset_moments;
    u32 *last_used, *uses;
    u64 width;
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
__device__ __forceinline__ float4 descend_four(const Adam& adam, float4 w, float4 g, float* moments, u64 column, u64 width) {
    float4 m = stream_in(moments, column, width), v = stream_in(moments + width, column, width);
    float rate = adam.weight_rate;
    w = make_float4(descend(adam, rate, w.x, g.x, m.x, v.x), descend(adam, rate, w.y, g.y, m.y, v.y),
                    descend(adam, rate, w.z, g.z, m.z, v.z), descend(adam, rate, w.w, g.w, m.w, v.w));
    stream_out(moments, column, width, m);
    stream_out(moments + width, column, width, v);
    return w;
}

__device__ __forceinline__ float inverse_length(float squares) { return squares >= SMALLEST_NORMAL ? 1 / sqrtf(squares) : 1; }

// One block takes one row. A row that failed to route gets no residual, and a loss of NaN.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
find_residuals(Selection selection, const float* codes, const float* centred, float* residuals, float* losses) {
    BLOCK_SUMS(sums);
    u64 row = blockIdx.x, width = selection.width;
    bool failed = selection.indices[row * selection.k] == NO_BLOCK;
    float squares = 0;
    EACH_PIECE {
        float4 left = add_scaled(load_four(centred + row * width, column, width), -1, decode_four<true>(selection, codes, row, column));
        store_four(residuals + row * width, column, width, failed ? make_float4(0, 0, 0, 0) : left);
        squares += dot_four(left, left);
    }
    squares = sums.of(squares);
    if (threadIdx.x == 0) losses[row] = squares;
}

// Each block takes every `gridDim.x`-th atom, and leaves its part of the offset's gradient in `partials`.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
descend_atoms(Selection selection, Groups groups, Weights weights, Adam adam, const float* codes, const float* centred,
              const float* residuals, float* partials) {
    BLOCK_SUMS(sums);
    const u64 width = selection.width;
    const float scale = -2 * adam.gradient_scale;
    float4 offset_gradient[PIECES] = {};
    for (u64 row = blockIdx.x; row < selection.rows; row += gridDim.x)
        EACH_PIECE offset_gradient[piece] = fused(offset_gradient[piece], scale, load_four(residuals + row * width, column, width));

    for (u64 atom = blockIdx.x; atom < selection.blocks; atom += gridDim.x) {
        float *encoder = weights.encoder + atom * width, *decoder = weights.decoder + atom * width;
        float* moments = weights.atom_moments + 4 * atom * width;
        uint2 span = groups.spans[atom];
        float4 direction[PIECES], decoder_gradient[PIECES] = {}, encoder_gradient[PIECES] = {};
        EACH_PIECE direction[piece] = stream_in(decoder, column, width);
        float bias_gradient = 0, along = 0;
        u32 fired = 0;

        for (u32 first = 0; first < span.y; first += USES) {
            float code[USES], slope[USES] = {};
            float4 input[USES][PIECES];
#pragma unroll
            for (int i = 0; i < USES; i++) {
                u32 place = groups.places[span.x + min(first + i, span.y - 1)];
                u64 start = place / (u32)selection.k * width;
                code[i] = fmaxf(codes[place], 0) * (first + i < span.y);
                EACH_PIECE {
                    float4 residual = load_four(residuals + start, column, width);
                    input[i][piece] = load_four(centred + start, column, width);
                    slope[i] += dot_four(residual, direction[piece]);
                    decoder_gradient[piece] = fused(decoder_gradient[piece], scale * code[i], residual);
                }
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
            float4 old = stream_in(encoder, column, width);
            offset_gradient[piece] = fused(offset_gradient[piece], -bias_gradient, old);
            stream_out(encoder, column, width, descend_four(adam, old, encoder_gradient[piece], moments, column, width));
            float4 tangent = fused(decoder_gradient[piece], -along, direction[piece]);
            direction[piece] = descend_four(adam, direction[piece], tangent, moments + 2 * width, column, width);
            squares += dot_four(direction[piece], direction[piece]);
        }
        float inverse = inverse_length(sums.of(squares));
        EACH_PIECE stream_out(decoder, column, width, scaled(direction[piece], inverse));
        if (threadIdx.x == 0) {
            float* own = weights.bias_moments + 2 * atom;
            weights.bias[atom] = descend(adam, adam.bias_rate, weights.bias[atom], bias_gradient, own[0], own[1]);
            if (fired) weights.last_used[atom] = adam.step, weights.uses[atom] += min(fired, ~weights.uses[atom]);
        }
    }
    EACH_PIECE store_four(partials + blockIdx.x * width, column, width, offset_gradient[piece]);
}

// Each block takes eight columns, and its 128 groups of threads share the partial sums.
extern "C" __global__ void __launch_bounds__(1024) descend_offset(Weights weights, Adam adam, const float* partials, u32 count) {
    __shared__ float shares[128][8];
    u64 column = blockIdx.x * 8 + threadIdx.x % 8;
    float gradient = 0;
#pragma unroll 8
    for (u64 i = threadIdx.x / 8; i < count; i += 128) gradient += column < weights.width ? partials[i * weights.width + column] : 0;
    shares[threadIdx.x / 8][threadIdx.x % 8] = gradient;
    __syncthreads();
    if (threadIdx.x >= 8 || column >= weights.width) return;
    for (int i = 1; i < 128; i++) gradient += shares[i][threadIdx.x];
    float* own = weights.offset_moments + 2 * column;
    weights.offset[column] = descend(adam, adam.bias_rate, weights.offset[column], gradient, own[0], own[1]);
}

// Each block restarts one atom along one row of `directions`. `pairs` holds (atom, row).
extern "C" __global__ void __launch_bounds__(32 * WARPS)
restart_atoms(Weights weights, const uint2* pairs, const float* directions, float gain, u32 step) {
    BLOCK_SUMS(sums);
    u64 atom = pairs[blockIdx.x].x, width = weights.width;
    float4 direction[PIECES];
    float squares = 0;
    EACH_PIECE {
        direction[piece] = load_four(directions + pairs[blockIdx.x].y * width, column, width);
        squares += dot_four(direction[piece], direction[piece]);
    }
    float inverse = inverse_length(sums.of(squares));
    EACH_PIECE {
        store_four(weights.decoder + atom * width, column, width, scaled(direction[piece], inverse));
        store_four(weights.encoder + atom * width, column, width, scaled(direction[piece], gain * inverse));
        // The second moments stay: from zero, Adam's first steps would be several times too long.
        for (int i = 0; i < 4; i += 2) store_four(weights.atom_moments + (4 * atom + i) * width, column, width, make_float4(0, 0, 0, 0));
    }
    if (threadIdx.x == 0) weights.bias[atom] = 0, weights.bias_moments[2 * atom] = 0, weights.last_used[atom] = step;
}
