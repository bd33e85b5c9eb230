/* Each kind starts as a Gaussian matrix, is reshaped, and may then be rounded to a format. */
#include "probes/synthetic.h"

#include "base/buffer.h"
#include "base/random.h"
#include "weights/formats/names.h"
#include "weights/quantize/quantize.h"

typedef void reshaper_t(matrix_t *subject, rng_t *random);

static void thin_out(matrix_t *subject, rng_t *random) {
    for (size_t i = 0; i < subject->rows * subject->cols; i++)
        if (random_uniform(random) < 0.9)
            subject->owned[i] = 0;
}

/* Replaces the later rows with mixtures of the first eight. */
static void mix_rows(matrix_t *subject, rng_t *random) {
    const size_t rank = min_size(8, subject->rows), cols = subject->cols;
    memset(subject->owned + rank * cols, 0, (subject->rows - rank) * cols * sizeof(float));
    for (size_t row = rank; row < subject->rows; row++) {
        for (size_t k = 0; k < rank; k++) {
            const float share = random_gaussian(random) / sqrtf((float)rank);
            for (size_t col = 0; col < cols; col++)
                subject->owned[row * cols + col] += share * subject->owned[k * cols + col];
        }
    }
}

static void pick_from_palette(matrix_t *subject, rng_t *random) {
    float palette[16];
    for (size_t i = 0; i < COUNT_OF(palette); i++)
        palette[i] = 0.05f * random_gaussian(random);
    for (size_t i = 0; i < subject->rows * subject->cols; i++)
        subject->owned[i] = palette[random_below(random, COUNT_OF(palette))];
}

static void magnify_columns(matrix_t *subject, rng_t *random) {
    for (size_t col = random_below(random, min_size(subject->cols, 64)); col < subject->cols;
         col += 64)
        for (size_t row = 0; row < subject->rows; row++)
            subject->owned[row * subject->cols + col] *= 60;
}

static const struct {
    const char *name;
    reshaper_t *reshape;
    const char *format;
} kinds[] = {
    {"gaussian", NULL, NULL},
    {"lowrank", mix_rows, NULL},
    {"quantized", NULL, "int4"},
    {"sparse90", thin_out, NULL},
    {"sparse24", NULL, "sparse24-f32"},
    {"palette", pick_from_palette, NULL},
    {"ternary", NULL, "ternary"},
    {"grouped", NULL, "int4-g32z"},
    {"fp8", NULL, "fp8-e4m3"},
    {"mxfp4", NULL, "mx-e2m1"},
    {"outliers", magnify_columns, NULL},
};

const char *synthetic_kind(size_t index) {
    return index < COUNT_OF(kinds) ? kinds[index].name : NULL;
}

static status_t round_to_format(const char *name, matrix_t *subject) {
    format_t wanted;
    TRY(format_parse(name, &wanted));
    SCOPED(quant_source_free) quant_source_t from = {0};
    const matrix_t taken = *subject;
    *subject = (matrix_t){0};
    TRY(quant_source_create(taken, NULL, &from));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(quantize(&from, &wanted, &tensor));
    return encoded_dequantize(&tensor, subject);
}

status_t synthesize(const char *kind, size_t rows, size_t cols, uint64_t seed, matrix_t *out) {
    SCOPED(buffer_free) buffer_t known = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        buffer_printf(&known, i ? ", %s" : "%s", kinds[i].name);
        if (strcmp(kinds[i].name, kind) != 0)
            continue;
        rng_t random = {seed};
        TRY(matrix_create(rows, cols, out));
        for (size_t j = 0; j < rows * cols; j++)
            out->owned[j] = 0.05f * random_gaussian(&random);
        if (kinds[i].reshape)
            kinds[i].reshape(out, &random);
        return kinds[i].format ? round_to_format(kinds[i].format, out) : OK;
    }
    return FAIL(BAD_INPUT, "unknown kind '%s'; use one of %s", kind, buffer_text(&known));
}
