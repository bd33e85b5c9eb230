/* Compares one measure of a tensor or a kernel with the baseline's. */
#ifndef PIPELINE_BASELINE_COMPARE_H
#define PIPELINE_BASELINE_COMPARE_H

#include "base/json.h"
#include "weights/formats/names.h"

/* One report's entries. The tensor or the kernel is NULL if the report lacks it. */
typedef struct {
    const json_t *tensor, *kernel;
} report_entries_t;

typedef enum { PASSED, FAILED, INCOMPARABLE, UNJUDGED } comparison_outcome_t;

typedef struct {
    const char *measure;
    double before, now; /* NaN if unknown */
    comparison_outcome_t outcome;
    double worsening;  /* of one that failed: by what factor */
    short_name_t note; /* may be empty, if it passed */
} comparison_t;

/* An infinite tolerance gives UNJUDGED. */
comparison_t compare_weight_errors(report_entries_t before, report_entries_t now, double tolerance);
comparison_t compare_output_errors(report_entries_t before, report_entries_t now, double tolerance);
comparison_t compare_speeds(report_entries_t before, report_entries_t now, double tolerance);

#endif
