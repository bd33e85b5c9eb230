/* The pipeline: a file of weights in, a bundle out. */
#ifndef PIPELINE_PIPELINE_H
#define PIPELINE_PIPELINE_H

#include "pipeline/options.h"
#include "pipeline/result.h"

/* Where the bundle goes, and its name. */
status_t pipeline_destination(const pipeline_options_t *options, destination_t *out);

/* `out` starts as zeros, and is the caller's to free whether or not the run succeeds. */
status_t pipeline_run(const pipeline_options_t *options, pipeline_result_t *out);

#endif
