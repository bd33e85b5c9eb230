/* The candidates for an automatically chosen format. */
#ifndef PROBES_SELECT_FORMAT_CANDIDATES_H
#define PROBES_SELECT_FORMAT_CANDIDATES_H

#include "weights/formats/names.h"

typedef struct {
    format_t format;
    double bits;      /* per weight, with the smallest scales and tables */
    double sort_key;  /* fast candidates are tried in ascending order of this */
    bool is_fallback; /* tried only if nothing smaller or tied is within the budget */
} format_candidate_t;

typedef struct {
    size_t count;
    format_candidate_t *items;
} format_candidates_t;

typedef struct {
    size_t rows, cols;
    bool dense, sparse;     /* which kinds to list */
    size_t outlier_columns; /* if not 0, dense integers are also listed with +outliers */
} candidate_filter_t;

/* Every format that may hold a quantized tensor exactly, the preferred first. */
status_t list_exact_candidates(const candidate_filter_t *filter, format_candidates_t *list);

/* The formats with fast kernels, smallest first; low rank is searched for separately. */
status_t list_fast_candidates(const candidate_filter_t *filter, format_candidates_t *list);

/* Adds a copy of a candidate further down the list, as a fallback with column scales. */
status_t add_with_column_scales(format_candidates_t *list, size_t index, size_t rows, size_t cols);

/* The format's name, and whether it asks for column scales. */
short_name_t format_candidate_name(const format_t *format);

void format_candidates_free(format_candidates_t *list);

/* Above this, an exact format is no longer worth having. */
#define MAX_EXACT_BITS 9.0

#endif
