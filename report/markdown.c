/* A summary for a CI job's page or a pull request: passed or failed, then the details. */
#include "report/render.h"
#include "report/sections.h"

/* With so few rows, the longest names still leave the file far below the 1 MiB that GitHub takes.
 */
enum { MAX_ROWS = 20 };

void render_markdown(const report_view_t *view, buffer_t *out) {
    document_t page = {.out = out, .max_rows = MAX_ROWS};
    const char *sign = view->error ? "❌" : view->unverified_count ? "⚠️" : "✅";
    buffer_printf(out, "## %s opscope-gen: %s\n\n", sign, pass_or_fail_text(view).text);
    write_outcome(view, &page);
    write_baseline(view, &page);
    write_formats(view, &page);
    write_kernels(view, &page);
}
