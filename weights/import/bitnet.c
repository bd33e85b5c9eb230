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
enum { ROWS_PER_BYTE = 4, MAX_CODE = 2 };

typedef struct {
    const layer_t *layer;
    double *magnitudes; /* each row's sum */
    float multiplier;
    uint8_t *codes;
} ternary_job_t;

static status_t not_ternary(const layer_t *layer, size_t row) {
    return FAIL(BAD_INPUT, "row %zu of %s is not all -1, 0 and 1; repair the checkpoint", row,
                layer->tensors[WEIGHT]->name);
}

static status_t unpack_rows(void *context, size_t first, size_t last) {
    const ternary_job_t *job = context;
    const size_t cols = job->layer->cols, quarter = job->layer->rows / ROWS_PER_BYTE;
    for (size_t row = first; row < last; row++) {
        const uint8_t *bytes = job->layer->tensors[WEIGHT]->bytes + row % quarter * cols;
        uint8_t *codes = job->codes + row * cols;
        for (size_t col = 0, shift = row / quarter * 2; col < cols; col++)
            codes[col] = bytes[col] >> shift & 3;
        if (memchr(codes, MAX_CODE + 1, cols))
            return not_ternary(job->layer, row);
    }
    return OK;
}

static void read_row(const layer_t *layer, size_t row, float *values) {
    const stored_tensor_t *weight = layer->tensors[WEIGHT];
    elements_to_floats(weight->type, weight->bytes + row * layer->cols * weight->type.size,
                       layer->cols, values, 1);
}

static status_t sum_rows(void *context, size_t first, size_t last) {
    const ternary_job_t *job = context;
    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, job->layer->cols));
    for (size_t row = first; row < last; row++) {
        read_row(job->layer, row, values);
        for (size_t col = 0; col < job->layer->cols; col++)
            job->magnitudes[row] += fabsf(values[col]);
    }
    return OK;
}

static status_t round_rows(void *context, size_t first, size_t last) {
    const ternary_job_t *job = context;
    const size_t cols = job->layer->cols;
    const bool is_online = job->layer->params.variant == ONLINE;
    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, cols));
    for (size_t row = first; row < last; row++) {
        read_row(job->layer, row, values);
        for (size_t col = 0; col < cols; col++) {
            const float value = values[col] * job->multiplier;
            const int level = (value > 0.5f) - (value < -0.5f);
            if (!is_online && value != (float)level)
                return not_ternary(job->layer, row);
            job->codes[row * cols + col] = (uint8_t)(level + 1);
        }
    }
    return OK;
}

/* The mean magnitude, which the model then uses in the weights' own type. */
static status_t find_online_scale(ternary_job_t *job, float *scale) {
    const layer_t *layer = job->layer;
    AUTO_FREE double *magnitudes = NULL;
    TRY(ALLOCATE(magnitudes, layer->rows));
    job->magnitudes = magnitudes;
    TRY(parallel_ranges(layer->rows, grain_for(layer->cols), sum_rows, job));
    double sum = 0;
    for (size_t row = 0; row < layer->rows; row++)
        sum += magnitudes[row];
    if (!isfinite(sum))
        return FAIL(BAD_INPUT, "it holds NaN or infinity; repair the checkpoint");
    job->multiplier = 1 / fmaxf((float)(sum / (double)(layer->rows * layer->cols)), 1e-5f);
    *scale = 1 / job->multiplier;
    const dtype_t type = layer->tensors[WEIGHT]->type;
    if (type.size == 2)
        *scale = type.kind == DTYPE_BFLOAT ? bf16_to_float(bf16_from_float(*scale))
                                           : round_scale(SCALES_F16, *scale);
    return OK;
}

static status_t import_bitnet(const layer_t *layer, encoded_t *out) {
    const encoding_t encoding = {
        .bits = 2, .map = MAP_AFFINE, .ternary = true, .scaling = SCALE_PER_CHANNEL};
    TRY(create_grouped(layer, encoding, NULL, out));
    ternary_job_t job = {layer, .multiplier = 1, .codes = out->parts[0].codes};
    float scale;
    if (layer->params.variant == ONLINE)
        TRY(find_online_scale(&job, &scale));
    else
        scale = tensor_float_at(layer->tensors[SCALE], 0);
    for (size_t row = 0; row < layer->rows; row++)
        out->parts[0].scales[row] = layer->params.variant == DIVIDED ? 1 / scale : scale;
    const bool is_packed = type_flag_of(layer->tensors[WEIGHT]) == TYPE_U8;
    return parallel_ranges(layer->rows, grain_for(layer->cols),
                           is_packed ? unpack_rows : round_rows, &job);
}

/* Linear layers are converted, but for those listed; with no list, but for the output's. Only its
 * name tells an embedding from a linear layer. */
static status_t is_converted(const module_t *module, bool *converted) {
    const json_t *left_out = json_object_get(module->file->quantization, "modules_to_not_convert");
    AUTO_FREE char *name = NULL;
    TRY(module_name(module, &name));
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

status_t describe_bitnet(const module_t *module, layer_t *out) {
    if (!module_method_is(module, "bitnet") || module->anchor->rank < 2)
        return OK;
    const stored_tensor_t *scale = out->tensors[SCALE] = module_take(module, "weight_scale");
    const bool is_packed = type_flag_of(module->anchor) == TYPE_U8;
    TRY(find_variant(module->file->quantization, &out->params.variant));
    const bool is_online = out->params.variant == ONLINE;
    bool converted = scale || is_packed;
    if (is_online)
        TRY(is_converted(module, &converted));
    if (!converted)
        return OK;
    TRY(REQUIRE_SHAPE(module->anchor, "weight", is_online ? TYPE_FLOAT : TYPE_FLOAT | TYPE_U8,
                      ANY_EXTENT, ANY_EXTENT));
    if (!is_online)
        TRY(require_tensor(scale, "weight_scale", TYPE_FLOAT));
    if (!is_online && tensor_element_count(scale) != 1)
        return fail_shape_mismatch(scale);
    out->rows = module->anchor->shape[0] * (is_packed ? ROWS_PER_BYTE : 1);
    out->cols = module->anchor->shape[1];
    snprintf(out->origin, sizeof out->origin, is_online ? "BitNet, online" : "BitNet");
    out->import = import_bitnet;
    return OK;
}
