/* The state of a running block and its warps, which instructions act on. */
#ifndef PTXSIM_EXECUTE_STATE_H
#define PTXSIM_EXECUTE_STATE_H

#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>

#include "ptxsim/execute/grid.h"

/* Marks a function that is compiled twice and chosen at load time. The thread sanitizer is not
 * yet running when that choice is made, and clang wants the mark on every declaration. */
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define INLINE static inline __attribute__((always_inline))

/* Registers are the same or disjoint, so a loop whose lanes are independent can be vectorized. */
#ifdef __clang__
#define INDEPENDENT_LANES
#else
#define INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif
#define EACH_LANE(lane) INDEPENDENT_LANES for (unsigned(lane) = 0; (lane) < WARP_SIZE; (lane)++)
#define EACH_LANE_OF(lane, lanes)                                                        \
    for (unsigned left = (lanes), (lane) = 0; left && ((lane) = first_lane(left), true); \
         left &= left - 1)

/* A 32-bit register of a whole warp. A 64-bit value takes two, the low halves first. A 16-bit value
 * may have anything in its upper half. A predicate is all ones, or zero. */
typedef struct {
    _Alignas(64) uint32_t lane[WARP_SIZE];
} warp_reg_t;

/* Lanes that are at the same instruction. */
typedef struct {
    uint32_t position;
    lane_mask_t lanes;
    bool waiting; /* for other lanes, at a collective instruction */
} path_t;

/* One memory instruction of a warp. */
typedef struct {
    uint64_t address[WARP_SIZE];
    lane_mask_t lanes;
    uint32_t size;
} request_t;

/* The data that a request moves. A read may leave anything beyond the size that was asked for. */
typedef struct {
    uint32_t words[WARP_SIZE][MAX_ACCESS / 4];
} payload_t;

/* A cp.async that has not been waited for. */
typedef struct {
    payload_t data;
    request_t destination;
    uint32_t group[WARP_SIZE];
    const instruction_t *origin;
} pending_copy_t;

enum { BARRIER_COUNT = 16, MAX_MBARRIERS = 64, MAX_AGENTS = 2 * MAX_WARPS };

/* Who made an access, and when; see order.h. */
typedef struct {
    uint32_t time;
    uint32_t accessor; /* the instruction's position times MAX_ACCESSORS, plus the thread */
} access_stamp_t;

/* What each agent did before its time here happened before whatever holds the clock. */
typedef struct {
    uint32_t times[MAX_AGENTS];
} vector_clock_t;

typedef struct {
    uint32_t threads;           /* 0 for the whole block */
    uint32_t arrivals, waiting; /* a count of warps, and a bit for each */
    vector_clock_t seen;
} named_barrier_t;

typedef struct {
    uint32_t offset, count, pending_arrivals;
    uint32_t parity;     /* of the current phase */
    uint32_t copy_agent; /* 0 until a bulk copy names it */
    int64_t pending_bytes;
    vector_clock_t arriving, completed; /* up to this phase, and up to the last */
} mbarrier_t;

typedef struct release release_t;
typedef struct {
    release_t *items;
    size_t count, capacity;
} release_list_t;

typedef enum { WARP_READY, WARP_AT_BARRIER, WARP_AT_MBARRIER, WARP_EXITED } warp_state_t;
typedef struct block block_t;
typedef struct in_flight in_flight_t;

struct warp {
    warp_reg_t *regs;
    block_t *block;
    const instruction_t *current;
    lane_mask_t active, alive;
    uint32_t index;
    warp_state_t state;
    uint32_t path_count;
    path_t paths[WARP_SIZE];

    vector_clock_t seen;
    uint32_t lane_seen[WARP_SIZE][WARP_SIZE]; /* likewise, among its own lanes */
    lane_mask_t may_overlap_earlier_grid;     /* until they wait for it */
    in_flight_t *in_flight;                   /* NULL unless the kernel has wgmma */

    pending_copy_t *copies; /* oldest first */
    uint32_t first_copy, copy_count, copy_capacity;
    uint32_t committed_groups[WARP_SIZE];

    uint8_t *local, *local_written; /* lane after lane */
};

typedef struct allocation allocation_t;
typedef struct shared_cell shared_cell_t;

typedef struct {
    uint32_t size, chunk_count;
    uint8_t *bytes;
    uint8_t *bytes_per_cell;
    shared_cell_t *cells;
} shared_memory_t;

/* Traffic that is not yet added to its allocation. Adding it at once would make the cores
 * contend. */
typedef struct {
    allocation_t *source;
    ptxsim_traffic_t traffic;
} traffic_tally_t;

enum { TALLY_COUNT = 16 };

/* What the host threads that run a launch share. A block's run index is its place among the blocks
 * that run. */
typedef struct {
    const launch_t *launch;
    uint64_t run_count;
    uint64_t *chosen;      /* the blocks that run, or NULL if all do */
    bool is_reversed;      /* the last runs first */
    uint32_t first_serial; /* plus a run index, identifies a block across launches */
    _Atomic uint64_t first_faulty_index, next_run_index;
} schedule_t;

/* Each host thread has one, and runs block after block in it. */
struct block {
    const launch_t *launch;
    const kernel_t *kernel;
    schedule_t *schedule;
    uint64_t run_index, index;
    uint32_t now; /* advances at each synchronization */
    uint32_t warp_count, exited_warps;
    warp_t *warps;
    named_barrier_t barriers[BARRIER_COUNT];
    vector_clock_t seen_by_exited;
    vector_clock_t proxy_fenced; /* the ordinary writes that wgmma may read */
    mbarrier_t mbarriers[MAX_MBARRIERS];
    uint32_t mbarrier_count, copy_agent_count;
    release_list_t acquired;
    shared_memory_t shared;
    ptxsim_counters_t counters;
    traffic_tally_t tallies[TALLY_COUNT];
    failure_t failure;
    jmp_buf error_jump;
};

INLINE unsigned first_lane(lane_mask_t lanes) {
    return (unsigned)__builtin_ctz(lanes);
}

INLINE bool has_lane(lane_mask_t lanes, unsigned lane) {
    return lanes >> lane & 1;
}

INLINE warp_reg_t *operand(const warp_t *warp, const instruction_t *insn, unsigned number) {
    return &warp->regs[insn->operands[number]];
}

INLINE bool is_wide(const instruction_t *insn, unsigned number) {
    return insn->wide_operands >> number & 1;
}

INLINE lane_mask_t lanes_where(const warp_reg_t *predicate) {
    lane_mask_t lanes = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        lanes |= predicate->lane[lane] & 1U << lane;
    return lanes;
}

/* Copies the given lanes only. */
INLINE void merge_reg(warp_reg_t *to, const warp_reg_t *from, lane_mask_t lanes) {
    EACH_LANE(lane) {
        const uint32_t taken = 0 - (lanes >> lane & 1);
        to->lane[lane] = (from->lane[lane] & taken) | (to->lane[lane] & ~taken);
    }
}

INLINE uint64_t block_at(const schedule_t *schedule, uint64_t run_index) {
    const uint64_t place = schedule->is_reversed ? schedule->run_count - 1 - run_index : run_index;
    return schedule->chosen ? schedule->chosen[place] : place;
}

/* block.c */
block_t *block_create(schedule_t *schedule);
void block_destroy(block_t *block);
/* False if it faulted, or was abandoned since an earlier block did. */
bool block_run(block_t *block, uint64_t run_index);

/* warp.c: runs until every lane has exited, or waits for another warp. */
void warp_run(warp_t *warp);
/* Lets lanes that wait at an mbarrier try again. */
void warp_wake(warp_t *warp);

/* barriers.c: for the warp's current instruction. */
uint32_t barrier_number(const warp_t *warp);
void barrier_arrive(warp_t *warp, bool waits);
/* The warp has exited. */
void barrier_leave(warp_t *warp);

/* fault.c */
typedef struct {
    char text[48];
} coordinates_t;
coordinates_t coordinates_of(uint64_t index, const uint32_t sizes[3]);
/* Ends the block, blaming a lane at the warp's current instruction. */
_Noreturn void fault(const warp_t *warp, unsigned lane, failure_kind_t kind, const char *format,
                     ...) PRINTF_LIKE(4);
void check_alignment(const warp_t *warp, const request_t *access, const char *access_name);

#endif
