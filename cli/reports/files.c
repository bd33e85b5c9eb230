/* Writes the reports that were asked for. */
#include "cli/reports/files.h"

status report_files_check(const report_files *wanted) {
    return wanted->junit || wanted->markdown || wanted->html
               ? FAIL(UNAVAILABLE, "this build writes only the JSON report")
               : OK;
}

status report_files_write(const report_files *wanted, json_t *report) {
    (void)report;
    return report_files_check(wanted);
}
