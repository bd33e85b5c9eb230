/* The formats that a choice is made among. */
#ifndef PROBES_SELECT_FORMAT_CANDIDATES_H
#define PROBES_SELECT_FORMAT_CANDIDATES_H

#include "weights/formats/names.h"

typedef struct {
    format_t format;
    double bits;      /* a weight, with the smallest scales and tables */
    double sort_key;  /* fast nominees are tried in rising order of this */
    bool is_fallback; /* stands only if nothing smaller, or that ties, is within the budget */
} format_candidate_t;

typedef struct {
    size_t count;
    format_candidate_t *items;
} format_candidates_t;

/* Every format that may hold a quantized tensor exactly, the preferred first. */
status_t list_exact_candidates(size_t rows, size_t cols, format_candidates_t *list);

/* The formats with fast kernels, smallest first; low rank is searched for separately. */
status_t list_fast_candidates(size_t rows, size_t cols, size_t outlier_columns,
                              format_candidates_t *list);

/* Adds a nominee again, further on: with column scales, and as a last resort. */
status_t add_with_column_scales(format_candidates_t *list, size_t index, size_t rows, size_t cols);

/* The format's name, and whether it asks for column scales. */
short_name_t format_candidate_name(const format_t *wanted);

void format_candidates_free(format_candidates_t *list);

/* Above this, an exact format is no longer worth having. */
#define MAX_EXACT_BITS 9.0

#endif
