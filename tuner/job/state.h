/* What the stages of a job share. */
#ifndef TUNER_JOB_STATE_H
#define TUNER_JOB_STATE_H

#include "tuner/job/job.h"
#include "tuner/job/overrides.h"
#include "tuner/search/search.h"
#include "weights/pack/store.h"

typedef struct {
    const job_options *options;
    choice_options choice;
    selection tensors;
    tensor_file calibration;
    digest calibration_digest, program_digest;
    template_overrides overrides;
    cache store;
    double deadline;
    toolchain tools[TARGET_COUNT];
    size_t tuning_count;
    tuning *tunings;        /* one for each architecture; those of a target stand together */
    json_t *gates;          /* their outcomes */
    digest *choice_keys;    /* one for each tensor */
    search_result *results; /* one for each plan in the library */
} job;

/* A tensor has a kernel for each tuning and batch size, numbered in that order. */
static inline size_t kernels_per_tensor(const job *state) {
    return state->tuning_count * state->options->batch_count;
}

static inline tuning *kernel_tuning(const job *state, size_t kernel) {
    return &state->tunings[kernel / state->options->batch_count];
}

static inline size_t kernel_batch(const job *state, size_t kernel) {
    return state->options->batches[kernel % state->options->batch_count];
}

problem kernel_problem(const job *state, const json_t *tensor_entry, const choice *chosen,
                       size_t kernel);

/* The tensor's content and every option that bears on its format. */
digest choice_key(const job *state, size_t index);

/* A choice is cheap to make again, so only the very program that made one trusts it. */
static inline digest cached_choice_key(const job *state, size_t index) {
    return digest_with_text(state->program_digest, state->choice_keys[index].hex);
}

/* Report entries; NULL if memory ran out. A tensor's starts from its choice, and has no kernels. */
json_t *tensor_entry(const job *state, size_t index, json_t *choice_members);
json_t *kernel_entry(const job *state, const problem *subject, size_t kernel,
                     const search_result *result, double output_error);

/* The tensor's entry if the cache holds its choice and all its searches, else NULL. Its output
 * errors are not known. Weights that the cache has never seen are checked for NaNs. */
status recall_tensor(const job *state, size_t index, json_t **entry);

/* Chooses, encodes, tunes and verifies a tensor; writes its weights, and adds its plans to the
 * library unless an earlier tensor did. */
status build_tensor(job *state, size_t index, weights_writer *weights, kernel_library *library,
                    json_t **entry);

#endif
