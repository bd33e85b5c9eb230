/* Numbers as tables show them. A dash stands for NaN, which is what is not known. */
#ifndef REPORT_NUMBERS_H
#define REPORT_NUMBERS_H

#include "weights/formats/names.h"

short_name_t number_text(double value, int decimals, const char *unit);
short_name_t error_text(double error);
short_name_t time_text(double microseconds);
short_name_t size_text(double bytes);

#endif
