/* One page that needs no other file and no script. */
#include "base/embedded.h"
#include "report/escape.h"
#include "report/plot.h"
#include "report/render.h"
#include "report/sections.h"

extern const embedded_file_t embedded_report[];

enum { MAX_ROWS = 1000 };

void render_html(const report_view_t *view, buffer_t *out) {
    document_t page = {.out = out, .is_html = true, .max_rows = MAX_ROWS};
    const short_name_t verdict = pass_or_fail_text(view);
    const char *name = json_text_of(json_object_get(view->report, "bundle"), "name");
    buffer_printf(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n%s<title>opscope-gen: %s",
                  embedded_report->content, verdict.text);
    if (*name)
        buffer_printf(out, " · ");
    escape(name, AS_MARKUP, out);
    buffer_printf(out, "</title>\n</head>\n<body>\n");
    plot_define_shapes(out);
    const char *outcome_class = view->error              ? "failed"
                                : view->unverified_count ? "reserved"
                                                         : "passed";
    buffer_printf(out, "<header class=\"%s\">\n<p class=\"program\">opscope-gen</p>\n<h1>%s</h1>\n",
                  outcome_class, verdict.text);
    write_outcome(view, &page);
    buffer_printf(out, "</header>\n<main>\n");
    write_baseline(view, &page);
    write_formats(view, &page);
    plot_errors(view, &page);
    write_kernels(view, &page);
    plot_roofline(view, &page);
    plot_searches(view, &page);
    buffer_printf(out, "</main>\n</body>\n</html>\n");
}
