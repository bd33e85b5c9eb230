/* Sketches a layer's source values. */
#include "pipeline/sketch.h"

#include <inttypes.h>

#include "base/random.h"
#include "gen/generator.h"
#include "weights/formats/half.h"

enum { LANES = 8, TYPE_COUNT = OPSCOPE_BF16 + 1, ROW_SEED = 1, COLUMN_SEED = 2 };

typedef struct {
    double sums[TYPE_COUNT][LANES]; /* by opscope_type */
} sketch_t;

typedef struct {
    const double *row_factors, *column_factors;
    size_t block_rows;
    sketch_t
        *blocks; /* added up in order afterwards, so that the threads do not bear on the sums */
} sketching_t;

static status_t draw_factors(uint64_t seed, size_t count, double **factors) {
    TRY(ALLOCATE(*factors, count));
    rng_t random = {seed};
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = random_bits(&random);
        (*factors)[i] = (0.5 + (double)(bits >> 12) * 0x1p-52) * (bits & 1 ? -1 : 1);
    }
    return OK;
}

static void add_scaled(sketch_t *total, const sketch_t *term, double factor) {
    for (size_t type = 0; type < TYPE_COUNT; type++)
        for (size_t lane = 0; lane < LANES; lane++)
            total->sums[type][lane] += factor * term->sums[type][lane];
}

static sketch_t sketch_row(const float *values, const double *factors, size_t count) {
    sketch_t row = {0};
    for (size_t i = 0; i < count; i++) {
        row.sums[OPSCOPE_F32][i % LANES] += factors[i] * values[i];
        row.sums[OPSCOPE_F16][i % LANES] += factors[i] * f16_to_float(f16_from_float(values[i]));
        row.sums[OPSCOPE_BF16][i % LANES] += factors[i] * bf16_to_float(bf16_from_float(values[i]));
    }
    return row;
}

static status_t sketch_block(void *context, size_t first, const matrix_t *block) {
    const sketching_t *work = context;
    for (size_t i = 0; i < block->rows; i++) {
        const sketch_t row = sketch_row(matrix_row(block, i), work->column_factors, block->cols);
        add_scaled(&work->blocks[first / work->block_rows], &row, work->row_factors[first + i]);
    }
    return OK;
}

static status_t sketch_rows(const row_reader_t *reader, sketch_t *out) {
    AUTO_FREE double *row_factors = NULL, *column_factors = NULL;
    AUTO_FREE sketch_t *blocks = NULL;
    const size_t block_rows = rows_per_block(reader), count = divide_up(reader->rows, block_rows);
    TRY(draw_factors(ROW_SEED, reader->rows, &row_factors));
    TRY(draw_factors(COLUMN_SEED, reader->cols, &column_factors));
    TRY(ALLOCATE(blocks, count));
    TRY(rows_for_each_block(reader, sketch_block,
                            &(sketching_t){row_factors, column_factors, block_rows, blocks}));
    *out = (sketch_t){0};
    for (size_t i = 0; i < count; i++)
        add_scaled(out, &blocks[i], 1);
    return OK;
}

/* In hex, because JSON's numbers are written to 9 digits. */
static status_t add_sums(json_t *members, opscope_type type, const double *sums) {
    SCOPED(buffer_free) buffer_t hex = {0};
    for (size_t lane = 0; lane < LANES; lane++) {
        if (!isfinite(sums[lane]))
            return OK;
        uint64_t bits;
        memcpy(&bits, &sums[lane], sizeof bits);
        buffer_printf(&hex, "%016" PRIx64, bits);
    }
    TRY(buffer_status(&hex));
    if (json_has_text(members, io_type_name(OPSCOPE_F32), buffer_text(&hex)) ||
        json_object_set_new(members, io_type_name(type), json_string(buffer_text(&hex))) == 0)
        return OK;
    return FAIL(SYSTEM_ERROR, "out of memory");
}

static const char *stored_type_name(const opened_layer_t *opened) {
    const dtype_t type = opened->plain.type;
    if (opened_layer_encoded(opened))
        return "quantized";
    if (type.kind == DTYPE_BFLOAT)
        return io_type_name(OPSCOPE_BF16);
    return io_type_name(type.kind == DTYPE_FLOAT && type.size == 2 ? OPSCOPE_F16 : OPSCOPE_F32);
}

status_t sketch_layer(const opened_layer_t *opened, json_t **out) {
    sketch_t total;
    TRY(sketch_rows(&opened->rows, &total));
    json_auto_t *members = json_pack("{s:s}", "stored", stored_type_name(opened));
    for (size_t type = 0; type < TYPE_COUNT; type++)
        TRY(add_sums(members, (opscope_type)type, total.sums[type]));
    *out = json_incref(members);
    return OK;
}
