/* Copies between ggml's blocks and a host's matrix. Each task takes a few panels, one at a time,
 * through arrays that stay in its cache. */
#include <math.h>

#include "base/simd.h"
#include "libpack/matrix.h"
#include "weights/formats/ggml_blocks.h"
#include "weights/formats/half.h"
#include "weights/formats/names.h"
#include "weights/layout/panels.h"

/* Enough to hide the cost of a task's arrays. */
enum { MIN_TASK_PANELS = 8, MIN_TASK_WEIGHTS = 1 << 18 };

/* Kernels that fold a power-of-two scale into bf16 values have room for no more. */
#define MAX_POWER_OF_TWO_SCALE 0x1p95f

typedef struct {
    host_matrix_t matrix;
    const ggml_type_t *type;
    uint8_t *blocks;
    bool packing; /* from the blocks to the matrix */
} ggml_job_t;

/* The bits of the largest magnitude, where a NaN is the largest of all. */
VECTORIZED static uint32_t largest_magnitude(const void *floats, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, (const uint8_t *)floats + i * sizeof bits, sizeof bits);
        largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
    }
    return (uint32_t)largest;
}

static bool are_finite(const void *floats, size_t count) {
    return largest_magnitude(floats, count) < float_bits(INFINITY);
}

VECTORIZED static bool are_finite_halves(const uint16_t *halves, size_t count, uint16_t exponent) {
    uint16_t found = 0;
    for (size_t i = 0; i < count; i++)
        found |= (halves[i] & exponent) == exponent;
    return !found;
}

/* Our exponent 0 is a scale of zero, and ggml's is 2^-127. It gives that to blocks of zeros. */
VECTORIZED static bool loses_tiny_weights(const part_t *part, size_t groups) {
    int has_zero_scale = 0;
    for (size_t i = 0; i < groups; i++)
        has_zero_scale |= part->scales[i] == 0;
    const size_t size = part->shape.encoding.group;
    const unsigned magnitude = (1u << (part->shape.encoding.bits - 1)) - 1;
    for (size_t i = 0; has_zero_scale && i < groups; i++)
        for (size_t j = 0; part->scales[i] == 0 && j < size; j++)
            if (part->codes[i * size + j] & magnitude)
                return true;
    return false;
}

/* What the first `rows` of the arrays have that the storage or its kernels cannot take, or NULL. */
static const char *find_unsupported(const part_t *part, size_t rows) {
    const encoding_t *encoding = &part->shape.encoding;
    const size_t weights = rows * part->shape.k, groups = rows * groups_per_row(&part->shape);
    const size_t supers = rows * super_blocks_per_row(&part->shape);
    if (is_wide_float(encoding)) {
        const bool is_finite =
            encoding->bits == 32
                ? are_finite(part->codes, weights)
                : are_finite_halves((const uint16_t *)part->codes, weights,
                                    encoding->exponent_bits == 5 ? 0x7c00 : 0x7f80);
        return is_finite ? NULL : "a weight that is not finite";
    }
    if (!are_finite(supers ? part->super_scales : part->scales, supers ? supers : groups) ||
        (part->offsets &&
         !are_finite(supers ? part->super_offsets : part->offsets, supers ? supers : groups)))
        return "a scale or an offset that is not finite";
    if (encoding->map == MAP_FLOAT && encoding->bits == 8 &&
        (memchr(part->codes, 0x7f, weights) || memchr(part->codes, 0xff, weights)))
        return "a weight that is not finite";
    if (encoding->ternary && memchr(part->codes, 3, weights))
        return "the code 3, which is not ternary";
    if (encoding->scale_type != SCALES_POWER_OF_TWO)
        return NULL;
    if (largest_magnitude(part->scales, groups) > float_bits(MAX_POWER_OF_TWO_SCALE))
        return "a scale above 2^95";
    return loses_tiny_weights(part, groups) ? "weights with a scale of 2^-127" : NULL;
}

static status_t transfer_panel(const ggml_job_t *job, const encoded_t *tensor, size_t index,
                               size_t first) {
    const host_matrix_t *matrix = &job->matrix;
    const part_t *part = &tensor->parts[0];
    const size_t rows = min_size(PANEL_N, matrix->rows - first), top = index * matrix->rows + first;
    uint8_t *blocks = job->blocks + top * ggml_row_bytes(job->type, matrix->cols);
    uint8_t *bytes = matrix_start(matrix, index);
    if (job->packing) {
        ggml_unpack_rows(job->type, false, blocks, 0, rows, part);
        const char *unsupported = find_unsupported(part, rows);
        if (unsupported)
            return FAIL(UNAVAILABLE, "rows %zu to %zu of the %s tensor have %s", top,
                        top + rows - 1, job->type->name, unsupported);
    }
    if (first == 0 || !job->packing)
        transfer_panel_shared(job->packing, tensor, bytes);
    transfer_panel_rows(job->packing, tensor, first, first + rows, bytes);
    return job->packing ? OK : ggml_pack_rows(job->type, part, rows, blocks);
}

/* Panels are numbered through the stack. */
static status_t transfer_panels(void *context, size_t first, size_t last) {
    const ggml_job_t *job = context;
    const size_t panels = divide_up(job->matrix.rows, PANEL_N);
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(ggml_create_encoded(job->type, job->matrix.rows, job->matrix.cols, PANEL_N, &tensor));
    for (size_t panel = first; panel < last; panel++)
        TRY(transfer_panel(job, &tensor, panel / panels, panel % panels * PANEL_N));
    return OK;
}

static status_t transfer_stack(void *context) {
    const host_matrix_t *matrix = &((const ggml_job_t *)context)->matrix;
    const size_t grain =
        max_size(MIN_TASK_PANELS, divide_up(MIN_TASK_WEIGHTS, PANEL_N * matrix->cols));
    return parallel_ranges(matrix->count * divide_up(matrix->rows, PANEL_N), grain, transfer_panels,
                           context);
}

static status_t find_type(const char *name, ggml_job_t *job) {
    if (!name || !job->blocks)
        return FAIL(BAD_INPUT, "`%s` is a null pointer", name ? "blocks" : "type");
    const ggml_type_t *type = job->type = ggml_find_type(name);
    if (!type)
        return FAIL(UNAVAILABLE, "ggml's type %s is not supported", name);
    const short_name_t storage = format_storage_name(&job->matrix.storage);
    if (strcmp(storage.text, type->storage) != 0)
        return FAIL(BAD_INPUT, "%s goes with the storage %s, not with %s", type->name,
                    type->storage, storage.text);
    if (job->matrix.cols % type->block_size)
        return FAIL(BAD_INPUT, "rows of %zu are not whole %s blocks of %zu", job->matrix.cols,
                    type->name, type->block_size);
    return OK;
}

static opscope_status transfer_ggml(bool packing, const opscope_matrix *matrix, const char *type,
                                    void *blocks, const opscope_pack_options *options) {
    ggml_job_t job = {.blocks = blocks, .packing = packing};
    opscope_pack_options full_options;
    OPSCOPE_TRY(read_host_matrix(matrix, &job.matrix));
    OPSCOPE_TRY(read_pack_options(options, &full_options));
    OPSCOPE_TRY(to_public_status(find_type(type, &job)));
    return to_public_status(run_with_options(&full_options, transfer_stack, &job));
}

const char *opscope_ggml_storage(const char *type) {
    const ggml_type_t *found = type ? ggml_find_type(type) : NULL;
    return found ? found->storage : NULL;
}

opscope_status opscope_matrix_from_ggml(const opscope_matrix *matrix, const char *type,
                                        const void *blocks, const opscope_pack_options *options) {
    return transfer_ggml(true, matrix, type, (void *)blocks, options);
}

opscope_status opscope_matrix_to_ggml(const opscope_matrix *matrix, const char *type, void *blocks,
                                      const opscope_pack_options *options) {
    return transfer_ggml(false, matrix, type, blocks, options);
}
