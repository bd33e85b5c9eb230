/* Numbers as tables show them. A dash stands for NaN, which is what is not known. */
#ifndef REPORT_NUMBERS_H
#define REPORT_NUMBERS_H

#include "weights/formats/names.h"

short_name_t figure(double value, int decimals, const char *unit);
short_name_t error_figure(double error);
short_name_t time_figure(double microseconds);
short_name_t size_figure(double bytes);

#endif
