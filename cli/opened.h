/* A bundle that opscope-run has opened, and the things it can do with one. */
#ifndef CLI_OPENED_H
#define CLI_OPENED_H

#include "base/json.h"
#include "cli/values.h"
#include "runtime/model.h"

typedef struct {
    const char *folder;
    json_t *manifest;
    opscope_model *model;
    opscope_instance *instance;
    opscope_pool *pool;
    size_t count;
    const opscope_op **ops; /* those that were asked for */
} opened_bundle;

/* `name` is a tensor's name or a glob, or NULL for all. The kernels are not loaded unless
 * they match the manifest. */
status bundle_open(const char *folder, const opscope_device *device, const char *name,
                   bool checks_all_files, opened_bundle *out);
void bundle_close(opened_bundle *bundle);

/* Each gives a report to print as JSON, and appends the same for people to `text`. */
status bundle_multiply(const opened_bundle *bundle, const char *input, const char *output,
                       json_t **report, buffer *text);
status bundle_decode(const opened_bundle *bundle, const char *output, json_t **report,
                     buffer *text);
status bundle_verify(const opened_bundle *bundle, json_t **report, buffer *text);
status bundle_bench(const opened_bundle *bundle, const batch_list *batches, json_t **report,
                    buffer *text);

#endif
