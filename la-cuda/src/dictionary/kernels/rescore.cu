// Computes the defined codes of every candidate, then ranks each row's candidates.

#include "rescore.cuh"

extern "C" __global__ void __launch_bounds__(128) rescore_pairs(Routing routing) {
    const u32 total = routing.counters[PAIR_COUNT];
    for (u64 first = warp_index() * 32; first < total; first += thread_count()) rescore(routing, first, total);
}

// One warp takes one row.
extern "C" __global__ void __launch_bounds__(128) rank_pairs(Routing routing) {
    u64 row = warp_index();
    if (row < routing.row_count) rank(routing, row, routing.pair_spans[row]);
}
