/* Reports, written for people. */
#ifndef REPORT_TEXT_H
#define REPORT_TEXT_H

#include "base/json.h"

/* A tensor's format, why it was chosen, and what a larger budget would buy. */
void summarize_choice(const json_t *tensor, buffer_t *out);

/* Each nominee's size, error and fate. */
void summarize_nominees(const json_t *tensor, buffer_t *out);

/* What was written where, and how to link it. */
void summarize_linking(const json_t *bundle, buffer_t *out);

/* A whole report, from opscope-gen or opscope-run --bench. A model's tensors are each described
 * only with `explain`, or when the log is verbose. */
void summarize_report(const json_t *report, bool explain, buffer_t *out);

#endif
