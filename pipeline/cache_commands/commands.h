/* What opscope-cache does. Each command adds its findings to a report, which
 * docs/reference/cache.md describes, and may do so before it fails. */
#ifndef PIPELINE_CACHE_COMMANDS_COMMANDS_H
#define PIPELINE_CACHE_COMMANDS_COMMANDS_H

#include "pipeline/cache_commands/catalog.h"

typedef struct {
    tuning_options_t tuning;
    search_filter_t filter;

    bool removes_bad; /* verify */

    bool prunes_all, prunes_stale, is_dry_run;
    double min_days;  /* since an entry was used; NaN for any */
    size_t max_bytes; /* SIZE_MAX for any */

    text_list_t sources; /* merge */

    const char *output, *library_name; /* export; NULL for the defaults */
} cache_command_options_t;

/* The cache, opened and listed. */
typedef struct {
    const cache_command_options_t *options;
    cache_t cache;
    inventory_t files;
    search_catalog_t searches; /* that pass the filter */
} cache_command_t;

status_t cache_command_open(const cache_command_options_t *options, cache_command_t *out);
void cache_command_close(cache_command_t *command);

status_t cache_command_list(cache_command_t *command, json_t *report);
status_t cache_command_show(cache_command_t *command, json_t *report);
status_t cache_command_key(cache_command_t *command, json_t *report);
status_t cache_command_verify(cache_command_t *command, json_t *report);
status_t cache_command_prune(cache_command_t *command, json_t *report);
status_t cache_command_merge(cache_command_t *command, json_t *report);
status_t cache_command_export(cache_command_t *command, json_t *report);

#endif
