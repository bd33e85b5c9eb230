/* What opscope-cache does. Each command adds its findings to a report, which
 * docs/reference/cache.md describes, and may do so before it fails. */
#ifndef PIPELINE_CACHE_COMMANDS_STOCK_H
#define PIPELINE_CACHE_COMMANDS_STOCK_H

#include "pipeline/cache_commands/catalog.h"

typedef struct {
    workshop_options shop;
    search_filter filter;

    bool removes_bad; /* verify */

    bool prunes_all, prunes_stale, is_dry_run;
    double least_days;    /* unused; NaN for any */
    size_t largest_bytes; /* SIZE_MAX for any */

    text_list sources; /* merge */

    const char *output, *library_name; /* export; NULL for the defaults */
} stock_options;

/* The cache, opened and listed. */
typedef struct {
    const stock_options *options;
    cache store;
    inventory files;
    search_catalog searches; /* that pass the filter */
} stock;

status stock_open(const stock_options *options, stock *out);
void stock_close(stock *subject);

status stock_list(stock *self, json_t *report);
status stock_show(stock *self, json_t *report);
status stock_key(stock *self, json_t *report);
status stock_verify(stock *self, json_t *report);
status stock_prune(stock *self, json_t *report);
status stock_merge(stock *self, json_t *report);
status stock_export(stock *self, json_t *report);

#endif
