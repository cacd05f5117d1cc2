// From a row's survivors to its candidates. The whole warp calls each function.
#pragma once

#include "layout.cuh"

template <int HELD, typename Key, typename Visit>
__device__ __forceinline__ void each_key(const u32 (&held)[HELD], u32 count, Key key, Visit visit) {
#pragma unroll
    for (int i = 0; i < HELD; i++) visit(held[i]);
#pragma unroll 1
    for (u32 i = lane_index() + 32 * HELD; i < count; i += 32) visit(key(i));
}

// The k-th largest of `count` keys, or zero if there are fewer. Each lane keeps HELD in registers.
template <int HELD, typename Key> __device__ __forceinline__ u32 bisect(u32 count, u32 k, Key key) {
    if (count < k) return 0;
    u32 held[HELD], low = ~0u, high = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        // Reading a valid key either way keeps the loads free of branches, so they overlap.
        u32 value = key(min(lane_index() + 32 * i, count - 1));
        held[i] = lane_index() + 32 * i < count ? value : 0;
    }
    each_key(held, count, key, [&](u32 value) { low = min(low, value - 1), high = max(high, value); });
    low = warp_min(low), high = warp_max(high);
    if (high == 0) return 0;

    // At least k keys reach `low`, unless the answer is zero, and fewer than k exceed `high`.
    u32 below_all = low;
    while (low < high) {
        u32 middle = high - (high - low) / 2, reaching = 0;
        each_key(held, count, key, [&](u32 value) { reaching += value >= middle; });
        reaching = warp_sum(reaching);
        if (reaching == k) {
            u32 least = ~0u;
            each_key(held, count, key, [&](u32 value) { least = value >= middle ? min(least, value) : least; });
            return warp_min(least);
        }
        if (reaching > k) low = middle;
        else high = middle - 1;
    }
    return low == below_all ? 0 : low;
}

template <int USUAL, int MOST, typename Key> __device__ __forceinline__ u32 kth_largest(u32 count, u32 k, Key key) {
    return count <= 64 ? bisect<2>(count, k, key) : count <= 32 * USUAL ? bisect<USUAL>(count, k, key) : bisect<MOST>(count, k, key);
}

// What is left of a row's survivors: those that can reach `threshold`, the k-th largest of their lower bounds.
struct Narrowed {
    // Zero if the list has overflowed or has fewer than k, and then it is left as it was.
    u32 count;
    float threshold;
};

__device__ __forceinline__ uint2* survivors_of(const Routing& routing, u64 row) {
    return routing.survivors + row * routing.survivor_limit;
}

// Moves those that are left to the front of the list.
__device__ __forceinline__ Narrowed narrow_survivors(const Routing& routing, u64 row) {
    const Dictionary& dictionary = routing.dictionary;
    RowTerms terms = routing.row_terms[row];
    uint2* list = survivors_of(routing, row);
    u32 survivors = routing.survivor_counts[row], count = 0;
    if (survivors < routing.k || survivors > routing.survivor_limit) return {};
    auto gate = [](uint2 entry) { return gate_of(__uint_as_float(entry.x)); };
    auto radius = [&](uint2 entry) {
        return spread(terms, dictionary.terms[entry.y]) + rounding(dictionary.bound, gate(entry));
    };

    float threshold = from_ordered(kth_largest<16, 28>(survivors, routing.k, [&](u32 i) {
        uint2 entry = list[i];
        return ordered(gate(entry) - radius(entry));
    }));
    for (u32 first = 0; first < survivors; first += 128) {
        uint2 entries[4];
        bool kept[4];
#pragma unroll
        for (int j = 0; j < 4; j++) entries[j] = list[min(first + 32 * j + lane_index(), survivors - 1)];
#pragma unroll
        for (int j = 0; j < 4; j++)
            kept[j] = (first + 32 * j + lane_index() < survivors) & (gate(entries[j]) + radius(entries[j]) >= threshold);
        __syncwarp();
#pragma unroll
        for (int j = 0; j < 4; j++) {
            u32 votes = __ballot_sync(FULL_WARP, kept[j]);
            if (kept[j]) list[count + __popc(votes & ((1u << lane_index()) - 1))] = entries[j];
            count += __popc(votes);
        }
        __syncwarp();
    }
    return {count, threshold};
}

// Lists the blocks that the row must rescore as pairs, and returns their span. With none, the row
// is listed for the exact scan.
__device__ __forceinline__ uint2 list_candidates(const Routing& routing, u64 row) {
    const Dictionary& dictionary = routing.dictionary;
    const uint2* list = survivors_of(routing, row);
    u32 count = narrow_survivors(routing, row).count;
    if (count > routing.candidate_limit) count = 0;

    u32 first = 0;
    if (lane_index() == 0) {
        if (count) first = atomicAdd(routing.counters + PAIR_COUNT, count);
        else routing.exact_rows[atomicAdd(routing.counters + EXACT_COUNT, 1u)] = row;
    }
    first = __shfl_sync(FULL_WARP, first, 0);
    for (u32 i = lane_index(); i < count; i += 32) {
        u32 block = block_at(dictionary, position_of_term(list[i].y));
        routing.pairs[first + i] = make_uint2(row, block);
        if (routing.bucket_count) routing.pair_tickets[first + i] = atomicAdd(routing.buckets + (block >> routing.bucket_shift), 1u);
    }
    return make_uint2(first, count);
}
