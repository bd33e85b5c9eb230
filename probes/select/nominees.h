/* The formats that a choice is made among. */
#ifndef PROBES_SELECT_NOMINEES_H
#define PROBES_SELECT_NOMINEES_H

#include "weights/formats/names.h"

typedef struct {
    format_t format;
    double bits;         /* a weight, with the smallest scales and tables */
    double turn;         /* fast nominees are tried in rising order of this */
    bool is_last_resort; /* stands only if nothing smaller, or that ties, is within the budget */
} nominee_t;

typedef struct {
    size_t count;
    nominee_t *items;
} nominee_list_t;

/* Every format that may hold a quantized tensor exactly, the preferred first. */
status_t exact_nominees(size_t rows, size_t cols, nominee_list_t *list);

/* The formats with fast kernels, smallest first; low rank is searched for separately. */
status_t fast_nominees(size_t rows, size_t cols, size_t outlier_columns, nominee_list_t *list);

/* Adds a nominee again, further on: with column scales, and as a last resort. */
status_t add_with_column_scales(nominee_list_t *list, size_t index, size_t rows, size_t cols);

/* The format's name, and whether it asks for column scales. */
short_name_t nominee_name(const format_t *wanted);

void nominee_list_free(nominee_list_t *list);

/* Above this, an exact format is no longer worth having. */
#define MAX_EXACT_BITS 9.0

#endif
