/* opscope-gen's JSON report, from which its other forms are made. docs/reference/programs.md
 * describes the fields. */
#ifndef REPORT_PIPELINE_JSON_H
#define REPORT_PIPELINE_JSON_H

#include "pipeline/result.h"

/* A run that failed gets as much as it had settled, and one that was refused leaves `out` NULL. */
status_t report_from_result(const pipeline_result_t *result, json_t **out);

#endif
