/* The renderers of report files. Each appends a whole file; the buffer records a lack of memory. */
#ifndef REPORT_RENDER_H
#define REPORT_RENDER_H

#include "report/view.h"

typedef void renderer_t(const report_view_t *view, buffer_t *out);

renderer_t render_junit, render_markdown, render_html;

#endif
