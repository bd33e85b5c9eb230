/* Numbers as tables show them. A dash stands for NaN, which is what is not known. */
#ifndef REPORT_FIGURES_H
#define REPORT_FIGURES_H

#include "weights/formats/names.h"

short_name figure(double value, int decimals, const char *unit);
short_name error_figure(double error);
short_name time_figure(double microseconds);
short_name size_figure(double bytes);

#endif
