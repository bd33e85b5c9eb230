/* What opscope-cache does. Each command adds its findings to a report, which
 * docs/reference/cache.md describes, and may do so before it fails. */
#ifndef PIPELINE_CACHE_COMMANDS_STOCK_H
#define PIPELINE_CACHE_COMMANDS_STOCK_H

#include "pipeline/cache_commands/catalog.h"

typedef struct {
    workshop_options_t shop;
    search_filter_t filter;

    bool removes_bad; /* verify */

    bool prunes_all, prunes_stale, is_dry_run;
    double min_days;      /* unused; NaN for any */
    size_t largest_bytes; /* SIZE_MAX for any */

    text_list_t sources; /* merge */

    const char *output, *library_name; /* export; NULL for the defaults */
} stock_options_t;

/* The cache, opened and listed. */
typedef struct {
    const stock_options_t *options;
    cache_t store;
    inventory_t files;
    search_catalog_t searches; /* that pass the filter */
} stock_t;

status_t stock_open(const stock_options_t *options, stock_t *out);
void stock_close(stock_t *subject);

status_t stock_list(stock_t *self, json_t *report);
status_t stock_show(stock_t *self, json_t *report);
status_t stock_key(stock_t *self, json_t *report);
status_t stock_verify(stock_t *self, json_t *report);
status_t stock_prune(stock_t *self, json_t *report);
status_t stock_merge(stock_t *self, json_t *report);
status_t stock_export(stock_t *self, json_t *report);

#endif
