/* Portable kernels for a CPU bundle, so that it runs on every CPU of its family. */
#ifndef PIPELINE_FALLBACK_H
#define PIPELINE_FALLBACK_H

#include "pipeline/plans.h"
#include "pipeline/tuning_context.h"

/* Follows a tensor's tuned plans. Adds one untuned plan that serves every M, unless an earlier
 * tensor did, and verifies it on this tensor. Does nothing for a GPU, or if "portable" was tuned.
 */
status_t add_fallback(tuning_context_t *tuning, const test_fixture_t *fixture, plan_set_t *plans);

#endif
