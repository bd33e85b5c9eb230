/* Lists formats by name, and orders them. */
#include "probes/select/format_candidates.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "weights/quantize/available_formats.h"

static const unsigned group_sizes[] = {256, 128, 64, 32, 16};

/* The formats of one list, for any shape. A model may have thousands of small tensors, so they are
 * parsed once. */
typedef struct {
    size_t count;
    struct {
        format_t format;
        bool is_fallback;
    } items[320];
} catalog_t;

static catalog_t exact_catalog, fast_catalog;

__attribute__((format(printf, 2, 3))) static void add_named(catalog_t *catalog, const char *pattern,
                                                            ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(name, sizeof name, pattern, arguments);
    va_end(arguments);
    if (catalog->count == COUNT_OF(catalog->items) ||
        format_parse(name, &catalog->items[catalog->count].format) != OK)
        abort();
    catalog->count++;
}

static void add_grouped(catalog_t *catalog, const char *stem, unsigned bits, const char *suffix) {
    short_name_t name = {0};
    name_append(&name, bits ? "%s%u" : "%s", stem, bits);
    add_named(catalog, "%s%s", name.text, suffix);
    for (size_t i = 0; i < COUNT_OF(group_sizes); i++)
        add_named(catalog, "%s-g%u%s", name.text, group_sizes[i], suffix);
}

static void add_exact_formats(catalog_t *catalog) {
    add_grouped(catalog, "ternary", 0, "");
    for (unsigned bits = 1; bits <= 8; bits++) {
        add_named(catalog, "lut%u-row", bits);
        if (bits <= 4)
            add_grouped(catalog, "lut", bits, "");
        else
            add_named(catalog, "lut%u", bits);
        if (bits >= 2) {
            add_grouped(catalog, "int", bits, "");
            add_grouped(catalog, "int", bits, "z");
        }
        for (unsigned exponent = 1; bits >= 4 && exponent < bits; exponent++)
            add_named(catalog, "mx-e%um%u", exponent, bits - 1 - exponent);
    }
    static const char *const scalings[] = {"-tensor", "-b128", ""};
    for (size_t i = 0; i < COUNT_OF(scalings); i++) {
        add_named(catalog, "fp8-e4m3%s", scalings[i]);
        add_named(catalog, "fp8-e5m2%s", scalings[i]);
    }
}

static void add_fast_formats(catalog_t *catalog) {
    add_grouped(catalog, "ternary", 0, "");
    for (unsigned bits = 1; bits <= 4; bits++) {
        add_named(catalog, "lut%u", bits);
        add_named(catalog, "lut%u-row", bits);
        if (bits >= 2) {
            add_named(catalog, "lut%u-g64", bits);
            add_grouped(catalog, "int", bits, "");
            add_grouped(catalog, "int", bits, "z");
        }
    }
    static const char *const others[] = {"mx-e2m1",  "int6", "int8", "fp8-e4m3",
                                         "fp8-e5m2", "f16",  "bf16", "f32"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        add_named(catalog, "%s", others[i]);
    /* These would tie with int8 in size and beat it in error every time, for a slower kernel. */
    for (unsigned group = 128; group >= 32; group /= 2) {
        add_named(catalog, "int8-g%u", group);
        catalog->items[catalog->count - 1].is_fallback = true;
    }
}

static void fill_catalogs(void) {
    add_exact_formats(&exact_catalog);
    add_fast_formats(&fast_catalog);
}

static status_t add_format(const candidate_filter_t *filter, format_t format, bool is_fallback,
                           format_candidates_t *list) {
    TRY(GROW(list->items, list->count));
    const double bits = format_bits_per_weight(&format, filter->rows, filter->cols);
    list->items[list->count++] =
        (format_candidate_t){format, bits, is_fallback ? SIZE_TIE_RATIO * bits : bits, is_fallback};
    return OK;
}

static status_t list_catalog(const catalog_t *catalog, const candidate_filter_t *filter,
                             format_candidates_t *list) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_catalogs);
    for (size_t i = 0; i < catalog->count; i++) {
        format_t format = catalog->items[i].format;
        const bool is_fallback = catalog->items[i].is_fallback;
        const encoding_t *base = &format.base;
        if (base->scaling == SCALE_PER_GROUP && base->map != MAP_FLOAT &&
            base->group >= filter->cols)
            continue; /* such a group is a row */
        if (filter->dense)
            TRY(add_format(filter, format, is_fallback, list));
        if (filter->dense && filter->outlier_columns && base->map == MAP_AFFINE)
            TRY(add_format(filter, (format_t){STRUCTURE_OUTLIERS, *base, filter->outlier_columns},
                           is_fallback, list));
        format.base.sparse = true;
        if (filter->sparse)
            TRY(add_format(filter, format, is_fallback, list));
    }
    return OK;
}

static int compare_numbers(double a, double b) {
    return (a > b) - (a < b);
}

static int compare_sizes(const void *left, const void *right) {
    const format_candidate_t *a = left, *b = right;
    const int order = compare_numbers(a->bits, b->bits);
    return order ? order : strcmp(format_name(&a->format).text, format_name(&b->format).text);
}

static int compare_sort_keys(const void *left, const void *right) {
    const int order = compare_numbers(((const format_candidate_t *)left)->sort_key,
                                      ((const format_candidate_t *)right)->sort_key);
    return order ? order : compare_sizes(left, right);
}

/* Code and index bits, then the family. */
static double preference(const encoding_t *encoding) {
    const double code_bits = encoding->map == MAP_TABLE && encoding->bits > 4 ? 8 : encoding->bits;
    const int family = encoding->map == MAP_AFFINE  ? !encoding->ternary
                       : encoding->map == MAP_FLOAT ? 2
                                                    : 3;
    return (encoding->sparse ? code_bits / 2 + 1 : code_bits) + family / 16.0;
}

static int compare_preferences(const void *left, const void *right) {
    const int order =
        compare_numbers(preference(&((const format_candidate_t *)left)->format.base),
                        preference(&((const format_candidate_t *)right)->format.base));
    return order ? order : compare_sizes(left, right);
}

static void sort_candidates(format_candidates_t *list, int (*order)(const void *, const void *)) {
    if (list->items)
        qsort(list->items, list->count, sizeof *list->items, order);
}

status_t list_exact_candidates(const candidate_filter_t *filter, format_candidates_t *list) {
    TRY(list_catalog(&exact_catalog, filter, list));
    sort_candidates(list, compare_preferences);
    return OK;
}

status_t list_fast_candidates(const candidate_filter_t *filter, format_candidates_t *list) {
    TRY(list_catalog(&fast_catalog, filter, list));
    sort_candidates(list, compare_sort_keys);
    return OK;
}

/* If it ties with the plain format in size, it is sorted by that format's size. So it comes before
 * grouped formats, which have slower kernels and do less for a small column. */
status_t add_with_column_scales(format_candidates_t *list, size_t index, size_t rows, size_t cols) {
    const format_candidate_t plain = list->items[index];
    format_t scaled = plain.format;
    scaled.base.column_scaled = true;
    TRY(add_format(&(candidate_filter_t){.rows = rows, .cols = cols}, scaled, true, list));
    format_candidate_t *added = &list->items[list->count - 1];
    if (added->bits <= SIZE_TIE_RATIO * plain.bits)
        added->sort_key = SIZE_TIE_RATIO * plain.bits;
    sort_candidates(list, compare_sort_keys);
    return OK;
}

short_name_t format_candidate_name(const format_t *format) {
    short_name_t name = format_name(format);
    if (format->base.column_scaled)
        name_append(&name, ",column-scales");
    return name;
}

void format_candidates_free(format_candidates_t *list) {
    free(list->items);
    *list = (format_candidates_t){0};
}
