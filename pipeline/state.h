/* What the stages of a job share. */
#ifndef PIPELINE_STATE_H
#define PIPELINE_STATE_H

#include "pipeline/available_formats.h"
#include "pipeline/lock/lock.h"
#include "pipeline/pipeline.h"
#include "pipeline/plans.h"
#include "pipeline/schedule.h"
#include "weights/layout/packed_file.h"

/* Kernels first to last - 1 of a tensor. */
typedef struct {
    size_t first, last;
} kernel_range_t;

typedef struct {
    const pipeline_options_t *options;
    selection_t tensors;
    opscope_type model_type;
    size_t *override_of;    /* for each tensor: 0, or from 1 the first override with its settings */
    kernel_range_t *shares; /* for each tensor: all of its kernels, unless this is a shard */
    tensor_file_t calibration;
    digest_t calibration_digest, program_digest;
    available_formats_t offers;
    tuning_context_t shop;
    lock_file_t lock;
    schedule_t order;
    digest_t *hashes, *choice_keys; /* one for each tensor */
    plan_list_t plans;
    json_t *searches; /* under their problems, if the report is to explain them */
} job_t;

/* A tensor has a kernel for each tuning and batch size, numbered in that order. */
static inline size_t kernels_per_tensor(const job_t *state) {
    return state->shop.tuning_count * state->options->batch_count;
}

static inline tuner_t *kernel_tuning(const job_t *state, size_t kernel) {
    return &state->shop.tunings[kernel / state->options->batch_count];
}

static inline size_t kernel_batch(const job_t *state, size_t kernel) {
    return state->options->batches[kernel % state->options->batch_count];
}

/* Tensors that have the same key share the kernel's search and its plan. */
static inline short_name_t kernel_key(const job_t *state, const problem_t *subject, size_t kernel) {
    short_name_t key = problem_signature(kernel_tuning(state, kernel), subject);
    name_append(&key, " %zu", kernel);
    return key;
}

/* Sets `shares`. The shards of one count divide the searches among them, with none left out and
 * none made twice, going only by what all of them know before they read a weight. */
status_t share_out(job_t *state);

/* The type of X and Y. */
opscope_type io_type_for(const job_t *state, const target_t *wanted);
/* For weights that have no kernels to say it: the type that their CUDA kernels should have. NULL
 * unless the job makes such weights. */
const char *advised_io_type(const job_t *state);

/* How X is rounded for a target. */
activations_t target_activations(const job_t *state, size_t index, const format_choice_t *chosen,
                                 const target_t *subject);
problem_t kernel_problem(const job_t *state, size_t index, const format_choice_t *chosen,
                         size_t kernel);

/* The options of the command line, or of the override that matches the tensor. */
choice_options_t tensor_options(const job_t *state, size_t index);
/* As an override would spell them. */
short_name_t options_name(const choice_options_t *options);
/* Sets `override_of`. Each must match a layer, though perhaps one that is not selected. */
status_t match_overrides(job_t *state);

/* A choice is cheap to make again, so only the very program that made one trusts it. */
static inline digest_t cached_choice_key(const job_t *state, size_t index) {
    return digest_with_text(state->program_digest, state->choice_keys[index].hex);
}

/* Report entries; NULL if memory ran out. A tensor's starts from its choice, and has no kernels. */
json_t *tensor_entry(const job_t *state, size_t index, json_t *choice_members);
json_t *kernel_entry(const job_t *state, const problem_t *subject, size_t kernel,
                     const search_result_t *result, double output_error);

/* Notes a search's winner for the lock, and its candidates if the report is to explain them. */
status_t note_search(const job_t *state, const problem_t *subject, size_t kernel,
                     const search_result_t *result);

static inline search_limits_t tensor_limits(const job_t *state, size_t index) {
    const pipeline_options_t *options = state->options;
    const effort_t effort =
        options->cache_only || options->is_locked ? EFFORT_NONE : options->effort;
    const bool is_reduced = state->order.is_light[index] && effort == EFFORT_NORMAL;
    return (search_limits_t){is_reduced ? EFFORT_QUICK : effort, .deadline = state->order.deadline};
}

/* The winner that the lock or the cache has. If neither does, that has no name. */
status_t recall_winner(const job_t *state, const problem_t *subject, size_t kernel,
                       effort_t min_effort, search_result_t *out);

/* Sets the hashes and the choice keys. */
status_t hash_tensors(job_t *state);

/* Appends for each tensor its entry if its choice and all its winners are known, false if it is
 * another shard's, and otherwise null. Output errors are not known. Weights that the cache has
 * never seen are checked for NaNs, so that bad input fails before any tuning. */
status_t recall_tensors(job_t *state, json_t *tensors);

/* The fallback's architecture and where it was verified, or null. */
json_t *fallback_entry(const job_t *state);

/* For a CPU problem whose own plans are in the library: adds one untuned and verified plan for
 * every batch size, unless an earlier tensor did. */
status_t add_fallback(job_t *state, problem_t subject, const test_fixture_t *exam);

/* Chooses, encodes, tunes and verifies a tensor; writes its weights, and adds its plans to the
 * library unless an earlier tensor did. A shard has no `weights`. */
status_t build_tensor(job_t *state, size_t index, weights_writer_t *weights, json_t **entry);

/* Chooses and encodes a tensor, and writes its weights for each target. */
status_t pack_layer(job_t *state, size_t index, weights_writer_t *weights, json_t **entry);

#endif
