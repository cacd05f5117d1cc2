// The frame of every lane program: one thread runs one worker. The generator fills in each name
// between @ signs, using only numbers and names of its own.
#include "program/prelude.cuh"

// Without a least number of blocks, the compiler gives a large program only 32 registers.
#if defined(LEAST_BLOCKS)
#define LAUNCH_BOUNDS 128, LEAST_BLOCKS
#elif IS_LARGE
#define LAUNCH_BOUNDS 128, 1
#else
#define LAUNCH_BOUNDS 128
#endif

// Keeps the compiler from carrying parked variables round a loop in registers.
INLINE void keep_in_memory(const real *parked) { asm volatile("" : : "l"(parked) : "memory"); }

extern "C" __global__ void __launch_bounds__(LAUNCH_BOUNDS) lane_program(const Window window@PARAMETERS@) {
    const u64 thread = global_thread();
    if (thread >= window.count) return;
    const bool is_resumed = HAS_MAIN_LOOP && window.resumed;
    const u64 place = is_resumed ? window.resumed[thread] : thread;
    const u64 worker = window.first + place;
    const u64 lane = window.items.value == 1 ? worker : window.items.quotient(worker);
    const u64 item = worker - lane * window.items.value;
    Flag faulted = false;
#if PARKS_IN_SHARED_MEMORY
    // The threads of a warp have their variables interleaved.
    constexpr int PARKED_PITCH = 32;
    extern __shared__ real shared[];
    real *const parked = shared + threadIdx.x / 32 * 32 * PARKED + threadIdx.x % 32;
#else
    // The budget is never negative. But the compiler cannot know that, and so leaves the array in memory.
    constexpr int PARKED_PITCH = 1;
    real local[PARKED + 1];
    real *const parked = local + (window.budget < 0);
#endif
@DECLARATIONS@
    if (is_resumed) {
@RESTORE@
    } else {
@PROLOGUE@
    }
#if HAS_MAIN_LOOP
    int rounds = window.budget;
    while (@FLAG@ && rounds > 0) {
        // Rounds cost more while half of the warp is idle. So stragglers are soon set aside, and
        // the next launch packs them into full warps.
        rounds -= __popc(__activemask()) <= 16 ? window.sparse_cost : 1;
@BODY@
    }
    if (@FLAG@) {
@SAVE@
        window.waiting[atomicAdd(window.waiting_count, 1u)] = (u32)place;
        return;
    }
@EPILOGUE@
#endif
}
