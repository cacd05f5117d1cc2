// Selects, rescores and ranks in one launch, for a call so small that launches are most of its time.

#include "candidates.cuh"
#include "rescore.cuh"

// One warp takes one row. The pairs must not be grouped.
extern "C" __global__ void __launch_bounds__(128) settle_rows(Routing routing) {
    u64 row = warp_index();
    if (row >= routing.row_count) return;
    uint2 span = list_candidates(routing, row);
    __syncwarp();
    for (u32 first = span.x; first < span.x + span.y; first += 32) rescore(routing, first, span.x + span.y);
    __syncwarp();
    rank(routing, row, span);
}
