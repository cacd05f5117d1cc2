// Makes the f16 screening copies and measures what the rounding lost. One warp takes one row or block.

#include "convert_ptx.cuh"
#include "layout.cuh"

#define SMALLEST_NORMAL_HALF 6.103515625e-5f

// The Gram matrix of N lines, as this lane's share of its lower triangle.
template <int N> struct Gram {
    float entry[N][N];

    __device__ __forceinline__ void add(const float (&column)[N]) {
#pragma unroll
        for (int i = 0; i < N; i++)
#pragma unroll
            for (int j = 0; j <= i; j++) entry[i][j] = fmaf(column[i], column[j], entry[i][j]);
    }

    // (Gershgorin's bound on the spectral norm, the Frobenius norm) of the lines.
    __device__ __forceinline__ float2 norms() {
        float sums[N] = {}, trace = 0, largest = 0;
#pragma unroll
        for (int i = 0; i < N; i++)
#pragma unroll
            for (int j = 0; j <= i; j++) {
                float size = fabsf(warp_sum(entry[i][j]));
                sums[i] += size;
                if (j < i) sums[j] += size;
                else trace += size;
            }
#pragma unroll
        for (int i = 0; i < N; i++) largest = fmaxf(largest, sums[i]);
        return make_float2(sqrtf(largest), sqrtf(trace));
    }
};

// What is added to a sum early passes through more of its roundings. This bounds the share of them that a stage's
// columns meet. The one stage too many pays for the roundings that all columns meet alike.
__device__ __forceinline__ float exposure(u32 stage, u32 stages) { return fminf(1, (float)(stages - stage + 1) / stages); }

// The ratio of `Rounded::exposed` to the norm, if all columns are alike: the root of the mean exposure.
__device__ __forceinline__ float usual_exposure(u32 stages) {
    return sqrtf(0.5f + (1.5f - 1.0f / stages) / stages);
}

struct Rounded {
    bool finite, zero;
    float unit;
    float2 kept, lost;
    // Bounds the Frobenius norm, rounded or not, with each square weighted by its column's exposure.
    float exposed;
};

// Scales N consecutive lines by one power of two, rounds them, and hands each piece to `store`.
template <int N, typename Store>
__device__ __forceinline__ Rounded round_lines(const float* lines, u64 width, u32 stages, Store store) {
    u32 largest = 0;
    for (u64 column = 4 * lane_index(); column < width; column += 128)
#pragma unroll
        for (int i = 0; i < N; i++) {
            float4 v = load_four(lines + i * width, column, width);
            largest = max(max(largest, magnitude_bits(v.x)), magnitude_bits(v.y));
            largest = max(max(largest, magnitude_bits(v.z)), magnitude_bits(v.w));
        }
    largest = warp_max(largest);

    // The largest value lands in [128, 256), unless that needs a unit below 2^-107.
    u32 exponent = min(max(largest >> 23, 27u), 254u) - 7;
    float scale = __uint_as_float((254 - exponent) << 23);
    Gram<N> kept = {}, lost = {};
    float exposed_squares = 0;
    for (u32 piece = lane_index(); piece < 8 * stages; piece += 32) {
        float values[N][8], squares = 0;
        u32 words[N][4] = {};
#pragma unroll
        for (int i = 0; i < N; i++)
#pragma unroll
            for (int c = 0; c < 8; c += 4) {
                float4 v = load_four(lines + i * width, 8ull * piece + c, width);
                values[i][c] = v.x, values[i][c + 1] = v.y, values[i][c + 2] = v.z, values[i][c + 3] = v.w;
            }
#pragma unroll
        for (int c = 0; c < 8; c++) {
            float rounded[N], residual[N];
#pragma unroll
            for (int i = 0; i < N; i++) {
                float scaled = values[i][c] * scale;
                // Subnormals are dropped here, where the loss is measured, not left to the hardware.
                unsigned short half = to_half(fabsf(scaled) >= SMALLEST_NORMAL_HALF ? scaled : 0);
                words[i][c / 2] |= (u32)half << (c % 2 * 16);
                rounded[i] = from_half(half);
                residual[i] = scaled - rounded[i];
                squares = fmaf(rounded[i], rounded[i], squares);
            }
            kept.add(rounded);
            lost.add(residual);
        }
        exposed_squares = fmaf(exposure(piece / 8, stages), squares, exposed_squares);
#pragma unroll
        for (int i = 0; i < N; i++) store(i, piece, make_uint4(words[i][0], words[i][1], words[i][2], words[i][3]));
    }
    Rounded result = {largest < INFINITE_BITS, largest == 0, __uint_as_float(exponent << 23), kept.norms(), lost.norms()};
    result.exposed = sqrtf(warp_sum(exposed_squares)) + result.lost.y;
    return result;
}

// A scaled norm in the data's own units, rounded up.
__device__ __forceinline__ float unscaled(const Bound& bound, float norm, float unit) {
    return norm * bound.inflation * unit + SMALLEST_NORMAL;
}

__device__ __forceinline__ void raise_to(u32* largest, u32 bits) {
    if (bits > *(volatile u32*)largest) atomicMax(largest, bits);
}

// `fault` receives the complement of the first block that is not finite.
extern "C" __global__ void __launch_bounds__(128) prepare_dictionary(Dictionary dictionary, u32* fault) {
    u64 position = warp_index(), tile = position / TILE_BLOCKS;
    if (tile >= dictionary.tiles) return;
    u32 thread = position % 4, first_slot = position % TILE_BLOCKS / 4 * BLOCK;
    bool padding = position >= dictionary.blocks;
    u64 block = block_at(dictionary, position);
    Rounded rounded = round_lines<BLOCK>(
        dictionary.atoms + block * BLOCK * dictionary.width, padding ? 0 : dictionary.width, dictionary.stages,
        [&](int atom, u32 piece, uint4 halves) {
            u32 slot = first_slot + atom, line = slot / 2 * 8 + thread * 2 + slot % 2;
            dictionary.copy[piece_offset(tile, TILE_ATOMS, line, piece, dictionary.stages)] = halves;
        });
    if (lane_index() >= BLOCK) return;

    const Bound& bound = dictionary.bound;
    float size = rounded.kept.y + rounded.lost.y;
    float bias = dictionary.bias ? dictionary.bias[block * BLOCK + lane_index()] : 0;
    float summation = bound.summation * usual_exposure(dictionary.stages) * rounded.exposed;
    AtomTerms terms = {rounded.unit, unscaled(bound, rounded.kept.x, rounded.unit),
                       unscaled(bound, rounded.lost.x + summation, rounded.unit),
                       padding ? not_a_number() : bias};
    dictionary.terms[tile * TILE_ATOMS + (first_slot + lane_index()) * 4 + thread] = terms;
    if (padding) return;
    raise_to(dictionary.largest, rounded.finite ? magnitude_bits(unscaled(bound, size, rounded.unit)) : INFINITE_BITS);
    raise_to(dictionary.largest + 1, magnitude_bits(bias));
    if (dictionary.bias) raise_to(dictionary.largest + 2, magnitude_bits(bias - dictionary.bias[lane_index()]));
    if (!rounded.finite || magnitude_bits(bias) >= INFINITE_BITS) atomicMax(fault, ~(u32)block);
}

// Also clears what the later kernels count into.
extern "C" __global__ void __launch_bounds__(128) prepare_rows(Routing routing) {
    const Dictionary& dictionary = routing.dictionary;
    for (u64 i = global_thread(); i < routing.bucket_count; i += thread_count()) routing.buckets[i] = 0;
    if (global_thread() < COUNTERS) routing.counters[global_thread()] = 0;

    u64 row = warp_index();
    if (row >= (u64)routing.row_tiles * TILE_ROWS) return;
    bool padding = row >= routing.row_count;
    for (u32 i = lane_index(); i < routing.sample_slots; i += 32) routing.sample_maxima[row * routing.sample_slots + i] = 0;
    Rounded rounded = round_lines<1>(
        routing.rows + (padding ? 0 : row * dictionary.width), padding ? 0 : dictionary.width, dictionary.stages,
        [&](int, u32 piece, uint4 halves) {
            routing.row_copy[piece_offset(row / TILE_ROWS, TILE_ROWS, row % TILE_ROWS, piece, dictionary.stages)] = halves;
        });
    if (lane_index() != 0) return;

    const Bound& bound = dictionary.bound;
    // One factor serves both parts of a block's `error`, so it is the larger of the two that they need.
    float size = fmaxf(rounded.kept.y + rounded.lost.y, rounded.exposed / usual_exposure(dictionary.stages));
    float norm = unscaled(bound, size, rounded.unit);
    float reach = norm * __uint_as_float(dictionary.largest[0]) + BLOCK * __uint_as_float(dictionary.largest[1]);
    bool all_tie = rounded.zero && biases_are_alike(dictionary);
    bool screened = !padding && !all_tie && rounded.finite && reach <= bound.limit;
    RowTerms terms = {rounded.unit, unscaled(bound, rounded.lost.y, rounded.unit), norm,
                      screened ? -LARGEST_FLOAT : not_a_number()};
    routing.row_terms[row] = terms;
    routing.survivor_counts[row] = 0;
}
