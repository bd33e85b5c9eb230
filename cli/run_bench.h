/* opscope-run --bench. */
#ifndef CLI_RUN_BENCH_H
#define CLI_RUN_BENCH_H

#include "cli/loaded_bundle.h"
#include "cli/option_values.h"

/* Times each tensor's kernels, and then passes through all the tensors. Gives a report to print as
 * JSON, and appends its text form to `text`. */
status_t bundle_bench(const loaded_bundle_t *bundle, const batch_list_t *batches, json_t **report,
                      buffer_t *text);

#endif
