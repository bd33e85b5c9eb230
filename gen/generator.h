/* The generator interface. Each target turns a problem into a search space of candidates, and a
 * candidate into source text and a plan. Generators are pure: they do no I/O, and never see a
 * weight's value. */
#ifndef GEN_GENERATOR_H
#define GEN_GENERATOR_H

#include <float.h>

#include "gen/templates.h"
#include "runtime/opscope_table.h"
#include "weights/formats/activations.h"

/* The limits of a GPU architecture, and the rates of the reference GPU that estimates assume. */
typedef struct {
    const char *reference_gpu;
    unsigned multiprocessors;
    unsigned resident_threads;               /* on each of them */
    size_t block_shared_bytes, shared_bytes; /* for one block, and for all that are resident */
    double clock_hertz;                      /* with boost */
    double dram_bandwidth, l2_bandwidth;     /* bytes per second */
    /* For each multiprocessor: f32 FMAs, then dense matrix instructions; 0 if it has none. */
    unsigned f32_macs_per_cycle, f16_macs_per_cycle;
    unsigned int8_macs_per_cycle, fp8_macs_per_cycle;
} gpu_traits_t;

/* CPUs that can run the same program: x86-64 or AArch64. */
typedef struct {
    const char *name; /* as uname, LLVM and qemu have it */
    const char *triple;
    uint64_t feature; /* that all of them have */
    bool is_host;
} cpu_family_t;

/* An instruction set's int8 multiply-accumulate, which chooses its microkernel. */
typedef enum {
    MAC_PAIRS_TO_I16,     /* vpmaddubsw */
    MAC_DOT_U8S8,         /* vpdpbusd */
    MAC_DOT_S8S8_BY_LANE, /* sdot */
    MAC_MMLA_S8S8         /* smmla, and sdot too */
} int8_mac_t;

typedef struct {
    const cpu_family_t *family;
    unsigned lanes, registers;
    int8_mac_t int8_mac;
    const char *isa_headers[2]; /* in templates/c/isa; the second may be NULL */
} cpu_traits_t;

typedef struct architecture {
    const char *name;
    uint64_t features;                 /* what a device must have to run it, as in opscope_plan */
    const char *const *compiler_flags; /* ends with NULL */
    const gpu_traits_t *gpu;           /* NULL for a CPU */
    const cpu_traits_t *cpu;           /* NULL for a GPU */
    /* What it extends, or NULL. A library with its plans has that one's too. */
    const struct architecture *base;
} architecture_t;

/* Whether every CPU of its family runs it. */
static inline bool is_portable(const architecture_t *arch) {
    return arch->cpu && arch->features == arch->cpu->family->feature;
}

/* Y[M,N] = X[M,K] W[N,K]^T for one format and architecture, and any M. */
typedef struct {
    format_t format;
    size_t n, k;
    activations_t activations;
    opscope_type io_type;
    const architecture_t *arch;
    unsigned failed_selftests; /* bit i bars the instruction of the generator's self-test i */
    unsigned multiprocessors;  /* of the GPU that will time it; 0 takes the reference GPU's */
    bool is_open; /* on the CPU: the plan serves any shape, and this one is only what it is tried on
                   */
} problem_t;

enum { MAX_PARAMETERS = 18, MAX_STEPS = 3 * MAX_PARTS, MAX_UNITS = MAX_STEPS };

/* One configuration in a search space. */
typedef struct {
    char name[64];
    unsigned parameters[MAX_PARAMETERS]; /* meaningful only to the generator */
    unsigned tile_family;                /* shared by candidates that differ only in details */
    double cost;                         /* from the cost model; only its order matters */
} candidate_t;

/* The untuned kernel is outside the cost model, and ranks behind every other candidate. */
#define UNTUNED_NAME "untuned"
#define UNTUNED_COST FLT_MAX

/* Cheapest first. */
typedef struct {
    size_t count;
    candidate_t *candidates;
} search_space_t;

/* A plan's launches, with kernels known only by symbol. It holds no pointers, so it can be sent to
 * a worker process. A unit is one source file. */
typedef struct {
    size_t step_count;
    opscope_step steps[MAX_STEPS];
    char symbols[MAX_STEPS][48];
    size_t units[MAX_STEPS];                /* the unit that defines each step's symbol */
    size_t row_multiple, workspace_per_row; /* as in opscope_plan: a row is a token */
    opscope_type io_type;
    opscope_part parts[MAX_PARTS]; /* on the CPU */
    size_t inner_dim;              /* of the problem, for trying an open plan */
    uint64_t unused_features;      /* those of its architecture that it does not use */
} plan_descriptor_t;

typedef struct {
    plan_descriptor_t descriptor;
    size_t unit_count;
    buffer_t sources[MAX_UNITS];
    digest_t source_digests[MAX_UNITS];
} generated_plan_t;

/* A tiny GEMM that checks one matrix instruction on a device, before any kernel relies on it. */
typedef struct {
    const char *instruction;
    bool is_applicable; /* to the architecture */
    problem_t problem;
    candidate_t candidate;
} selftest_t;

/* What users and verification must know about the arithmetic of a problem's kernels. */
typedef struct {
    unsigned accumulator_bits; /* that the hardware keeps while it adds products; 24 for f32 */
    const char *remark;        /* on a fallback that costs speed, or NULL */
} numerics_t;

typedef struct {
    const architecture_t *architectures; /* best first; ends with one that has no name */
    status_t (*search_space)(const problem_t *problem, size_t batch, search_space_t *out);
    /* The simplest kernel, which speedups are measured against. */
    candidate_t (*untuned)(const problem_t *problem);
    status_t (*emit)(const problem_t *problem, const candidate_t *candidate,
                     const template_set_t *templates, generated_plan_t *out);

    /* The rest are NULL or 0 where they do not apply. */

    /* A plan serves no M beyond this many times the batch that it was tuned for, if another can. */
    double max_batch_ratio;

    /* A small, ragged problem for which `candidate` has the same sources, and takes every path. */
    problem_t (*proxy_problem)(const problem_t *problem, const candidate_t *candidate);
    /* False once `index` is past the last self-test. */
    bool (*selftest)(const architecture_t *arch, unsigned index, selftest_t *out);
    numerics_t (*numerics)(const problem_t *problem);
    /* Whether a plan has an instruction that may err even where f32 holds every partial sum.
     * `features` are those that the plan uses. */
    bool (*has_inexact_sums)(const opscope_step *const *steps, size_t count, uint64_t features);
    /* One kernel for every batch size, which is quick to compile and to verify. */
    candidate_t (*fallback)(const problem_t *problem);
} generator_t;

extern const generator_t cpu_generator, cuda_generator, vulkan_generator;

/* The family that has one of these features; the host's if none does. */
const cpu_family_t *cpu_family_of(uint64_t features);

/* The generator's numerics, or plain f32 accumulation if it states none. */
numerics_t numerics_of(const generator_t *generator, const problem_t *problem);
bool plan_has_inexact_sums(const generator_t *generator, const opscope_step *const *steps,
                           size_t step_count, uint64_t features);

/* Adds `token_bytes` to the workspace that each token needs, and returns that slice. */
opscope_slice plan_reserve_workspace(plan_descriptor_t *descriptor, size_t token_bytes,
                                     size_t stride);
void plan_add_step(plan_descriptor_t *descriptor, opscope_step step, size_t unit,
                   const char *symbol);

void search_space_sort(search_space_t *space);
/* NULL if it has none of that name. */
const candidate_t *search_space_find(const search_space_t *space, const char *name);
void search_space_free(search_space_t *space);
void generated_plan_free(generated_plan_t *plan);

const char *io_type_name(opscope_type type);

#endif
