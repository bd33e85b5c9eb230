/* A run's report as files for a CI system and for people. */
#ifndef REPORT_FILES_H
#define REPORT_FILES_H

#include "base/json.h"

/* Paths; NULL for those that are not wanted. */
typedef struct {
    const char *junit, *markdown, *html;
} report_files_t;

/* After the run, before the report is printed, and whatever the outcome: a failed run's report has
 * an "error", and perhaps nothing else. For the HTML it adds the CPU's "limits" to the report. */
status_t report_files_write(const report_files_t *paths, json_t *report);

#endif
