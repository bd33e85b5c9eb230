/* What each target provides to turn a problem into a search space, and a point of that space into
 * source text and a plan. Generators are pure: they do no I/O, and never see a weight's value. */
#ifndef GEN_GENERATOR_H
#define GEN_GENERATOR_H

#include <float.h>

#include "gen/templates.h"
#include "runtime/opscope_table.h"
#include "weights/formats/activations.h"

/* The limits of a GPU architecture, and the rates of the card that stands for it in estimates. */
typedef struct {
    const char *reference_gpu;
    unsigned multiprocessors;
    unsigned resident_threads;               /* on each of them */
    size_t block_shared_bytes, shared_bytes; /* for one block, and for all that are resident */
    double clock_hertz;                      /* with boost */
    double dram_bandwidth, l2_bandwidth;     /* bytes a second, from DRAM and from L2 */
    unsigned f32_macs_per_cycle,
        f16_macs_per_cycle; /* each cycle: f32, and dense f16 matrix products */
    unsigned int8_macs_per_cycle, fp8_macs_per_cycle; /* likewise; 0 if it has none */
} gpu_traits_t;

/* Processors that can share a program. */
typedef struct {
    const char *name; /* as uname, LLVM and qemu have it */
    const char *triple;
    uint64_t feature; /* that all of them have */
    bool is_host;
} cpu_family_t;

/* How an instruction set multiplies bytes. */
typedef enum {
    MAC_PAIRS_TO_I16,
    MAC_DOT_U8S8,
    MAC_DOT_S8S8_BY_LANE,
    MAC_MMLA_S8S8 /* and those dots */
} int8_mac_t;

typedef struct {
    const cpu_family_t *family;
    unsigned lanes, registers;
    int8_mac_t int8_mac;
    const char
        *isa_headers[2]; /* the templates that define its primitives; the second may be NULL */
} cpu_traits_t;

typedef struct {
    const char *name;
    uint64_t features; /* what a device must have to run it; on CUDA, 86 for sm_86 */
    const char *const *compiler_flags; /* ends with NULL */
    const gpu_traits_t *gpu;           /* NULL for a CPU */
    const cpu_traits_t *cpu;           /* NULL for a GPU */
} architecture_t;

/* Whether every CPU of its family runs it. */
static inline bool is_portable(const architecture_t *arch) {
    return arch->cpu && arch->features == arch->cpu->family->feature;
}

typedef struct {
    format_t format;
    size_t n, k;
    activations_t activations;
    opscope_type io_type;
    const architecture_t *arch;
    unsigned failed_selftests; /* bit i bars the instruction of the generator's gate i */
    unsigned
        multiprocessors; /* of the GPU, where known; 0 leaves that to the architecture's card */
} problem_t;

enum { MAX_PARAMETERS = 16, MAX_STEPS = 3 * MAX_PARTS, MAX_UNITS = MAX_STEPS };

typedef struct {
    char name[64];
    unsigned parameters[MAX_PARAMETERS]; /* meaningful only to the generator */
    unsigned tile_family;                /* shared by candidates that differ only in details */
    double cost;                         /* modelled; only its order matters */
} candidate_t;

/* The untuned kernel is outside the model, and ranks behind all that is in it. */
#define UNTUNED_NAME "untuned"
#define UNTUNED_COST FLT_MAX

/* Cheapest first. */
typedef struct {
    size_t count;
    candidate_t *candidates;
} search_space_t;

/* A plan whose kernels are still only names. It holds no pointers, so it can cross to a worker. */
typedef struct {
    size_t step_count;
    opscope_step steps[MAX_STEPS];
    char symbols[MAX_STEPS][48];
    size_t units[MAX_STEPS]; /* the source that defines each */
    size_t row_multiple, workspace_per_row;
    opscope_type io_type;
    uint64_t unused_features; /* those of its architecture that it does not use */
} plan_descriptor_t;

typedef struct {
    plan_descriptor_t descriptor;
    size_t unit_count;
    buffer_t sources[MAX_UNITS];
    digest_t source_digests[MAX_UNITS]; /* of the sources' content */
} generated_plan_t;

/* A tiny product that goes through one matrix instruction. */
typedef struct {
    const char *instruction;
    bool is_applicable; /* to the architecture */
    problem_t problem;
    candidate_t candidate;
} selftest_t;

/* What a problem's kernels do that users and verification must know of. */
typedef struct {
    unsigned accumulator_bits; /* that the hardware keeps while it adds products; 24 for f32 */
    const char *remark;        /* on a fallback that costs speed, or NULL */
} numerics_t;

typedef struct {
    const architecture_t *architectures; /* best first; ends with one that has no name */
    status_t (*search_space)(const problem_t *subject, size_t batch, search_space_t *out);
    /* The plainest kernel, which gains are measured against. */
    candidate_t (*untuned)(const problem_t *subject);
    status_t (*emit)(const problem_t *subject, const candidate_t *point,
                     const template_set_t *templates, generated_plan_t *out);

    /* The rest are NULL or 0 where they do not apply. */

    /* A plan serves no M beyond this many times the batch that it was tuned for, if another can. */
    double max_batch_ratio;

    /* A small, ragged problem for which `point` has the very same sources, and takes every path. */
    problem_t (*proxy_problem)(const problem_t *subject, const candidate_t *point);
    /* False once `index` is past the last gate. */
    bool (*selftest)(const architecture_t *arch, unsigned index, selftest_t *out);
    numerics_t (*numerics)(const problem_t *subject);
    /* One kernel for every batch size, which is quick to compile and to verify. */
    candidate_t (*fallback)(const problem_t *subject);
} generator_t;

extern const generator_t cpu_generator, cuda_generator, vulkan_generator;

/* The family that has one of these features; the host's if none does. */
const cpu_family_t *cpu_family_of(uint64_t features);

/* The generator's own answer, or plain f32 sums if it gives none. */
numerics_t numerics_of(const generator_t *source, const problem_t *subject);

/* Adds `row_bytes` to what each row of X needs. */
opscope_slice plan_reserve_workspace(plan_descriptor_t *outline, size_t row_bytes, size_t stride);
void plan_add_step(plan_descriptor_t *outline, opscope_step step, size_t unit, const char *symbol);

void search_space_sort(search_space_t *space);
/* NULL if it has none of that name. */
const candidate_t *search_space_find(const search_space_t *space, const char *name);
void search_space_free(search_space_t *space);
void generated_plan_free(generated_plan_t *subject);

const char *io_type_name(opscope_type type);

#endif
