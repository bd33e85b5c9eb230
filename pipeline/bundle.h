/* A job's bundle: whether it is up to date, and building it. */
#ifndef PIPELINE_BUNDLE_H
#define PIPELINE_BUNDLE_H

#include "bundle/destination.h"
#include "pipeline/state.h"

/* `tensors` is from recall_tensors(). If so, it gets its output errors from the manifest. */
bool is_up_to_date(const job_t *state, const destination_t *where, const json_t *tensors);

/* Builds beside the destination, swaps the result in, and replaces each of `tensors`. */
status_t build_bundle(job_t *state, const destination_t *where, json_t *tensors);

/* Only tunes, and only those of `tensors` that the cache does not have. */
status_t build_shard(job_t *state, json_t *tensors);

/* The report's "bundle". */
json_t *bundle_entry(const job_t *state, const destination_t *where, bool was_up_to_date);

#endif
