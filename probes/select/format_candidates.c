/* Lists formats by name, and orders them. */
#include "probes/select/format_candidates.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "weights/quantize/available_formats.h"

static const unsigned group_sizes[] = {256, 128, 64, 32, 16};

typedef struct {
    format_candidates_t *list;
    size_t rows, cols;
    size_t outlier_columns; /* if not 0, integers are also listed with +outliers */
    bool is_fallback;
    status_t status;
} list_builder_t;

static void add_format(list_builder_t *builder, format_t format) {
    if (builder->status == OK)
        builder->status = GROW(builder->list->items, builder->list->count);
    const double bits = format_bits_per_weight(&format, builder->rows, builder->cols);
    if (builder->status == OK)
        builder->list->items[builder->list->count++] =
            (format_candidate_t){format, bits, builder->is_fallback ? SIZE_TIE_RATIO * bits : bits,
                                 builder->is_fallback};
}

/* Adds a name alone, and on top of 2:4. */
__attribute__((format(printf, 2, 3))) static void add_named(list_builder_t *builder,
                                                            const char *pattern, ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(name, sizeof name, pattern, arguments);
    va_end(arguments);
    format_t format;
    if (builder->status != OK || (builder->status = format_parse(name, &format)) != OK)
        return;
    add_format(builder, format);
    if (builder->outlier_columns && format.base.map == MAP_AFFINE)
        add_format(builder, (format_t){STRUCTURE_OUTLIERS, format.base, builder->outlier_columns});
    format.base.sparse = true;
    add_format(builder, format);
}

static void add_grouped(list_builder_t *builder, const char *stem, unsigned bits,
                        const char *suffix) {
    short_name_t name = {0};
    name_append(&name, bits ? "%s%u" : "%s", stem, bits);
    add_named(builder, "%s%s", name.text, suffix);
    for (size_t i = 0; i < COUNT_OF(group_sizes); i++)
        if (group_sizes[i] < builder->cols) /* a longer group is a row */
            add_named(builder, "%s-g%u%s", name.text, group_sizes[i], suffix);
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

static status_t sort_candidates(const list_builder_t *builder,
                                int (*order)(const void *, const void *)) {
    if (builder->status == OK && builder->list->items)
        qsort(builder->list->items, builder->list->count, sizeof(format_candidate_t), order);
    return builder->status;
}

status_t list_exact_candidates(size_t rows, size_t cols, format_candidates_t *list) {
    list_builder_t builder = {.list = list, .rows = rows, .cols = cols};
    add_grouped(&builder, "ternary", 0, "");
    for (unsigned bits = 1; bits <= 8; bits++) {
        add_named(&builder, "lut%u-row", bits);
        if (bits <= 4)
            add_grouped(&builder, "lut", bits, "");
        else
            add_named(&builder, "lut%u", bits);
        if (bits >= 2) {
            add_grouped(&builder, "int", bits, "");
            add_grouped(&builder, "int", bits, "z");
        }
        for (unsigned exponent = 1; bits >= 4 && exponent < bits; exponent++)
            add_named(&builder, "mx-e%um%u", exponent, bits - 1 - exponent);
    }
    static const char *const scalings[] = {"-tensor", "-b128", ""};
    for (size_t i = 0; i < COUNT_OF(scalings); i++) {
        add_named(&builder, "fp8-e4m3%s", scalings[i]);
        add_named(&builder, "fp8-e5m2%s", scalings[i]);
    }
    return sort_candidates(&builder, compare_preferences);
}

status_t list_fast_candidates(size_t rows, size_t cols, size_t outlier_columns,
                              format_candidates_t *list) {
    list_builder_t builder = {
        .list = list, .rows = rows, .cols = cols, .outlier_columns = outlier_columns};
    add_grouped(&builder, "ternary", 0, "");
    for (unsigned bits = 1; bits <= 4; bits++) {
        add_named(&builder, "lut%u", bits);
        add_named(&builder, "lut%u-row", bits);
        if (bits >= 2) {
            add_named(&builder, "lut%u-g64", bits);
            add_grouped(&builder, "int", bits, "");
            add_grouped(&builder, "int", bits, "z");
        }
    }
    static const char *const others[] = {"mx-e2m1",  "int6", "int8", "fp8-e4m3",
                                         "fp8-e5m2", "f16",  "bf16", "f32"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        add_named(&builder, "%s", others[i]);
    /* These would tie with int8 in size and beat it in error every time, for a slower kernel. */
    builder.is_fallback = true;
    for (unsigned group = 128; group >= 32; group /= 2)
        if (group < cols)
            add_named(&builder, "int8-g%u", group);
    return sort_candidates(&builder, compare_sort_keys);
}

/* If it ties with the plain format in size, it is sorted by that format's size. So it comes before
 * grouped formats, which have slower kernels and do less for a small column. */
status_t add_with_column_scales(format_candidates_t *list, size_t index, size_t rows, size_t cols) {
    const format_candidate_t plain = list->items[index];
    format_t scaled = plain.format;
    scaled.base.column_scaled = true;
    list_builder_t builder = {.list = list, .rows = rows, .cols = cols, .is_fallback = true};
    add_format(&builder, scaled);
    format_candidate_t *added = &list->items[list->count - 1];
    if (builder.status == OK && added->bits <= SIZE_TIE_RATIO * plain.bits)
        added->sort_key = SIZE_TIE_RATIO * plain.bits;
    return sort_candidates(&builder, compare_sort_keys);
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
