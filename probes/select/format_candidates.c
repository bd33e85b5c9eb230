/* Lists formats by name, and orders them. */
#include "probes/select/format_candidates.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "weights/quantize/available_formats.h"

static const unsigned groups[] = {256, 128, 64, 32, 16};

typedef struct {
    format_candidates_t *list;
    size_t rows, cols;
    size_t outlier_columns; /* if not 0, integers are also listed with them kept apart */
    bool last_resort;
    status_t outcome;
} lister_t;

static void add_format(lister_t *out, format_t subject) {
    if (out->outcome == OK)
        out->outcome = GROW(out->list->items, out->list->count);
    const double bits = format_bits_per_weight(&subject, out->rows, out->cols);
    if (out->outcome == OK)
        out->list->items[out->list->count++] = (format_candidate_t){
            subject, bits, out->last_resort ? SIZE_TIE_RATIO * bits : bits, out->last_resort};
}

/* Adds a name alone, and on top of 2:4. */
__attribute__((format(printf, 2, 3))) static void add(lister_t *out, const char *pattern, ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(name, sizeof name, pattern, arguments);
    va_end(arguments);
    format_t subject;
    if (out->outcome != OK || (out->outcome = format_parse(name, &subject)) != OK)
        return;
    add_format(out, subject);
    if (out->outlier_columns && subject.base.map == MAP_AFFINE)
        add_format(out, (format_t){STRUCTURE_OUTLIERS, subject.base, out->outlier_columns});
    subject.base.sparse = true;
    add_format(out, subject);
}

static void add_grouped(lister_t *out, const char *stem, unsigned bits, const char *suffix) {
    short_name_t name = {0};
    name_append(&name, bits ? "%s%u" : "%s", stem, bits);
    add(out, "%s%s", name.text, suffix);
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (groups[i] < out->cols) /* a longer group is a row */
            add(out, "%s-g%u%s", name.text, groups[i], suffix);
}

static int compare_numbers(double a, double b) {
    return (a > b) - (a < b);
}

static int compare_sizes(const void *left, const void *right) {
    const format_candidate_t *a = left, *b = right;
    const int order = compare_numbers(a->bits, b->bits);
    return order ? order : strcmp(format_name(&a->format).text, format_name(&b->format).text);
}

static int compare_turns(const void *left, const void *right) {
    const int order = compare_numbers(((const format_candidate_t *)left)->sort_key,
                                      ((const format_candidate_t *)right)->sort_key);
    return order ? order : compare_sizes(left, right);
}

/* Code and index bits, then the family. */
static double preference(const encoding_t *axes) {
    const double code_bits = axes->map == MAP_TABLE && axes->bits > 4 ? 8 : axes->bits;
    const int family = axes->map == MAP_AFFINE ? !axes->ternary : axes->map == MAP_FLOAT ? 2 : 3;
    return (axes->sparse ? code_bits / 2 + 1 : code_bits) + family / 16.0;
}

static int compare_preferences(const void *left, const void *right) {
    const int order =
        compare_numbers(preference(&((const format_candidate_t *)left)->format.base),
                        preference(&((const format_candidate_t *)right)->format.base));
    return order ? order : compare_sizes(left, right);
}

static status_t finish(const lister_t *out, int (*order)(const void *, const void *)) {
    if (out->outcome == OK && out->list->items)
        qsort(out->list->items, out->list->count, sizeof(format_candidate_t), order);
    return out->outcome;
}

status_t list_exact_candidates(size_t rows, size_t cols, format_candidates_t *list) {
    lister_t out = {.list = list, .rows = rows, .cols = cols};
    add_grouped(&out, "ternary", 0, "");
    for (unsigned bits = 1; bits <= 8; bits++) {
        add(&out, "lut%u-row", bits);
        if (bits <= 4)
            add_grouped(&out, "lut", bits, "");
        else
            add(&out, "lut%u", bits);
        if (bits >= 2) {
            add_grouped(&out, "int", bits, "");
            add_grouped(&out, "int", bits, "z");
        }
        for (unsigned exponent = 1; bits >= 4 && exponent < bits; exponent++)
            add(&out, "mx-e%um%u", exponent, bits - 1 - exponent);
    }
    static const char *const scalings[] = {"-tensor", "-b128", ""};
    for (size_t i = 0; i < COUNT_OF(scalings); i++) {
        add(&out, "fp8-e4m3%s", scalings[i]);
        add(&out, "fp8-e5m2%s", scalings[i]);
    }
    return finish(&out, compare_preferences);
}

status_t list_fast_candidates(size_t rows, size_t cols, size_t outlier_columns,
                              format_candidates_t *list) {
    lister_t out = {.list = list, .rows = rows, .cols = cols, .outlier_columns = outlier_columns};
    add_grouped(&out, "ternary", 0, "");
    for (unsigned bits = 1; bits <= 4; bits++) {
        add(&out, "lut%u", bits);
        add(&out, "lut%u-row", bits);
        if (bits >= 2) {
            add(&out, "lut%u-g64", bits);
            add_grouped(&out, "int", bits, "");
            add_grouped(&out, "int", bits, "z");
        }
    }
    static const char *const others[] = {"mx-e2m1",  "int6", "int8", "fp8-e4m3",
                                         "fp8-e5m2", "f16",  "bf16", "f32"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        add(&out, "%s", others[i]);
    /* These would tie with int8 in size and beat it in error every time, for a slower kernel. */
    out.last_resort = true;
    for (unsigned group = 128; group >= 32; group /= 2)
        if (group < cols)
            add(&out, "int8-g%u", group);
    return finish(&out, compare_turns);
}

/* Where it ties with the plain format, it takes that one's size for its turn. So it goes before
 * grouped formats, which have slower kernels and do less for a small column. */
status_t add_with_column_scales(format_candidates_t *list, size_t index, size_t rows, size_t cols) {
    const format_candidate_t plain = list->items[index];
    format_t scaled = plain.format;
    scaled.base.column_scaled = true;
    lister_t out = {.list = list, .rows = rows, .cols = cols, .last_resort = true};
    add_format(&out, scaled);
    format_candidate_t *added = &list->items[list->count - 1];
    if (out.outcome == OK && added->bits <= SIZE_TIE_RATIO * plain.bits)
        added->sort_key = SIZE_TIE_RATIO * plain.bits;
    return finish(&out, compare_turns);
}

short_name_t format_candidate_name(const format_t *wanted) {
    short_name_t name = format_name(wanted);
    if (wanted->base.column_scaled)
        name_append(&name, ",column-scales");
    return name;
}

void format_candidates_free(format_candidates_t *list) {
    free(list->items);
    *list = (format_candidates_t){0};
}
