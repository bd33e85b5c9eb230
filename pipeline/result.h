/* What a run found and made. The report, the manifest and the fingerprint are written from it. */
#ifndef PIPELINE_RESULT_H
#define PIPELINE_RESULT_H

#include "bundle/destination.h"
#include "pipeline/requests.h"
#include "pipeline/string_map.h"
#include "pipeline/tensor_format.h"

/* The winner for one problem, architecture and batch size, which a model's layers share. */
typedef struct {
    const target_t *target;
    problem_t problem;
    size_t batch;
    char device_name[128];
    char min_driver[32]; /* may be empty */
    size_t threads;
    const char *verified_on;

    search_result_t search;
    bool was_looked_up, is_recorded; /* see lookup.h */
    bool is_listed;                  /* among the table's searches */
    bool were_trials_measured;       /* a baseline may replace the search's own times later */
} tuned_kernel_t;

static inline bool kernel_has_winner(const tuned_kernel_t *kernel) {
    return kernel->search.winner.name[0];
}

/* What the user should know of a slow path that the kernel takes, or NULL. */
static inline const char *kernel_remark(const tuned_kernel_t *kernel) {
    return numerics_of(kernel->target->generator, &kernel->problem).remark;
}

typedef struct {
    string_map_t by_key; /* of tuned_kernel_t */
    bool keeps_trials;
    size_t search_count;
    const tuned_kernel_t **searches; /* those whose trials were kept */
} kernel_table_t;

/* A new entry has no winner. */
status_t kernel_table_entry(kernel_table_t *table, const kernel_request_t *request,
                            tuned_kernel_t **out);

/* One kernel of one tensor. */
typedef struct {
    const tuned_kernel_t *kernel;
    double output_error; /* NaN if the kernel was not run */
    bool was_cached;
    size_t tried, rejected; /* candidates, in this run */
} kernel_result_t;

/* With `is_reused`, an earlier tensor of this run has accounted for the search. */
kernel_result_t kernel_result_of(const tuned_kernel_t *kernel, bool is_reused, double output_error);

typedef enum {
    TENSOR_PENDING,      /* its format or a winner is still unknown */
    TENSOR_OTHER_SHARDS, /* left to other shards, and not reported */
    TENSOR_CACHED,       /* the cache or the lock file has its format and all its winners */
    TENSOR_BUILT         /* it has been through every stage */
} tensor_status_t;

typedef struct {
    tensor_status_t status;
    char *name;
    char source_type[48];
    size_t n, k, source_bytes;
    double error_budget;
    tensor_format_t *format; /* identical tensors share one */
    size_t kernel_count;
    kernel_result_t *kernels;
} tensor_result_t;

typedef struct {
    destination_t destination;
    const architecture_t *first_arch;    /* NULL if it has no kernels */
    const architecture_t *fallback_arch; /* NULL if it needs no portable fallback */
    const char *fallback_verified_on;
    bool has_weights; /* if not, it is a kernel library, and its tensors were stand-ins */
    bool is_in_place, was_up_to_date;
} bundle_result_t;

typedef enum {
    RUN_REFUSED, /* it ended before any stage could run */
    RUN_FAILED,
    RUN_FINISHED
} run_status_t;

typedef struct {
    run_status_t status;
    size_t tensor_count;
    tensor_result_t *tensors; /* in the file's order */
    string_map_t formats;     /* of tensor_format_t, by choice key */
    kernel_table_t kernels;
    bundle_result_t bundle;

    shard_t shard;
    const char *lock_path; /* may be NULL */
    bool has_lock_changed;
    digest_t calibration_digest; /* empty if there is no calibration data */
    const char *advised_io_type; /* may be NULL */
    size_t compilations;
    json_t *selftests, *skipped; /* passed on to the report as they are */
} pipeline_result_t;

/* Every tensor starts as pending, or as another shard's. */
status_t pipeline_result_create(const request_list_t *requests, const destination_t *destination,
                                pipeline_result_t *out);
void pipeline_result_free(pipeline_result_t *result);

/* The members that a tensor has in both the manifest and the report. NULL if memory ran out. */
json_t *tensor_result_to_json(const pipeline_result_t *result, const tensor_result_t *tensor,
                              bool with_candidates, json_t *kernels);

#endif
