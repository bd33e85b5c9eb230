/* The main job: a file of weights in, a bundle and its report out. */
#ifndef PIPELINE_PIPELINE_H
#define PIPELINE_PIPELINE_H

#include "bundle/destination.h"
#include "pipeline/baseline/baseline.h"
#include "pipeline/tuning_context.h"
#include "probes/select/choice.h"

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

/* Share number `index`, from 1, of `count`. With a count of 0, the whole job and its bundle. */
typedef struct {
    size_t index, count;
} shard_t;

typedef struct {
    weights_request_t weights;
    choice_options_t choice;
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
    bool lists_candidates; /* the report lists each tensor's nominees, and each search's candidates
                            */
    const char *output, *bundle_name; /* NULL for the defaults */
} pipeline_options_t;

status_t pipeline_destination(const pipeline_options_t *options, destination_t *out);

/* docs/reference/programs.md describes the report. */
status_t job_run(const pipeline_options_t *options, json_t **report);

#endif
