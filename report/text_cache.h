/* The reports of opscope-cache's commands, written for people. */
#ifndef REPORT_TEXT_CACHE_H
#define REPORT_TEXT_CACHE_H

#include "base/json.h"

void summarize_listing(const json_t *report, buffer_t *out);
void summarize_searches(const json_t *report, buffer_t *out);
void summarize_inspection(const json_t *report, buffer_t *out);
void summarize_pruning(const json_t *report, buffer_t *out);
void summarize_merge(const json_t *report, buffer_t *out);
void summarize_key(const json_t *report, buffer_t *out);
void summarize_export(const json_t *report, buffer_t *out);

#endif
