// The frame of the interpreter. A block is one warp, the *seat* of one worker after another.
// The generator fills in each name between @ signs, using only numbers and names of its own.
#include "program/prelude.cuh"

constexpr u32 WARP = 32, OFFSET_BITS = 24, OFFSET_MASK = (1u << OFFSET_BITS) - 1, SIGN = 1u << 31, BRANCHES = 1u << 30;
constexpr u32 MUL_ADD = 0, FAULT_OFFSET = 0, SEAT_HEADER_WORDS = 2, ROWS_AHEAD = 2;

// Each word has the offset of a slot in its low bits, in bytes. Below its sign, the second word of a row's first
// instruction has the number of phases in the row, and `BRANCHES` if the row does.
struct alignas(16) Instruction {
    u32 opcode_and_target;
    u32 sign_and_first;
    u32 phase_and_second;
    u32 sign_and_third;
};

// After its phases, a row that branches goes to row `otherwise` unless the slot `condition` holds true.
struct alignas(16) Ending {
    u32 condition;
    u32 otherwise;
};

struct Row {
    Instruction instructions[WARP];
    Ending ending;
};

constexpr u32 ROW_PITCH = sizeof(Row) / sizeof(Instruction);

// The seats share `count` workers from `first` on. One that uses up its `budget` of rows saves its state.
struct Seats {
    u64 first;
    u64 count;
    Divisor items;
    const Row *rows;
    const u64 *constants;
    u64 *saved;
    u64 *tally;
    u32 row_count;
    u32 constant_count;
    u32 slot_count;
    u32 budget;
    u32 is_resumed;
};

#if SLOTS_ARE_SHARED
#define SLOT_SPACE "shared"
#define SLOT_ADDRESS __cvta_generic_to_shared
#else
#define SLOT_SPACE "global"
#define SLOT_ADDRESS __cvta_generic_to_global
#endif

// These are predicated, since a branch around them would take longer than they do.
INLINE u64 load_if(bool is_wanted, u64 address) {
    u64 word;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld." SLOT_SPACE ".u64 %0, [%1]; }"
                 : "=l"(word) : "l"(address), "r"((u32)is_wanted) : "memory");
    return word;
}

INLINE void store_if(bool is_wanted, u64 address, u64 word) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st." SLOT_SPACE ".u64 [%1], %0; }"
                 : : "l"(word), "l"(address), "r"((u32)is_wanted) : "memory");
}

// Draws a word into the first-level cache, which `prefetch` does not. Nothing reads the copy or waits for it.
INLINE void draw_near(const void *word) {
#if __CUDA_ARCH__ >= 800
    __shared__ u32 unread[WARP];
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
                 : : "r"((u32)__cvta_generic_to_shared(&unread[threadIdx.x])), "l"(__cvta_generic_to_global(word)));
#endif
}

INLINE real signed_real(u64 word, u32 sign) {
    real value;
    from_word(value, word ^ (u64)(sign & SIGN) << (8 * REAL_BYTES - 32));
    return value;
}

INLINE void copy_words(u64 *to, const u64 *from, u32 count) {
    for (u32 k = threadIdx.x; k < count; k += WARP) to[k] = from[k];
    __syncwarp();
}

extern "C" __global__ void __launch_bounds__(WARP) lane_interpreter(const Seats seats@PARAMETERS@) {
    extern __shared__ u64 shared[];
    u64 *const header = seats.saved + (u64)blockIdx.x * (SEAT_HEADER_WORDS + seats.slot_count);
    u64 *const saved_slots = header + SEAT_HEADER_WORDS;
    u64 *const slots = SLOTS_ARE_SHARED ? shared : saved_slots;
    const u32 end = seats.row_count;
    // The shuffle hides where this comes from. The compiler would work it out again for every row.
    const u64 first_slot = __shfl_sync(FULL_WARP, SLOT_ADDRESS(slots), 0);
    const auto address = [&](u32 word) { return first_slot + (word & OFFSET_MASK); };
    u32 row = seats.is_resumed ? (u32)header[0] : end;
    int budget = seats.budget;
    u64 place = seats.is_resumed ? header[1] : 0;
    if (SLOTS_ARE_SHARED && row != end) copy_words(slots, saved_slots, seats.slot_count);
    while (budget > 0) {
        if (row == end) {
            if (threadIdx.x == 0) place = atomicAdd(&seats.tally[0], 1ull);
            place = __shfl_sync(FULL_WARP, place, 0);
            if (place >= seats.count) break;
            copy_words(slots, seats.constants, seats.constant_count);
            row = 0;
        }
        const u64 worker = seats.first + place;
        const u64 lane = seats.items.quotient(worker);
        const u64 item = worker - lane * seats.items.value;
@SLICES@
        while (row != end && budget > 0) {
            // The rows up to the next branch.
            const Instruction *next_own = &seats.rows[row].instructions[threadIdx.x];
            Instruction next = *next_own;
            bool branches;
            const u32 first_row = row;
            do {
                const Instruction own = next;
                row++;
                // The next row is on its way while this one runs.
                next_own += ROW_PITCH;
                next = *next_own;

                const u64 target = address(own.opcode_and_target), first = address(own.sign_and_first);
                const u64 second = address(own.phase_and_second), third = address(own.sign_and_third);
                const auto mul_add = [&](u64 w0, u64 w1, u64 w2) {
                    const real a = signed_real(w0, own.sign_and_first), c = signed_real(w2, own.sign_and_third);
                    return to_word(fma(a, signed_real(w1, 0), c));
                };
                const u32 opcode = own.opcode_and_target >> OFFSET_BITS, own_phase = own.phase_and_second >> OFFSET_BITS;
                const u32 heading = __shfl_sync(FULL_WARP, own.sign_and_first, 0);
                const u32 phases = (heading & (BRANCHES - 1)) >> OFFSET_BITS;
                branches = heading & BRANCHES;
                u32 phase = 0;
                if (__all_sync(FULL_WARP, opcode == MUL_ADD)) {
#pragma unroll 1
                    do {
                        const bool is_due = phase == own_phase;
                        const u64 w0 = load_if(is_due, first), w2 = load_if(is_due, third), w1 = load_if(is_due, second);
                        store_if(is_due, target, mul_add(w0, w1, w2));
                        __syncwarp();
                    } while (++phase < phases);
                } else {
#pragma unroll 1
                    do {
                        const bool is_due = phase == own_phase;
                        const u64 w0 = load_if(is_due, first), w2 = load_if(is_due, third), w1 = load_if(is_due, second);
                        u64 result = mul_add(w0, w1, w2);
                        if (is_due && opcode != MUL_ADD) {
                            Flag faulted = false;
                            switch (opcode) {
@CASES@
                            }
                            store_if(faulted, address(FAULT_OFFSET), 1);
                        }
                        store_if(is_due, target, result);
                        __syncwarp();
                    } while (++phase < phases);
                }
                draw_near(next_own + ROWS_AHEAD * ROW_PITCH + 1);
            } while (!branches);
            budget -= row - first_row;
            const Ending ending = seats.rows[row - 1].ending;
            if (__all_sync(FULL_WARP, load_if(true, address(ending.condition)) == 0)) row = ending.otherwise;
            __syncwarp();
        }
        if (row == end && threadIdx.x == 0) atomicAdd(&seats.tally[1], 1ull);
    }
    finish_copies();
    if (SLOTS_ARE_SHARED && row != end) copy_words(saved_slots, slots, seats.slot_count);
    if (threadIdx.x == 0) header[0] = row, header[1] = place;
}
