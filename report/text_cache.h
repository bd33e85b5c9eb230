/* The text reports of opscope-cache's commands. */
#ifndef REPORT_TEXT_CACHE_H
#define REPORT_TEXT_CACHE_H

#include "base/json.h"

void write_cache_list_text(const json_t *report, buffer_t *out);
void write_cache_searches_text(const json_t *report, buffer_t *out);
void write_cache_inspect_text(const json_t *report, buffer_t *out);
void write_cache_prune_text(const json_t *report, buffer_t *out);
void write_cache_merge_text(const json_t *report, buffer_t *out);
void write_cache_key_text(const json_t *report, buffer_t *out);
void write_cache_export_text(const json_t *report, buffer_t *out);

#endif
