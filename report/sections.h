/* The parts of a page. One that has nothing to say writes nothing. */
#ifndef REPORT_SECTIONS_H
#define REPORT_SECTIONS_H

#include "report/document.h"
#include "report/facts.h"

typedef void section(const facts *run, document *page);

/* In Markdown and in HTML. */
section write_outcome, write_baseline, write_formats, write_kernels;

/* In HTML only: each is a plot, and the tables behind it. */
section plot_errors, plot_searches, plot_roofline;

#endif
