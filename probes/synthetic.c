/* Each kind starts as a Gaussian matrix, is transformed, and may then be quantized to a format. */
#include "probes/synthetic.h"

#include "base/buffer.h"
#include "base/random.h"
#include "weights/formats/names.h"
#include "weights/quantize/quantize.h"

typedef void transform_t(matrix_t *matrix, rng_t *rng);

static void prune_randomly(matrix_t *matrix, rng_t *rng) {
    for (size_t i = 0; i < matrix->rows * matrix->cols; i++)
        if (random_uniform(rng) < 0.9)
            matrix->owned[i] = 0;
}

/* Replaces the later rows with mixtures of the first eight. */
static void make_low_rank(matrix_t *matrix, rng_t *rng) {
    const size_t rank = min_size(8, matrix->rows), cols = matrix->cols;
    memset(matrix->owned + rank * cols, 0, (matrix->rows - rank) * cols * sizeof(float));
    for (size_t row = rank; row < matrix->rows; row++) {
        for (size_t k = 0; k < rank; k++) {
            const float coefficient = random_gaussian(rng) / sqrtf((float)rank);
            for (size_t col = 0; col < cols; col++)
                matrix->owned[row * cols + col] += coefficient * matrix->owned[k * cols + col];
        }
    }
}

static void pick_from_palette(matrix_t *matrix, rng_t *rng) {
    float palette[16];
    for (size_t i = 0; i < COUNT_OF(palette); i++)
        palette[i] = 0.05f * random_gaussian(rng);
    for (size_t i = 0; i < matrix->rows * matrix->cols; i++)
        matrix->owned[i] = palette[random_below(rng, COUNT_OF(palette))];
}

static void add_outlier_columns(matrix_t *matrix, rng_t *rng) {
    for (size_t col = random_below(rng, min_size(matrix->cols, 64)); col < matrix->cols; col += 64)
        for (size_t row = 0; row < matrix->rows; row++)
            matrix->owned[row * matrix->cols + col] *= 60;
}

static const struct {
    const char *name;
    transform_t *transform;
    const char *format;
} kinds[] = {
    {"gaussian", NULL, NULL},
    {"lowrank", make_low_rank, NULL},
    {"quantized", NULL, "int4"},
    {"sparse90", prune_randomly, NULL},
    {"sparse24", NULL, "sparse24-f32"},
    {"palette", pick_from_palette, NULL},
    {"ternary", NULL, "ternary"},
    {"grouped", NULL, "int4-g32z"},
    {"fp8", NULL, "fp8-e4m3"},
    {"mxfp4", NULL, "mx-e2m1"},
    {"outliers", add_outlier_columns, NULL},
};

const char *synthetic_kind(size_t index) {
    return index < COUNT_OF(kinds) ? kinds[index].name : NULL;
}

static status_t round_to_format(const char *name, matrix_t *matrix) {
    format_t format;
    TRY(format_parse(name, &format));
    SCOPED(quant_source_free) quant_source_t source = {0};
    const matrix_t weights = *matrix;
    *matrix = (matrix_t){0};
    TRY(quant_source_create(weights, NULL, &source));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(quantize(&source, &format, &tensor));
    return encoded_dequantize(&tensor, matrix);
}

status_t synthesize(const char *kind, size_t rows, size_t cols, uint64_t seed, matrix_t *out) {
    SCOPED(buffer_free) buffer_t known = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        buffer_printf(&known, i ? ", %s" : "%s", kinds[i].name);
        if (strcmp(kinds[i].name, kind) != 0)
            continue;
        rng_t rng = {seed};
        TRY(matrix_create(rows, cols, out));
        for (size_t j = 0; j < rows * cols; j++)
            out->owned[j] = 0.05f * random_gaussian(&rng);
        if (kinds[i].transform)
            kinds[i].transform(out, &rng);
        return kinds[i].format ? round_to_format(kinds[i].format, out) : OK;
    }
    return FAIL(BAD_INPUT, "unknown kind '%s'; use one of %s", kind, buffer_text(&known));
}
