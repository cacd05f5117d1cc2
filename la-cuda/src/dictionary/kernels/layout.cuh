// The data of one routing call, and the layout of the f16 screening copies.
//
// A copy is cut into tiles of rows (or atoms) and stages of 64 columns. One stage of one tile is
// contiguous, and its 16-byte pieces are swizzled as `wgmma` expects them in shared memory, so that
// a plain bulk copy fetches it. A thread of the product ends up with 64 `slots` of a tile for each
// of two rows. Atoms are placed so that a whole block falls to one thread.
#pragma once

#include "basics.cuh"

#define TILE_ROWS 128
#define TILE_ATOMS 256
#define STAGE_COLUMNS 64
#define THREAD_SLOTS 64
#define THREAD_BLOCKS (THREAD_SLOTS / BLOCK)
#define TILE_BLOCKS (4 * THREAD_BLOCKS)
#define SAMPLE_GROUPS 8

// la-core's `ScreenBound`, which holds the derivation.
struct Bound {
    float summation, inflation, relative, floor, limit;
};

struct __align__(16) RowTerms {
    // `norm` is at least the row's norm, and more if its weight lies in its first columns.
    float unit, residual, norm;
    // Blocks whose gate is surely below this are dropped. NaN keeps the row out of the screen.
    float threshold;
};

struct __align__(16) AtomTerms {
    float unit, gain, error;
    // NaN marks padding.
    float bias;
};

struct Dictionary {
    const float* atoms;
    const float* bias;
    uint4* copy;
    AtomTerms* terms;
    // As bits: the largest norm of a block, the largest bias, and the most that a bias differs from the first block's.
    u32* largest;
    u64 width;
    u32 blocks, tiles, stages;
    // Position `i` of the copy holds block `i * shuffle % blocks`, so any prefix is a fair sample.
    u32 shuffle;
    Bound bound;
};

enum Counter { PAIR_COUNT, EXACT_COUNT, BUCKET_CURSOR, COUNTERS };

struct Routing {
    Dictionary dictionary;
    const float* rows;
    u32* indices;
    float* gates;
    float* codes;
    u32* status;
    u32* candidates;

    uint4* row_copy;
    RowTerms* row_terms;
    u32* sample_maxima;
    u32* survivor_counts;
    uint2* survivors;  // (screened score, index into `terms`)
    uint2* pair_spans; // per row: (first pair, count)
    uint2* pairs;      // (row, block)
    u32* pair_tickets;
    u32* pair_order;
    u64* pair_keys;
    float* pair_codes;
    u32* buckets;
    u32* exact_rows;
    u32* counters;

    u32 row_count, row_tiles, k;
    // The tiles of atoms that one launch of the screen takes.
    u32 first_tile, end_tile;
    u32 sample_slots, survivor_limit, candidate_limit;
    // Zero when pairs are rescored in the order found.
    u32 bucket_count, bucket_shift;
};

// Where piece `piece` (eight columns) of line `line` lies in a copy with `lines` lines to a tile.
__device__ __forceinline__ u64 piece_offset(u64 tile, u32 lines, u32 line, u32 piece, u32 stages) {
    return ((tile * stages + piece / 8) * lines + line) * 8 + ((piece ^ line) & 7);
}

__device__ __forceinline__ u32 block_at(const Dictionary& dictionary, u64 position) {
    return (u32)(position * dictionary.shuffle % dictionary.blocks);
}

// Whether all blocks have the same biases, or none. Their gates then tie on a row of zeros.
__device__ __forceinline__ bool biases_are_alike(const Dictionary& dictionary) { return dictionary.largest[2] == 0; }

// `terms` is indexed by (tile, slot, thread of the quad).
__device__ __forceinline__ u64 position_of_term(u32 term) {
    return (u64)(term / TILE_ATOMS) * TILE_BLOCKS + term % TILE_ATOMS / 4 / BLOCK * 4 + term % 4;
}

// A score is the screened gate, but keeps its sign where the gate is an absolute value.
__device__ __forceinline__ float gate_of(float score) { return SIGNED ? score : fabsf(score); }

// The part of an interval's radius that does not depend on the gate.
__device__ __forceinline__ float spread(const RowTerms& row, const AtomTerms& atom) {
    return fmaf(row.residual, atom.gain, row.norm * atom.error);
}

__device__ __forceinline__ float rounding(const Bound& bound, float gate) {
    return fmaf(bound.relative, fabsf(gate), bound.floor);
}
