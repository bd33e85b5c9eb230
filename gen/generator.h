/* What each target provides to turn a problem into a search space, and a point of that space into
 * source text and a plan. Generators are pure: they do no I/O, and never see a weight's value. */
#ifndef GEN_GENERATOR_H
#define GEN_GENERATOR_H

#include "gen/templates.h"
#include "runtime/opscope_table.h"
#include "weights/formats/activations.h"

typedef struct {
    const char *name;
    uint64_t features;   /* what a device must have to run it */
    const char *prelude; /* the template that defines its primitives */
    unsigned lanes, registers;
    const char *const *compiler_flags; /* ends with NULL */
} architecture;

typedef struct {
    format format;
    size_t rows, cols;
    activations activations;
    opscope_type io_type;
    const architecture *arch;
} problem;

enum { MOST_PARAMETERS = 8, MOST_STEPS = 2 * MOST_PARTS };

typedef struct {
    char name[64];
    unsigned parameters[MOST_PARAMETERS]; /* meaningful only to the generator */
    unsigned family;                      /* shared by candidates that differ only in details */
    double cost;                          /* modelled; only its order matters */
} candidate;

/* Cheapest first. */
typedef struct {
    size_t count;
    candidate *candidates;
} search_space;

/* A plan whose kernels are still only names. It holds no pointers, so it can cross to a worker. */
typedef struct {
    size_t step_count;
    opscope_step steps[MOST_STEPS];
    char symbols[MOST_STEPS][48];
    size_t units[MOST_STEPS]; /* the source that defines each */
    size_t row_multiple, workspace_per_row;
    opscope_type io_type;
} plan_outline;

typedef struct {
    plan_outline outline;
    size_t unit_count;
    buffer sources[MOST_PARTS];
    digest names[MOST_PARTS]; /* of the sources' content */
} draft;

typedef struct {
    const architecture *architectures; /* best first; ends with one that has no name */
    status (*space)(const problem *subject, size_t batch, search_space *out);
    /* The plainest kernel, which gains are measured against. */
    candidate (*untuned)(const problem *subject);
    status (*emit)(const problem *subject, const candidate *point, const template_set *templates,
                   draft *out);
} generator;

extern const generator cpu_generator;

void search_space_free(search_space *space);
void draft_free(draft *subject);

const char *io_type_name(opscope_type type);

#endif
