/* The text report of opscope-gen and opscope-run --bench, and the parts that other programs share.
 */
#ifndef REPORT_TEXT_H
#define REPORT_TEXT_H

#include "base/json.h"

/* A tensor's format, why it was chosen, and what a larger --max-error would allow. */
void write_format_choice_text(const json_t *tensor, buffer_t *out);

/* Each candidate format's size and error, and why it won or lost. */
void write_format_candidates_text(const json_t *tensor, buffer_t *out);

/* What was written where, and how to link it. */
void write_linking_text(const json_t *bundle, buffer_t *out);

/* A whole report, from opscope-gen or opscope-run --bench. A model's tensors are each described
 * only with `explain`, or when the log is verbose. */
void write_report_text(const json_t *report, bool explain, buffer_t *out);

#endif
