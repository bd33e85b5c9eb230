/* The kinds of file. Each appends a whole one, and tells of a lack of memory through the buffer. */
#ifndef REPORT_RENDER_H
#define REPORT_RENDER_H

#include "report/view.h"

typedef void renderer_t(const report_view_t *view, buffer_t *out);

renderer_t render_junit, render_markdown, render_html;

#endif
