/* What opscope-run does with a bundle, apart from timing it. */
#ifndef CLI_RUN_ACTIONS_H
#define CLI_RUN_ACTIONS_H

#include "cli/loaded_bundle.h"

/* Each gives a report to print as JSON, and appends its text form to `text`. */
status_t bundle_multiply(const loaded_bundle_t *bundle, const char *input, const char *output,
                         json_t **report, buffer_t *text);
status_t bundle_decode(const loaded_bundle_t *bundle, const char *output, json_t **report,
                       buffer_t *text);
status_t bundle_verify(const loaded_bundle_t *bundle, json_t **report, buffer_t *text);

#endif
