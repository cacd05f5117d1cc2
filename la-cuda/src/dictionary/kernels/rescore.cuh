// The defined codes of candidates, and their ranking. The whole warp calls each function.
#pragma once

#include "choice.cuh"

// Rescores the 32 pairs from `first` on, or those before `end`. A sum is sequential, so one thread
// takes one pair. Grouping pairs by block makes a warp's reads of atoms nearly uniform, and its 32
// rows pass through shared memory to be coalesced.
__device__ __forceinline__ void rescore(const Routing& routing, u32 first, u32 end) {
    __shared__ float4 staged_by_warp[4][32][9];
    float4(*staged)[9] = staged_by_warp[threadIdx.x / 32];
    const Dictionary& dictionary = routing.dictionary;
    const u64 width = dictionary.width;
    const u32 lane = lane_index();
    u32 place = min(first + lane, end - 1);
    u32 id = routing.bucket_count ? routing.pair_order[place] : place;
    uint2 pair = routing.pairs[id];
    const float* atoms = dictionary.atoms + (u64)pair.y * BLOCK * width;
    const float* rows[8];
    float4 ahead[8];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        rows[i] = routing.rows + __shfl_sync(FULL_WARP, pair.x, 4 * i + lane / 8) * width;
        ahead[i] = load_four(rows[i], lane % 8 * 4, width);
    }
    float codes[BLOCK] = {};
    for (u64 column = 0; column < width; column += 32) {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 8; i++) staged[4 * i + lane / 8][lane % 8] = ahead[i];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 8; i++) ahead[i] = load_four(rows[i], column + 32 + lane % 8 * 4, width);
#pragma unroll
        for (int atom = 0; atom < BLOCK; atom++) {
            float4 values[8];
#pragma unroll
            for (int i = 0; i < 8; i++) values[i] = load_four(atoms + atom * width, column + 4 * i, width);
#pragma unroll
            for (int i = 0; i < 8; i++) codes[atom] = add_products(codes[atom], staged[lane][i], values[i]);
        }
    }
    float gate = finish_block(dictionary, pair.y, codes);
    if (first + lane >= end) return;
    routing.pair_keys[id] = rank_key(gate, pair.y);
#pragma unroll
    for (int atom = 0; atom < BLOCK; atom++) routing.pair_codes[(u64)id * BLOCK + atom] = codes[atom];
}

// Writes a row's result from its span of pairs. A candidate's place is the number of better ones.
__device__ __forceinline__ void rank(const Routing& routing, u64 row, uint2 span) {
    const u64* keys = routing.pair_keys + span.x;
    for (u32 i = lane_index(); i < span.y; i += 32) {
        u64 key = keys[i];
        u32 place = 0;
        for (u32 j = 0; j < span.y; j++) place += keys[j] > key;
        if (place < routing.k)
            write_choice(routing, row * routing.k + place, ~(u32)key, from_ordered(key >> 32),
                         routing.pair_codes + (u64)(span.x + i) * BLOCK);
    }
    if (lane_index() == 0 && span.y) {
        routing.status[row] = STATUS_SUCCESS;
        routing.candidates[row] = span.y;
    }
}
