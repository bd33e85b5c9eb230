/* What the stages of a job share. */
#ifndef TUNER_JOB_STATE_H
#define TUNER_JOB_STATE_H

#include "tuner/job/job.h"
#include "tuner/job/overrides.h"
#include "tuner/job/schedule.h"
#include "tuner/search/search.h"
#include "weights/pack/store.h"

typedef struct {
    const job_options *options;
    selection tensors;
    size_t *override_of; /* for each tensor: 0, or from 1 the first override with its settings */
    tensor_file calibration;
    digest calibration_digest, program_digest;
    template_overrides overrides;
    cache store;
    double start, deadline;
    schedule order;
    toolchain tools[TARGET_COUNT];
    size_t tuning_count;
    tuning *tunings;     /* one for each architecture; those of a target stand together */
    tuning fallback;     /* the CPU's; it has no architecture if it is among those, or not needed */
    json_t *gates;       /* their outcomes */
    digest *choice_keys; /* one for each tensor */
    search_result *results; /* one for each plan in the library */
    json_t *searches;       /* under their problems, if the report is to explain them */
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

problem kernel_problem(const job *state, size_t index, const choice *chosen, size_t kernel);

/* The options of the command line, or of the override that matches the tensor. */
choice_options tensor_options(const job *state, size_t index);
short_name options_name(const choice_options *options);
/* Sets `override_of`. Each must match a layer, though perhaps one that is not selected. */
status match_overrides(job *state);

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

/* Notes a search's candidates, if the report is to explain them. */
void note_search(const job *state, const problem *subject, size_t kernel,
                 const search_result *result);

/* Sets the choice keys, and appends for each tensor its entry if the cache holds its choice and all
 * its searches, else null. Output errors are not known. Weights that the cache has never seen are
 * checked for NaNs, so that bad input fails before any tuning. */
status recall_tensors(job *state, json_t *tensors);

/* The fallback's architecture and where it was verified, or null. */
json_t *fallback_entry(const job *state);

/* For a CPU problem whose own plans are in the library: adds one untuned and verified plan for
 * every batch size, unless an earlier tensor did. */
status add_fallback(job *state, problem subject, const examination *exam, kernel_library *library);

/* Chooses, encodes, tunes and verifies a tensor; writes its weights, and adds its plans to the
 * library unless an earlier tensor did. */
status build_tensor(job *state, size_t index, weights_writer *weights, kernel_library *library,
                    json_t **entry);

#endif
