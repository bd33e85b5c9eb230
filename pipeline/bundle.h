/* A job's bundle: whether it is up to date, and building it. */
#ifndef PIPELINE_BUNDLE_H
#define PIPELINE_BUNDLE_H

#include "bundle/destination.h"
#include "pipeline/state.h"

/* `tensors` is from recall_tensors(). If so, it gets its output errors from the manifest. */
bool is_up_to_date(const job *state, const destination *where, const json_t *tensors);

/* Builds beside the destination, swaps the result in, and replaces each of `tensors`. */
status build_bundle(job *state, const destination *where, json_t *tensors);

/* Only tunes, and only those of `tensors` that the cache does not have. */
status build_shard(job *state, json_t *tensors);

/* The report's "bundle". */
json_t *bundle_entry(const job *state, const destination *where, bool was_up_to_date);

#endif
