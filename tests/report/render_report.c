/* Renders a saved report, so that tests can show runs that no one machine makes.
 * Usage: render-report REPORT JUNIT MARKDOWN HTML */
#include <stdio.h>

#include "report/files.h"
#include "report/totals.h"

static status_t render(const char *name, const report_files_t *paths) {
    json_auto_t *report = NULL;
    TRY(json_read(name, &report));
    if (json_object_get(report, "tensors") && !json_object_get(report, "shard"))
        add_totals(report);
    return report_files_write(paths, report);
}

int main(int argc, char **argv) {
    const status_t outcome = argc == 5
                                 ? render(argv[1], &(report_files_t){argv[2], argv[3], argv[4]})
                                 : FAIL(BAD_INPUT, "give a report and three files to write");
    if (outcome != OK)
        fprintf(stderr, "%s\n", failure_message());
    return (int)outcome;
}
