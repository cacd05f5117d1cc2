// Products with the blocks that each row chose: decoding, projecting and normal equations.

#include "selection.cuh"

// One thread takes four columns of one row. With `minuend`, the result is subtracted from it.
extern "C" __global__ void __launch_bounds__(256)
decode(Selection selection, const float* codes, const float* offset, const float* minuend, float* rows) {
    u64 width = selection.width, pieces = (width + 3) / 4;
    for (u64 item = global_thread(); item < selection.rows * pieces; item += thread_count()) {
        u64 row = item / pieces, column = item % pieces * 4;
        float4 sum = decode_four(selection, codes, row, column);
        if (offset) sum = add_scaled(sum, 1, load_four(offset, column, width));
        if (minuend) sum = add_scaled(load_four(minuend + row * width, column, width), -1, sum);
        store_four(rows + row * width, column, width, sum);
    }
}

__device__ __forceinline__ float defined_product(const float* a, const float* b, u64 width) {
    float sum = 0;
#pragma unroll 8
    for (u64 column = 0; column < width; column += 4)
        sum = add_products(sum, load_four(a, column, width), load_four(b, column, width));
    return sum;
}

// The defined product of `line` with one atom of `block`, or NaN if there is no such block.
__device__ __forceinline__ float product_with(const Selection& selection, const float* line, u64 block, u32 atom) {
    if (block >= selection.blocks) return not_a_number();
    return defined_product(line, selection.atoms + (block * BLOCK + atom) * selection.width, selection.width);
}

extern "C" __global__ void __launch_bounds__(128) project(Selection selection, const float* rows, float* codes) {
    for (u64 item = global_thread(); item < selection.rows * selection.k * BLOCK; item += thread_count()) {
        u64 place = item / BLOCK;
        codes[item] = product_with(selection, rows + place / selection.k * selection.width, selection.indices[place], item % BLOCK);
    }
}

// la-core's `ChangeSupport`. One warp takes one row.
extern "C" __global__ void __launch_bounds__(128)
change_support(Selection old, const float* old_gram, const float* old_projections, const float* rows, u32 dropped,
               const u32* offered, u32 offered_count, float ridge, u32* indices, float* gram, float* projections) {
    u64 row = warp_index();
    if (row >= old.rows) return;
    u32 kept = old.k - dropped, slots = kept + (offered_count > 0);
    u32 old_order = old.k * BLOCK, kept_order = kept * BLOCK, order = slots * BLOCK, skipped = dropped * BLOCK;
    const u32* support = old.indices + row * old.k + dropped;
    old_gram += row * old_order * old_order, gram += row * order * order;
    indices += row * slots, projections += row * order;

    for (u32 i = lane_index(); i < kept; i += 32) indices[i] = support[i];
    for (u32 i = lane_index(); i < kept_order; i += 32) projections[i] = old_projections[row * old_order + skipped + i];
    for (u32 i = lane_index(); i < kept_order * kept_order; i += 32)
        gram[i / kept_order * order + i % kept_order] = old_gram[(i / kept_order + skipped) * old_order + i % kept_order + skipped];
    if (offered_count == 0) return;

    u32 block = NO_BLOCK;
    for (u32 i = 0; i < offered_count && block == NO_BLOCK; i++) {
        u32 candidate = offered[row * offered_count + i];
        bool used = false;
        for (u32 j = lane_index(); j < kept; j += 32) used |= support[j] == candidate;
        if (!__any_sync(FULL_WARP, used)) block = candidate;
    }
    if (lane_index() == 0) indices[kept] = block;
    // Each new atom meets every atom of the support, and then the row itself.
    for (u32 i = lane_index(); i < (order + 1) * BLOCK; i += 32) {
        u32 other = i / BLOCK, own = kept_order + i % BLOCK;
        u64 other_block = other < kept_order ? support[other / BLOCK] : block;
        bool known = other_block < old.blocks;
        const float* line = other < order && known ? old.atoms + (other_block * BLOCK + other % BLOCK) * old.width : rows + row * old.width;
        float value = product_with(old, line, known ? block : NO_BLOCK, i % BLOCK);
        if (other == order) projections[own] = value;
        else gram[other * order + own] = other == own ? value + ridge : value;
        if (other < kept_order) gram[own * order + other] = value;
    }
}
