/* The main job: a file of weights in, a bundle and its report out. */
#ifndef TUNER_JOB_JOB_H
#define TUNER_JOB_JOB_H

#include "probes/choice.h"
#include "tuner/baseline/baseline.h"
#include "weights/import/selection.h"

/* Where every kernel must have been verified. */
typedef enum { WHEREVER_POSSIBLE, ON_A_DEVICE, ANYWHERE } requirement;

/* Replaces the format, the budget and perhaps the activations of the layers that a glob matches. */
typedef struct {
    char *glob;
    char *place; /* its file and line, for messages */
    choice_options choice;
} tensor_override;

typedef struct {
    size_t count;
    tensor_override *items; /* the last that matches counts */
} override_list;

typedef struct {
    weights_request weights;
    choice_options choice;
    override_list overrides;
    const char *calibration;
    bool explains; /* the report lists each tensor's nominees, and each search's candidates */

    text_list targets, architectures; /* empty for the defaults */
    size_t device;
    requirement required;
    bool has_io_type;
    opscope_type io_type;
    const size_t *batches; /* rising */
    size_t batch_count;
    size_t threads;
    effort effort;
    double time_limit; /* in seconds; may be infinite */
    const char *cache_folder, *template_folder;
    bool cache_only;
    const baseline *baseline; /* may be NULL */

    const char *output, *bundle_name; /* NULL for the defaults */
} job_options;

/* docs/reference.md describes the report. */
status job_run(const job_options *options, json_t **report);

const backend *backend_of(const target *subject);

/* For main(): if this process was started as a worker, serves and exits. */
void serve_if_worker(int argc, char **argv);

#endif
