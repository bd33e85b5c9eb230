/* Decoded PTX, which parse/ makes and execute/ runs. Every operand, be it a register, a literal or
 * %tid.x, has become the index of a warp_reg_t, which holds a value for each lane of a warp. */
#ifndef PTXSIM_PROGRAM_H
#define PTXSIM_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ptxsim/failure.h"
#include "ptxsim/ptxsim.h"

enum {
    WARP_SIZE = 32,
    MAX_THREADS = 1024,
    MAX_WARPS = MAX_THREADS / WARP_SIZE,
    ZERO_REGS = 2, /* the first registers, for operands that an instruction lacks */
    MAX_OUTPUTS = 4,
    MAX_OPERANDS = 17,          /* of mma.sp */
    MAX_INSTRUCTIONS = 1 << 21, /* so that a position and an accessor fit in a word */
    MAX_ACCESS = 16,            /* bytes for each lane */
};

typedef uint32_t lane_mask_t;
#define ALL_LANES UINT32_MAX

typedef struct warp warp_t;
typedef struct instruction instruction_t;
typedef void handler_t(warp_t *warp, const instruction_t *insn);

typedef enum {
    FLOW_LANEWISE,   /* computes all 32 lanes; inactive ones are then restored */
    FLOW_MASKED,     /* has side effects, so it obeys warp.active */
    FLOW_COLLECTIVE, /* also waits for the lanes in `members` */
    FLOW_WARP_SYNC,  /* likewise, but they may wait at different instructions */
    FLOW_BARRIER,
    FLOW_MBARRIER_WAIT, /* runs again until its output holds in every active lane */
    FLOW_BRANCH,
    FLOW_EXIT,
} flow_kind_t;

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM } state_space_t;
typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP } rounding_mode_t;

typedef enum {
    TYPE_UNSIGNED, /* and untyped bits */
    TYPE_SIGNED,
    TYPE_PREDICATE,
    TYPE_F64,
    TYPE_F32,
    TYPE_F16,
    TYPE_BF16,
    TYPE_E4M3,
    TYPE_E5M2,
} type_kind_t;

typedef struct {
    uint8_t kind;  /* a type_kind_t */
    uint8_t bits;  /* of one element */
    uint8_t count; /* 2 for f16x2 and the like */
} value_type_t;

struct instruction {
    handler_t *run;
    uint8_t flow;     /* a flow_kind_t */
    uint8_t category; /* a ptxsim_class_t */
    uint8_t output_count, operand_count;
    bool guard_negated, multiplies_and_adds, in_main_loop;
    bool is_wgmma, is_cp_async, is_copy; /* a copy is a mov of one whole register */
    uint32_t guard, members;             /* registers, or 0 */
    uint32_t rank;                       /* of diverged lanes, those at the lowest rank go first */
    uint32_t line;
    uint32_t wide_operands; /* a bit for each that has 64 bits, and so two registers */
    union {
        uint32_t target; /* of a branch */
        uint32_t option; /* a truth table, a mode or a count */
        struct {
            int32_t displacement, source_displacement;
            value_type_t type;
            uint8_t space, count, size;
            bool transposed, ignores_source;
            uint8_t atomic; /* an atomic_kind_t */
            bool acquires, releases;
        } memory;
        struct {
            int32_t displacement, source_displacement, barrier_displacement;
        } bulk;
        struct {
            value_type_t to, from;
            uint8_t rounding, operation;
            bool to_integral, ftz, saturates, satfinite, relu, keeps_nan;
        } number;
        struct {
            uint8_t relations;
            bool use_and, use_xor, negated;
        } compare;
        struct {
            value_type_t a, b;
            uint8_t selector;
            bool sparse, ordered, saturates;
            uint8_t run_length, fraction_bits; /* of the tensor cores' adder */
            bool has_a_in_registers;           /* these three are wgmma's */
            uint8_t fragments;                 /* of 8 columns */
            uint32_t first_accumulator;        /* in the kernel's list */
        } matrix;
    };
    uint32_t operands[MAX_OPERANDS]; /* outputs first */
};

typedef enum {
    PRESET_CONSTANT,
    PRESET_THREAD, /* these four have the axis as their value */
    PRESET_BLOCK_SIZE,
    PRESET_BLOCK,
    PRESET_GRID_SIZE,
    PRESET_LANE,
    PRESET_WARP,
    PRESET_DYNAMIC_SIZE,
} preset_kind_t;

/* A register that is filled before a warp starts. */
typedef struct {
    preset_kind_t kind;
    uint32_t reg, value;
} preset_t;

typedef struct {
    uint32_t offset, size;
} parameter_t;

typedef struct {
    char *name;
    instruction_t *code; /* ends with an exit */
    preset_t *presets;
    parameter_t *parameters;
    uint32_t *accumulators; /* the registers of each wgmma's, which are too many for operands */
    uint32_t code_count, preset_count, parameter_count, accumulator_count, reg_count;
    bool has_wgmma;
    uint32_t parameter_size, static_shared_size, local_size;
    uint32_t dynamic_shared_start;
    uint32_t max_threads, required_threads[3]; /* or 0 */
} kernel_t;

typedef struct {
    uint32_t version;       /* 90 for PTX 9.0 */
    uint32_t target;        /* 80 for sm_80 */
    bool is_tied_to_target; /* as sm_90a is */
    kernel_t *kernels;
    uint64_t *variables; /* the addresses of its .global and .const arrays */
    uint32_t kernel_count, variable_count;
} program_t;

/* The driver and device that will run a program. */
typedef struct {
    uint32_t newest_version, architecture;
    const void *owner; /* of its variables */
} program_host_t;

/* Returns NULL, and says why, if the text is malformed or uses what is not simulated. */
program_t *program_parse(const char *text, const program_host_t *host, failure_t *failure);
void program_free(program_t *program);

#endif
