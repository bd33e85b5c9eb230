/* A view of a JSON report, with the counts and groupings that the renderers share. */
#ifndef REPORT_VIEW_H
#define REPORT_VIEW_H

#include "base/json.h"
#include "report/numbers.h"

/* One kernel, and the tensors of one shape and format that it serves. */
typedef struct {
    const json_t *tensor, *kernel; /* the first one's */
    size_t tensor_count;
    double output_error; /* the largest */
} kernel_group_t;

typedef struct {
    const json_t *report;
    const char *error;                                      /* NULL if the run passed */
    size_t kernel_count, unverified_count, simulated_count; /* the last counts emulated ones too */
    size_t tensor_count, kernel_group_count;
    const json_t **tensors;        /* largest error first */
    kernel_group_t *kernel_groups; /* in the report's order */
} report_view_t;

/* The report must outlive the view. */
status_t report_view_create(const json_t *report, report_view_t *out);
void report_view_free(report_view_t *view);

/* "Passed" or "Failed", and how many kernels were not verified, if any. */
short_name_t pass_or_fail_text(const report_view_t *view);

/* False for a run that tuned only shapes. */
bool report_has_weights(const json_t *report);

/* Whether a kernel's or a search's times were measured, not estimated. */
bool was_timed(const json_t *entry);
/* Whether the kernel's device is a GPU driver that runs on the CPU. */
bool ran_on_software_driver(const json_t *kernel);

/* Such as "cpu avx2", for a kernel, a search, a pass or a comparison. */
short_name_t target_and_arch_text(const json_t *entry);
/* Where a kernel was verified, and whether it was timed: a sentence with no capital or stop. */
const char *verification_text(const json_t *kernel);
/* Appends what follows that sentence, if the kernel ran on a device that has a name. */
void describe_device(const json_t *kernel, buffer_t *out);

/* The error that --max-error bounds, which is also the one that candidate formats report. */
double budgeted_error_of(const json_t *tensor);

/* For a comparison with the baseline: its name, such as "weight error"; and the value of its member
 * "baseline" or "now". */
const char *compared_metric_name(const json_t *comparison);
short_name_t compared_value_text(const json_t *comparison, const char *member);

#endif
