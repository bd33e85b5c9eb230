/* opscope-run --bench. */
#ifndef CLI_RUN_BENCH_H
#define CLI_RUN_BENCH_H

#include "cli/loaded_bundle.h"
#include "cli/option_values.h"

/* Times each tensor's kernels, and then sweeps of them all. Gives a report to print as JSON, and
 * appends the same for people to `text`. */
status_t bundle_bench(const loaded_bundle_t *bundle, const batch_list_t *batches, json_t **report,
                      buffer_t *text);

#endif
