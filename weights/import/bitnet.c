/* BitNet, as transformers runs it. A byte holds four rows that are a quarter of the matrix apart;
 * or the file has floats, which are ternary already or become so as the model runs. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "weights/formats/half.h"
#include "weights/import/groups.h"
#include "weights/import/module_regex.h"
#include "weights/import/quant_methods.h"

enum { WEIGHT, SCALE };
enum { DIVIDED, MULTIPLIED, ONLINE };
enum { ROWS_PER_BYTE = 4, LARGEST_CODE = 2 };

typedef struct {
    const layer_t *self;
    double *magnitudes; /* each row's sum */
    float multiplier;
    uint8_t *codes;
} ternary_job_t;

static status_t not_ternary(const layer_t *self, size_t row) {
    return FAIL(BAD_INPUT, "row %zu of %s is not all -1, 0 and 1; repair the checkpoint", row,
                self->tensors[WEIGHT]->name);
}

static status_t unpack_rows(void *context, size_t first, size_t last) {
    const ternary_job_t *job = context;
    const size_t cols = job->self->cols, quarter = job->self->rows / ROWS_PER_BYTE;
    for (size_t row = first; row < last; row++) {
        const uint8_t *bytes = job->self->tensors[WEIGHT]->bytes + row % quarter * cols;
        uint8_t *codes = job->codes + row * cols;
        for (size_t col = 0, shift = row / quarter * 2; col < cols; col++)
            codes[col] = bytes[col] >> shift & 3;
        if (memchr(codes, LARGEST_CODE + 1, cols))
            return not_ternary(job->self, row);
    }
    return OK;
}

static void read_row(const layer_t *self, size_t row, float *values) {
    const stored_tensor_t *weight = self->tensors[WEIGHT];
    elements_to_floats(weight->type, weight->bytes + row * self->cols * weight->type.size,
                       self->cols, values, 1);
}

static status_t sum_rows(void *context, size_t first, size_t last) {
    const ternary_job_t *job = context;
    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, job->self->cols));
    for (size_t row = first; row < last; row++) {
        read_row(job->self, row, values);
        for (size_t col = 0; col < job->self->cols; col++)
            job->magnitudes[row] += fabsf(values[col]);
    }
    return OK;
}

static status_t round_rows(void *context, size_t first, size_t last) {
    const ternary_job_t *job = context;
    const size_t cols = job->self->cols;
    const bool is_online = job->self->params.variant == ONLINE;
    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, cols));
    for (size_t row = first; row < last; row++) {
        read_row(job->self, row, values);
        for (size_t col = 0; col < cols; col++) {
            const float value = values[col] * job->multiplier;
            const int level = (value > 0.5f) - (value < -0.5f);
            if (!is_online && value != (float)level)
                return not_ternary(job->self, row);
            job->codes[row * cols + col] = (uint8_t)(level + 1);
        }
    }
    return OK;
}

/* The mean magnitude, which the model then uses in the weights' own type. */
static status_t find_online_scale(ternary_job_t *job, float *scale) {
    const layer_t *self = job->self;
    AUTO_FREE double *magnitudes = NULL;
    TRY(ALLOCATE(magnitudes, self->rows));
    job->magnitudes = magnitudes;
    TRY(parallel_ranges(self->rows, grain_for(self->cols), sum_rows, job));
    double sum = 0;
    for (size_t row = 0; row < self->rows; row++)
        sum += magnitudes[row];
    if (!isfinite(sum))
        return FAIL(BAD_INPUT, "it holds NaN or infinity; repair the checkpoint");
    job->multiplier = 1 / fmaxf((float)(sum / (double)(self->rows * self->cols)), 1e-5f);
    *scale = 1 / job->multiplier;
    const dtype_t type = self->tensors[WEIGHT]->type;
    if (type.size == 2)
        *scale = type.kind == DTYPE_BFLOAT ? bf16_to_float(bf16_from_float(*scale))
                                           : round_scale(SCALES_F16, *scale);
    return OK;
}

static status_t import_bitnet(const layer_t *self, encoded_t *out) {
    const encoding_t axes = {
        .bits = 2, .map = MAP_AFFINE, .ternary = true, .scaling = SCALE_PER_CHANNEL};
    TRY(create_grouped(self, axes, NULL, out));
    ternary_job_t job = {self, .multiplier = 1, .codes = out->parts[0].codes};
    float scale;
    if (self->params.variant == ONLINE)
        TRY(find_online_scale(&job, &scale));
    else
        scale = piece_number(self->tensors[SCALE], 0);
    for (size_t row = 0; row < self->rows; row++)
        out->parts[0].scales[row] = self->params.variant == DIVIDED ? 1 / scale : scale;
    const bool is_packed = piece_type_of(self->tensors[WEIGHT]) == PIECE_U8;
    return parallel_ranges(self->rows, grain_for(self->cols), is_packed ? unpack_rows : round_rows,
                           &job);
}

/* Linear layers are converted, but for those listed; with no list, but for the output's. Only its
 * name tells an embedding from a linear layer. */
static status_t is_converted(const module_t *at, bool *converted) {
    const json_t *left_out = json_object_get(at->file->quantization, "modules_to_not_convert");
    AUTO_FREE char *name = NULL;
    TRY(module_name(at, &name));
    bool is_left_out =
        strstr(name, "embed") || (!json_is_array(left_out) && strstr(name, "lm_head"));
    for (size_t i = 0; !is_left_out && i < json_array_size(left_out); i++) {
        const char *pattern = json_string_value(json_array_get(left_out, i));
        if (pattern)
            TRY(module_regex_match(pattern, REGEX_AT_START, name, &is_left_out));
        if (pattern && !is_left_out)
            TRY(module_regex_match(pattern, REGEX_AT_END, name, &is_left_out));
    }
    *converted = !is_left_out;
    return OK;
}

static status_t find_variant(const json_t *config, size_t *variant) {
    const char *linear_class = json_text_of(config, "linear_class");
    const bool is_online = strcmp(json_text_of(config, "quantization_mode"), "online") == 0;
    if (strcmp(linear_class, "autobitlinear") == 0)
        *variant = is_online ? ONLINE : MULTIPLIED;
    else if (!*linear_class || strcmp(linear_class, "bitlinear") == 0)
        *variant = DIVIDED;
    else
        return FAIL(BAD_INPUT,
                    "BitNet's linear_class '%s' is unknown; use bitlinear or autobitlinear",
                    linear_class);
    return OK;
}

status_t describe_bitnet(const module_t *at, layer_t *out) {
    if (!module_method_is(at, "bitnet") || at->anchor->rank < 2)
        return OK;
    const stored_tensor_t *scale = out->tensors[SCALE] = module_take(at, "weight_scale");
    const bool is_packed = piece_type_of(at->anchor) == PIECE_U8;
    TRY(find_variant(at->file->quantization, &out->params.variant));
    const bool is_online = out->params.variant == ONLINE;
    bool converted = scale || is_packed;
    if (is_online)
        TRY(is_converted(at, &converted));
    if (!converted)
        return OK;
    TRY(REQUIRE_SHAPE(at->anchor, "weight", is_online ? PIECE_FLOAT : PIECE_FLOAT | PIECE_U8,
                      ANY_EXTENT, ANY_EXTENT));
    if (!is_online)
        TRY(require_piece(scale, "weight_scale", PIECE_FLOAT));
    if (!is_online && tensor_element_count(scale) != 1)
        return misshapen(scale);
    out->rows = at->anchor->shape[0] * (is_packed ? ROWS_PER_BYTE : 1);
    out->cols = at->anchor->shape[1];
    snprintf(out->origin, sizeof out->origin, is_online ? "BitNet, online" : "BitNet");
    out->import = import_bitnet;
    return OK;
}
