/* Sketches a layer's source values. */
#include "pipeline/sketch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "gen/generator.h"
#include "weights/formats/half.h"

enum { ROW_SEED = 1, COLUMN_SEED = 2, HEX_DIGITS = 16 };

typedef struct {
    const double *row_factors, *column_factors;
    size_t block_rows;
    sketch_t *blocks; /* summed in order afterwards, so the result is the same on any threads */
} sketch_pass_t;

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
    for (size_t type = 0; type < SKETCH_TYPES; type++)
        for (size_t lane = 0; lane < SKETCH_LANES; lane++)
            total->sums[type][lane] += factor * term->sums[type][lane];
}

static sketch_t sketch_row(const float *values, const double *factors, size_t count) {
    sketch_t row = {0};
    for (size_t i = 0; i < count; i++) {
        row.sums[OPSCOPE_F32][i % SKETCH_LANES] += factors[i] * values[i];
        row.sums[OPSCOPE_F16][i % SKETCH_LANES] +=
            factors[i] * f16_to_float(f16_from_float(values[i]));
        row.sums[OPSCOPE_BF16][i % SKETCH_LANES] +=
            factors[i] * bf16_to_float(bf16_from_float(values[i]));
    }
    return row;
}

static status_t sketch_block(void *context, size_t first, const matrix_t *block) {
    const sketch_pass_t *pass = context;
    for (size_t i = 0; i < block->rows; i++) {
        const sketch_t row = sketch_row(matrix_row(block, i), pass->column_factors, block->cols);
        add_scaled(&pass->blocks[first / pass->block_rows], &row, pass->row_factors[first + i]);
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
                            &(sketch_pass_t){row_factors, column_factors, block_rows, blocks}));
    *out = (sketch_t){0};
    for (size_t i = 0; i < count; i++)
        add_scaled(out, &blocks[i], 1);
    return OK;
}

static const char *stored_type_name(const opened_layer_t *opened) {
    const dtype_t type = opened->plain.type;
    if (opened_layer_encoded(opened))
        return "quantized";
    if (type.kind == DTYPE_BFLOAT)
        return io_type_name(OPSCOPE_BF16);
    return io_type_name(type.kind == DTYPE_FLOAT && type.size == 2 ? OPSCOPE_F16 : OPSCOPE_F32);
}

status_t sketch_layer(const opened_layer_t *opened, sketch_t *out) {
    TRY(sketch_rows(&opened->rows, out));
    snprintf(out->stored_type, sizeof out->stored_type, "%s", stored_type_name(opened));
    return OK;
}

/* In hex, because JSON's numbers are written to 9 digits. False if a sum is not finite. */
static bool write_sums(const double *sums, char *hex) {
    for (size_t lane = 0; lane < SKETCH_LANES; lane++) {
        if (!isfinite(sums[lane]))
            return false;
        uint64_t bits;
        memcpy(&bits, &sums[lane], sizeof bits);
        snprintf(hex + lane * HEX_DIGITS, HEX_DIGITS + 1, "%016" PRIx64, bits);
    }
    return true;
}

json_t *sketch_to_json(const sketch_t *sketch) {
    json_auto_t *entry = json_pack("{s:s}", "stored", sketch->stored_type);
    for (size_t type = 0; type < SKETCH_TYPES; type++) {
        char hex[SKETCH_LANES * HEX_DIGITS + 1];
        if (write_sums(sketch->sums[type], hex) &&
            !json_has_text(entry, io_type_name(OPSCOPE_F32), hex) &&
            json_object_set_new(entry, io_type_name((opscope_type)type), json_string(hex)) != 0)
            return NULL;
    }
    return json_incref(entry);
}

/* Sums that were left out become NaN, and so are left out again. */
static void read_sums(const char *hex, double *sums) {
    const bool is_present = strlen(hex) == (size_t)SKETCH_LANES * HEX_DIGITS;
    for (size_t lane = 0; lane < SKETCH_LANES; lane++) {
        sums[lane] = NAN;
        if (!is_present)
            continue;
        char digits[HEX_DIGITS + 1] = {0};
        memcpy(digits, hex + lane * HEX_DIGITS, HEX_DIGITS);
        const uint64_t bits = strtoull(digits, NULL, 16);
        memcpy(&sums[lane], &bits, sizeof bits);
    }
}

bool sketch_from_json(const json_t *entry, sketch_t *out) {
    for (size_t type = 0; type < SKETCH_TYPES; type++)
        read_sums(json_text_of(entry, io_type_name((opscope_type)type)), out->sums[type]);
    const char *stored_type = json_text_of(entry, "stored");
    snprintf(out->stored_type, sizeof out->stored_type, "%s", stored_type);
    return *stored_type && strlen(stored_type) < sizeof out->stored_type;
}
