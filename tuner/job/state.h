/* What the stages of a job share. */
#ifndef TUNER_JOB_STATE_H
#define TUNER_JOB_STATE_H

#include "tuner/job/job.h"
#include "tuner/job/overrides.h"
#include "tuner/job/targets.h"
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
    tuning tuning;
    size_t architecture_count;
    const architecture *architectures[MOST_ARCHITECTURES];
    digest *choice_keys;    /* one for each tensor */
    search_result *results; /* one for each plan in the library */
} job;

/* A tensor has a kernel for each architecture and batch size, numbered in that order. */
static inline size_t kernels_per_tensor(const job *state) {
    return state->architecture_count * state->options->batch_count;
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
json_t *kernel_entry(const job *state, const problem *subject, size_t batch,
                     const search_result *result, double output_error);

/* The tensor's entry if the cache holds its choice and all its searches, else NULL. Its output
 * errors are not known. Weights that the cache has never seen are checked for NaNs. */
status recall_tensor(const job *state, size_t index, json_t **entry);

/* Chooses, encodes, tunes and verifies a tensor; writes its weights, and adds its plans to the
 * library unless an earlier tensor did. */
status build_tensor(job *state, size_t index, weights_writer *weights, kernel_library *library,
                    json_t **entry);

#endif
