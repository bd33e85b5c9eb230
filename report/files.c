/* Writes the reports that were asked for. */
#include "report/files.h"

#include "base/files.h"
#include "base/log.h"
#include "report/render.h"
#include "tuner/timing/roofline.h"

/* Measures the CPU's bandwidth and peaks for the roofline plot. A failure is only a warning. */
static void add_roofline_limits(const report_view_t *view, json_t *report) {
    double threads = 0;
    for (size_t i = 0; i < view->kernel_group_count; i++) {
        const json_t *kernel = view->kernel_groups[i].kernel;
        if (json_has_text(kernel, "target", "cpu") && was_timed(kernel))
            threads = json_number_of(kernel, "threads");
    }
    if (!(threads >= 1) || json_object_get(report, "limits"))
        return;
    json_t *limits;
    if (roofline_measure((size_t)threads, &limits) == OK)
        json_object_set_new(report, "limits", limits);
    else
        log_warning("the roofline plot will not show this CPU's limits: %s", failure_message());
}

static status_t write_file(const char *name, renderer_t *render, const report_view_t *view) {
    SCOPED(buffer_free) buffer_t text = {0};
    render(view, &text);
    TRY(buffer_status(&text));
    return file_write(name, text.data, text.size);
}

status_t report_files_write(const report_files_t *paths, json_t *report) {
    if (!paths->junit && !paths->markdown && !paths->html)
        return OK;
    SCOPED(report_view_free) report_view_t view = {0};
    TRY(report_view_create(report, &view));
    if (paths->html)
        add_roofline_limits(&view, report);
    const struct {
        const char *name;
        renderer_t *render;
    } files[] = {{paths->junit, render_junit},
                 {paths->markdown, render_markdown},
                 {paths->html, render_html}};
    status_t outcome = OK;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const status_t written =
            files[i].name ? write_file(files[i].name, files[i].render, &view) : OK;
        if (written != OK) /* which is no reason to go without the others */
            outcome = written;
    }
    return outcome;
}
