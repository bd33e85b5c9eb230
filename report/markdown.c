/* A summary for a CI job's page or a pull request: the verdict, then what explains it. */
#include "report/render.h"
#include "report/sections.h"

/* With so few rows, the longest names still leave the file far below the 1 MiB that GitHub takes.
 */
enum { MAX_ROWS = 20 };

void render_markdown(const report_view_t *run, buffer_t *out) {
    document_t page = {.out = out, .max_rows = MAX_ROWS};
    const char *sign = run->error ? "❌" : run->unverified_count ? "⚠️" : "✅";
    buffer_printf(out, "## %s opscope-gen: %s\n\n", sign, pass_or_fail_text(run).text);
    write_outcome(run, &page);
    write_baseline(run, &page);
    write_formats(run, &page);
    write_kernels(run, &page);
}
