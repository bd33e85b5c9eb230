/* AWQ, at 4 bits. GEMM packs a K x N matrix along N, shuffled within words; GEMV packs an N x K
 * one along K, and pads its rows of scales and zero points. */
#include <stdio.h>
#include <strings.h>

#include "weights/import/bit_fields.h"
#include "weights/import/groups.h"
#include "weights/import/quant_methods.h"

enum { CODES, ZEROS, SCALES };
enum { GEMM, GEMV };
enum { BITS = 4, PER_WORD = 8 };

static bit_fields_t awq_fields(const layer_t *layer, size_t tensor_index) {
    bit_fields_t fields = fields_along_rows(layer->tensors[tensor_index], BITS);
    fields.is_transposed = layer->params.variant == GEMM;
    fields.order = fields.is_transposed ? EVENS_FIRST : LOW_FIRST;
    return fields;
}

static status_t import_awq(const layer_t *layer, encoded_t *out) {
    encoding_t encoding = grouped_integer_encoding(BITS, layer->params.group, layer->cols);
    encoding.offsets = OFFSETS_ZERO_POINT;
    TRY(create_grouped(layer, encoding, NULL, out));
    part_t *part = &out->parts[0];
    const bit_fields_t codes = awq_fields(layer, CODES), zeros = awq_fields(layer, ZEROS);
    const size_t pitch = layer->tensors[SCALES]->shape[1];
    const scale_grid_t scales = {*layer->tensors[SCALES], 1, layer->params.group,
                                 codes.is_transposed ? 1 : pitch, codes.is_transposed ? pitch : 1};
    TRY(copy_codes(&codes, part));
    TRY(broadcast_scale_grid(&scales, &part->shape, part->scales));
    copy_zero_points(&zeros, part);
    simplify_storage(out);
    return OK;
}

/* Groups are always whole. */
static status_t infer_gemm_shape(layer_t *out) {
    const stored_tensor_t *codes = out->tensors[CODES], *scales = out->tensors[SCALES];
    out->rows = codes->shape[1] * PER_WORD;
    out->cols = codes->shape[0];
    out->params.group = out->cols / scales->shape[0];
    return scales->shape[1] == out->rows && out->cols % scales->shape[0] == 0
               ? OK
               : fail_shape_mismatch(scales);
}

/* The padding hides how many groups there are. A infer_group_size of -1 is the row. */
static status_t infer_gemv_shape(const json_t *config, layer_t *out) {
    const stored_tensor_t *codes = out->tensors[CODES], *scales = out->tensors[SCALES];
    const json_t *stated = json_object_get(config, "group_size");
    out->rows = codes->shape[0];
    out->cols = codes->shape[1] * PER_WORD;
    const size_t group = json_integer_value(stated) == -1 ? out->cols : size_from_json(stated);
    if (!group)
        return FAIL(BAD_INPUT, "AWQ's GEMV layout needs a group_size; add it to the config");
    out->params = (import_params_t){.group = group, .variant = GEMV};
    return scales->shape[0] == out->rows && scales->shape[1] >= divide_up(out->cols, group)
               ? OK
               : fail_shape_mismatch(scales);
}

static const char *version_of(const json_t *config) {
    const char *version = json_text_of(config, "version");
    if (strcasecmp(json_text_of(config, "backend"), "llm-awq") == 0)
        return "llm-awq";
    return *version ? version : json_text_of(config, "format");
}

/* GPTQ has the same names, and as many columns of codes as of scales. */
static bool looks_like_gemm(const stored_tensor_t *codes, const stored_tensor_t *scales) {
    return scales && codes->rank == 2 && scales->rank == 2 &&
           saturating_product(codes->shape[1], PER_WORD) == scales->shape[1];
}

status_t describe_awq(const module_t *module, layer_t *out) {
    if (!module_method_is(module, "awq") &&
        !looks_like_gemm(module->anchor, module_find(module, "scales")))
        return OK;
    const stored_tensor_t *zeros = out->tensors[ZEROS] = module_take(module, "qzeros");
    const stored_tensor_t *scales = out->tensors[SCALES] = module_take(module, "scales");
    const char *version = version_of(module->file->quantization);
    const bool is_gemv = strcasecmp(version, "gemv") == 0;
    if (*version && !is_gemv && strcasecmp(version, "gemm") != 0)
        return FAIL(BAD_INPUT, "AWQ's '%s' layout is not supported; save it as gemm or gemv",
                    version);
    TRY(REQUIRE_SHAPE(module->anchor, "qweight", TYPE_I32, ANY_EXTENT, ANY_EXTENT));
    TRY(REQUIRE_SHAPE(scales, "scales", TYPE_FLOAT, ANY_EXTENT, ANY_EXTENT));
    TRY(is_gemv ? infer_gemv_shape(module->file->quantization, out) : infer_gemm_shape(out));
    TRY(REQUIRE_SHAPE(zeros, "qzeros", TYPE_I32, scales->shape[0],
                      divide_up(scales->shape[1], PER_WORD)));
    TRY(require_group(out->params.group, out->cols));
    snprintf(out->origin, sizeof out->origin, "AWQ 4-bit");
    out->import = import_awq;
    return OK;
}
