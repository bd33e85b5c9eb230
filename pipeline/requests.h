/* What a run must make of each tensor: the options that apply to it, and its kernels. None of this
 * depends on what the cache holds. */
#ifndef PIPELINE_REQUESTS_H
#define PIPELINE_REQUESTS_H

#include "pipeline/available_formats.h"
#include "pipeline/shard.h"
#include "pipeline/stages/read.h"

typedef struct {
    size_t index; /* among the selected tensors */
    const layer_t *layer;
    choice_options_t options; /* of the command line, or of the override that matches */
    kernel_range_t kernels;   /* all of them, unless this run is a shard */
    bool is_in_another_shard; /* if so, it is hashed only for a size limit */
    digest_t hash;            /* of its stored bytes */
    digest_t choice_key;      /* that, and everything else that bears on its format */
} tensor_request_t;

typedef struct {
    const pipeline_options_t *options;
    const model_t *model;
    tuning_context_t *tuning;
    available_formats_t available_formats; /* from --kernels */
    digest_t program_digest;
    size_t *override_numbers; /* from match_overrides() */
    size_t count;
    tensor_request_t *tensors;
} request_list_t;

/* The first checks the options against the model, and `tuning` need not be open yet. The second
 * needs its tuners, and hashes the tensors. */
status_t request_list_open(const pipeline_options_t *options, const model_t *model,
                           tuning_context_t *tuning, request_list_t *out);
status_t request_list_fill(request_list_t *requests);
void request_list_free(request_list_t *requests);

void request_set_storage(const request_list_t *requests, tensor_request_t *request,
                         const format_t *storage);

/* A choice is cheap to make again, so a cached one is trusted only by the binary that made it. */
static inline digest_t choice_cache_key(const request_list_t *requests,
                                        const tensor_request_t *request) {
    return digest_with(digest_with_text(requests->program_digest, request->choice_key.hex),
                       &request->options.estimates_all, sizeof(bool));
}

/* The type of X and Y. */
opscope_type target_io_type(const request_list_t *requests, const target_t *target);
/* With --weights-only for CUDA, the I/O type that the weights' kernels should have; else NULL. */
const char *advised_io_type(const request_list_t *requests);

/* A tensor's GEMM on one target, with no architecture. */
problem_t target_problem(const request_list_t *requests, const tensor_request_t *request,
                         const format_choice_t *choice, const target_t *target);

/* Whether the tensor's plans on this target get counterparts for llama.cpp; see ggml_plans.h. */
bool wants_ggml_plans(const request_list_t *requests, const tensor_request_t *request,
                      const format_choice_t *choice, const target_t *target);

/* A tensor has one kernel for each tuner and batch size, numbered in that order. */
static inline size_t kernels_per_tensor(const request_list_t *requests) {
    return requests->tuning->tuner_count * requests->options->batch_count;
}

static inline tuner_t *kernel_tuner(const request_list_t *requests, size_t kernel) {
    return &requests->tuning->tuners[kernel / requests->options->batch_count];
}

/* Those of a tensor's kernels that are for one target. */
kernel_range_t target_kernels(const request_list_t *requests, const tensor_request_t *request,
                              const target_t *target);

typedef struct {
    const char *tensor_name;
    tuner_t *tuner;
    problem_t problem;
    size_t batch;
    size_t next_batch; /* the next larger that is tuned, or 0 */
    short_name_t key;  /* requests with the same key share one search and one plan */
} kernel_request_t;

kernel_request_t kernel_request(const request_list_t *requests, const tensor_request_t *request,
                                const format_choice_t *choice, size_t kernel);

#endif
