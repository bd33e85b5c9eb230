/* Sketches a layer's source values. */
#include "pipeline/sketch.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "base/simd.h"
#include "gen/generator.h"
#include "weights/formats/half.h"

enum { ROW_SEED = 1, COLUMN_SEED = 2, HEX_DIGITS = 16 };
enum { CHUNK = 128 }; /* of a row, which is rounded before it is summed */

typedef struct {
    const double *row_factors, *column_factors;
    size_t block_rows;
    sketch_t *blocks; /* summed in order afterwards, so the result is the same on any threads */
} sketch_pass_t;

static status_t draw_factors(uint64_t seed, size_t count, double **factors) {
    TRY(ALLOCATE(*factors, round_up(count, CHUNK)));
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

/* These two round a finite value as half.h does, but with no branch, so that loops vectorize.
 * Beside the bias, an f32's last place is worth an f16's. The product overflows where f16 does. */
INLINE float round_to_f16(float value) {
    const int32_t binade = (int32_t)float_bits(float_binade(value));
    const int32_t lowest = (int32_t)float_bits(0x1p-14f);
    const uint32_t to_bias = float_bits(0x1.8p13f) - float_bits(1);
    const float bias = float_from_bits((uint32_t)(binade > lowest ? binade : lowest) + to_bias);
    return (value + bias - bias) * 0x1p112f * 0x1p-112f;
}

INLINE float round_to_bf16(float value) {
    const uint32_t bits = float_bits(value);
    return float_from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

/* The sums of one type: lanes 0 to 3, and 4 to 7. */
typedef struct {
    double_lanes_t low, high;
} lane_sums_t;

INLINE void add_products(lane_sums_t *sums, const double *factors, const float *values) {
    sums->low += (double_lanes_t){factors[0], factors[1], factors[2], factors[3]} *
                 lanes_load_f64(values, 4);
    sums->high += (double_lanes_t){factors[4], factors[5], factors[6], factors[7]} *
                  lanes_load_f64(values + 4, 4);
}

/* `factors` has zeros up to a whole number of chunks. */
VECTORIZED_WIDE static sketch_t sketch_row(const float *values, const double *factors,
                                           size_t count) {
    float last[CHUNK] = {0}, as_f16[CHUNK], as_bf16[CHUNK];
    memcpy(last, values + (count - count % CHUNK), count % CHUNK * sizeof *values);
    lane_sums_t sums[SKETCH_TYPES] = {0};
    for (size_t first = 0; first < count; first += CHUNK, factors += CHUNK) {
        const float *exact = count - first < CHUNK ? last : values + first;
        for (size_t i = 0; i < CHUNK; i++) {
            as_f16[i] = round_to_f16(exact[i]);
            as_bf16[i] = round_to_bf16(exact[i]);
        }
        for (size_t i = 0; i < CHUNK; i += SKETCH_LANES) {
            add_products(&sums[OPSCOPE_F32], factors + i, exact + i);
            add_products(&sums[OPSCOPE_F16], factors + i, as_f16 + i);
            add_products(&sums[OPSCOPE_BF16], factors + i, as_bf16 + i);
        }
    }
    sketch_t row = {0};
    _Static_assert(sizeof sums == sizeof row.sums, "two vectors hold a type's sums");
    memcpy(row.sums, sums, sizeof sums);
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
