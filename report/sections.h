/* The parts of a page. One that has nothing to say writes nothing. */
#ifndef REPORT_SECTIONS_H
#define REPORT_SECTIONS_H

#include "report/document.h"
#include "report/view.h"

typedef void section_t(const report_view_t *view, document_t *page);

/* In Markdown and in HTML. */
section_t write_outcome, write_baseline, write_formats, write_kernels;

/* In HTML only: each is a plot, and the tables behind it. */
section_t plot_errors, plot_searches, plot_roofline;

#endif
