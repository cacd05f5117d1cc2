// Turns the screen's output into thresholds and then into (row, block) pairs. One warp takes one row.

#include "candidates.cuh"

// Takes in a `lower` bound on the row's k-th largest gate. The screen leaves out the rounding term of both
// intervals, and four times it covers them.
__device__ __forceinline__ void raise_threshold(const Routing& routing, u64 row, float lower) {
    float& threshold = routing.row_terms[row].threshold;
    if (threshold == threshold) threshold = fmaxf(lower - 4 * rounding(routing.dictionary.bound, lower), threshold);
}

extern "C" __global__ void __launch_bounds__(128) set_thresholds(Routing routing) {
    u64 row = warp_index();
    if (row >= routing.row_count) return;
    const u32* maxima = routing.sample_maxima + row * routing.sample_slots;
    u32 key = kth_largest<4, 8>(routing.sample_slots, routing.k, [&](u32 i) { return maxima[i]; });
    if (lane_index() == 0 && key != 0) raise_threshold(routing, row, from_ordered(key));
}

// Between two parts of the second pass, lets the survivors so far serve as a larger sample.
extern "C" __global__ void __launch_bounds__(128) tighten_thresholds(Routing routing) {
    u64 row = warp_index();
    if (row >= routing.row_count) return;
    Narrowed narrowed = narrow_survivors(routing, row);
    if (lane_index() != 0 || narrowed.count == 0) return;
    routing.survivor_counts[row] = narrowed.count;
    raise_threshold(routing, row, narrowed.threshold);
}

extern "C" __global__ void __launch_bounds__(128) select_candidates(Routing routing) {
    u64 row = warp_index();
    if (row >= routing.row_count) return;
    uint2 span = list_candidates(routing, row);
    if (lane_index() == 0) routing.pair_spans[row] = span;
}

// Replaces each bucket's size by where it starts. The order of buckets changes no result.
extern "C" __global__ void __launch_bounds__(128) place_buckets(Routing routing) {
    u64 bucket = global_thread();
    u32 size = bucket < routing.bucket_count ? routing.buckets[bucket] : 0;
    u32 end = warp_running_sum(size), first = 0;
    if (lane_index() == 31) first = atomicAdd(routing.counters + BUCKET_CURSOR, end);
    first = __shfl_sync(FULL_WARP, first, 31);
    if (bucket < routing.bucket_count) routing.buckets[bucket] = first + end - size;
}

extern "C" __global__ void __launch_bounds__(128) order_pairs(Routing routing) {
    for (u64 pair = global_thread(); pair < routing.counters[PAIR_COUNT]; pair += thread_count())
        routing.pair_order[routing.buckets[routing.pairs[pair].y >> routing.bucket_shift] + routing.pair_tickets[pair]] = pair;
}
