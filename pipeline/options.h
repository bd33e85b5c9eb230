/* What a run of the pipeline is asked to do. */
#ifndef PIPELINE_OPTIONS_H
#define PIPELINE_OPTIONS_H

#include "pipeline/baseline/baseline.h"
#include "pipeline/shapes.h"
#include "pipeline/tuning_context.h"
#include "probes/select/size_plan.h"

/* Replaces the format, the budget and perhaps the activations of the layers that a glob matches. */
typedef struct {
    char *glob;
    char *location; /* its file and line, for messages */
    choice_options_t choice;
} tensor_override_t;

typedef struct {
    size_t count;
    tensor_override_t *items; /* the last that matches counts */
} override_list_t;

/* Shard number `index`, from 1, of `count`. A count of 0 is a whole run, which writes a bundle. */
typedef struct {
    size_t index, count;
} shard_t;

typedef struct {
    weights_request_t weights;
    shape_list_t shapes; /* in place of weights, if those have no path. `choice` has their format */
    choice_options_t choice;
    size_limit_t max_size;
    override_list_t overrides;
    const char *calibration;

    tuning_options_t tuning;
    const size_t *batches; /* rising */
    size_t batch_count;
    opscope_type io_type; /* if has_io_type */
    effort_t effort;
    double time_limit; /* in seconds; may be infinite */
    shard_t shard;
    const baseline_t *baseline; /* may be NULL */
    const char *lock_path;
    const char *kernels_folder; /* with weights_only, the library whose formats must be used */

    bool has_io_type, cache_only, is_locked, weights_only;
    bool lists_candidates; /* keep each format and kernel that was tried, for the report */
    const char *output, *bundle_name; /* NULL for the defaults */
} pipeline_options_t;

#endif
