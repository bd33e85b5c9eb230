/* The text reports of opscope-probe. */
#ifndef REPORT_TEXT_PROBE_H
#define REPORT_TEXT_PROBE_H

#include "base/json.h"

/* A block of lines for each tensor, or one line each. */
void write_probe_text(const json_t *tensors, buffer_t *out);
void write_probe_table_text(const json_t *tensors, buffer_t *out);

#endif
