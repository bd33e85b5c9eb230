/* Compares one measure of a tensor or a kernel with the baseline's. */
#ifndef PIPELINE_BASELINE_COMPARE_H
#define PIPELINE_BASELINE_COMPARE_H

#include "base/json.h"
#include "weights/formats/names.h"

/* One report's entries. The tensor or the kernel is NULL if the report lacks it. */
typedef struct {
    const json_t *tensor, *kernel;
} side;

typedef enum { PASSED, FAILED, INCOMPARABLE, UNJUDGED } verdict;

typedef struct {
    const char *measure;
    double before, now; /* NaN if unknown */
    verdict outcome;
    double worsening; /* of one that failed: by what factor */
    short_name note;  /* may be empty, if it passed */
} comparison;

/* An infinite tolerance leaves it unjudged. */
comparison compare_weight_errors(side before, side now, double tolerance);
comparison compare_output_errors(side before, side now, double tolerance);
comparison compare_speeds(side before, side now, double tolerance);

#endif
