// What a thread does with its part of a tile's product, so that scores never reach memory.
//
// `begin` runs before the product, `overlap` while it is in flight, `finish` on its result, and
// `overlap` once more after the last tile. The thread holds rows `row` and `row + 8`.
#pragma once

#include "layout.cuh"
#include "screen_ptx.cuh"

#define TERMS_AHEAD 4

typedef float Products[2 * THREAD_SLOTS];

// The screened score of the thread's block number `block`, for its first or second row.
__device__ __forceinline__ float screened_score(const Products& products, int half, int block, const RowTerms& row,
                                                const AtomTerms& first, const AtomTerms* terms) {
    float unit = row.unit * first.unit, squares = 0;
#pragma unroll
    for (int atom = 0; atom < BLOCK; atom++) {
        int slot = block * BLOCK + atom;
        float code = fmaf(products[slot / 2 * 4 + half * 2 + slot % 2], unit, atom ? terms[4 * slot].bias : first.bias);
        if (BLOCK == 1) return code;
        squares = fmaf(code, code, squares);
    }
    return approximate_sqrt(squares);
}

struct RowPair {
    u32 row;
    RowTerms rows[2];

    __device__ __forceinline__ void begin(const Routing& routing, u32 first_row) {
        row = first_row;
        rows[0] = routing.row_terms[row];
        rows[1] = routing.row_terms[row + 8];
    }
};

// First pass: the largest lower bound in each of some disjoint groups of blocks. The k-th largest
// of those is a lower bound on the k-th largest gate.
struct Sample : RowPair {
    __device__ __forceinline__ void overlap(const Routing&, const u32*) {}

    __device__ __forceinline__ void finish(const Routing& routing, const Products& products, u32 tile,
                                           const AtomTerms* terms, u32*) {
        u32 first_slot = tile % (routing.sample_slots / 32) * 32 + threadIdx.x % 4;
#pragma unroll
        for (int group = 0; group < SAMPLE_GROUPS; group++) {
            float best[2] = {-LARGEST_FLOAT, -LARGEST_FLOAT};
#pragma unroll
            for (int block = group; block < THREAD_BLOCKS; block += SAMPLE_GROUPS) {
                AtomTerms first = terms[4 * block * BLOCK];
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    float gate = gate_of(screened_score(products, half, block, rows[half], first, terms));
                    best[half] = fmaxf(best[half], gate - spread(rows[half], first));
                }
            }
#pragma unroll
            for (int half = 0; half < 2; half++)
                atomicMax(routing.sample_maxima + (u64)(row + 8 * half) * routing.sample_slots + first_slot + 4 * group,
                          ordered(best[half]));
        }
    }
};

// Second pass: append the blocks that may reach the row's threshold to its list. They wait in
// `found` until the next tile's product hides the latency of reserving their place.
struct Sift : RowPair {
    u32 counts[2], places[2], found_row, found_terms;

    __device__ __forceinline__ void overlap(const Routing& routing, const u32* found) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            uint2* list = routing.survivors + (u64)(found_row + 8 * half) * routing.survivor_limit + places[half];
            u32 count = places[half] + counts[half] <= routing.survivor_limit ? counts[half] : 0;
#pragma unroll 1
            for (u32 i = 0; i < count; i++) {
                u32 packed = found[half * THREAD_BLOCKS + i];
                list[i] = make_uint2(packed, found_terms + 4 * (packed % THREAD_SLOTS));
            }
        }
    }

    __device__ __forceinline__ void finish(const Routing& routing, const Products& products, u32 tile,
                                           const AtomTerms* terms, u32* found) {
        LocalCursor next[2] = {local_cursor(found), local_cursor(found + THREAD_BLOCKS)};
        // Loads cannot pass the stores below, so the terms are fetched a few blocks early.
        AtomTerms ahead[TERMS_AHEAD];
#pragma unroll
        for (int block = 0; block < TERMS_AHEAD; block++) ahead[block] = terms[4 * block * BLOCK];
#pragma unroll
        for (int block = 0; block < THREAD_BLOCKS; block++) {
            AtomTerms first = ahead[block % TERMS_AHEAD];
            if (block + TERMS_AHEAD < THREAD_BLOCKS) ahead[block % TERMS_AHEAD] = terms[4 * (block + TERMS_AHEAD) * BLOCK];
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const RowTerms& own = rows[half];
                float score = screened_score(products, half, block, own, first, terms);
                float needed = fmaf(-own.residual, first.gain, fmaf(-own.norm, first.error, own.threshold));
                // The bound's relative term covers the six bits that the slot takes.
                push_if_reaching(next[half], gate_of(score), needed, score, block * BLOCK);
            }
        }
        found_row = row;
        found_terms = tile * TILE_ATOMS + threadIdx.x % 4;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            counts[half] = words_between(local_cursor(found + half * THREAD_BLOCKS), next[half]);
            if (counts[half]) places[half] = atomicAdd(routing.survivor_counts + row + 8 * half, counts[half]);
        }
    }
};
