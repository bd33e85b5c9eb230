/* Checkpoints of bytes: fp8 or int8 with scales, fp8 with none, and ChatGLM's pairs of int4. */
#include <stdio.h>
#include <string.h>

#include "weights/import/quant_methods.h"
#include "weights/import/scaled_codes.h"

/* The FNUZ types too, so that they are refused and not skipped. */
static bool is_any_fp8(const stored_tensor_t *tensor) {
    return strncmp(tensor->type_name, "F8_", strlen("F8_")) == 0 &&
           type_flag_of(tensor) != TYPE_E8M0;
}

static status_t import_bytes(const layer_t *layer, encoded_t *out) {
    const stored_tensor_t tensor = layer_tensor(layer, SCALED_CODES);
    bit_fields_t codes = fields_along_rows(&tensor, layer->params.bits);
    codes.order = codes.bits == 4 ? HIGH_NIBBLE_FIRST : LOW_FIRST;
    codes.is_transposed = layer->transposed;
    codes.is_signed = type_flag_of(&tensor) == TYPE_I8;
    return import_scaled(layer, &codes, false, out);
}

/* Stacks, convolutions and transposed layers follow the conventions of plain numbers. */
static status_t infer_shape_as_plain(const module_t *module, layer_t *out) {
    stored_tensor_t as_bytes = *module->anchor;
    as_bytes.type = dtype_from_name("u8");
    layer_t plain;
    TRY(plain_layer(module->conventions, &as_bytes, true, &plain));
    if (is_flax_kernel(module->conventions, module->anchor) &&
        (plain.tensors[0]->rank != 2 || out->tensors[SCALED_SCALES]))
        return FAIL(BAD_INPUT, "the quantized kernels of Keras and Flax are not supported; save "
                               "the model dequantized");
    memcpy((void *)plain.tensors, (const void *)out->tensors, sizeof plain.tensors);
    *out = plain;
    out->params = (import_params_t){.bits = 8, .group = out->cols, .variant = out->rows};
    return OK;
}

/* DeepSeek's own code calls it P.scale, and ComfyUI P.scale_weight. */
static const stored_tensor_t *take_renamed_scale(const module_t *module) {
    module_t parent;
    if (!module_shorten(module, ".weight", &parent))
        return NULL;
    const stored_tensor_t *scale =
        is_any_fp8(module->anchor) ? module_take(&parent, ".scale") : NULL;
    return scale ? scale : module_take(&parent, ".scale_weight");
}

/* The same tensors, with other meanings. */
static status_t refuse_lookalikes(const module_t *module, const layer_t *out) {
    const type_flag_t codes = type_flag_of(module->anchor);
    const stored_tensor_t *scales = out->tensors[SCALED_SCALES];
    if (codes == TYPE_U8 && tensor_element_count(scales) == 1)
        return FAIL(BAD_INPUT, "it looks like BitNet, where only config.json tells whether the "
                               "scale divides or multiplies; give the model's folder");
    if (codes == TYPE_I8 && (type_flag_of(scales) & TYPE_EXPONENT ||
                             module_find(module, "_scale_inv") || module_method_is(module, "fp8")))
        return FAIL(BAD_INPUT, "FP4 packed in the I8 of an FP8 checkpoint is not supported; save "
                               "the model dequantized");
    /* As a multiplier it would make weights of tens of thousands. */
    if (!module->file->quantization && module_find(module, "_scale_inv") && scales->size &&
        type_flag_of(scales) == TYPE_FLOAT && tensor_float_at(scales, 0) > 64)
        return FAIL(BAD_INPUT,
                    "it looks like GPTQModel's FP8, where only the config tells that the "
                    "scales divide; give the model's folder");
    if (module->anchor->rank == 3 && module_method_is(module, "fbgemm_fp8"))
        return FAIL(BAD_INPUT,
                    "fbgemm_fp8's stacks of experts are not supported; save them dequantized");
    return OK;
}

/* compressed-tensors gives each narrow code a byte, so a larger one must be several. */
static status_t require_stated_bit_width(const module_t *module) {
    enum { SAMPLE = 4096 };
    size_t bits = 0;
    const char *name;
    const json_t *scheme;
    json_object_foreach(json_object_get(module->file->quantization, "config_groups"), name,
                        scheme) {
        const json_t *arguments = json_object_get(scheme, "weights");
        bits = max_size(bits, size_from_json(json_object_get(arguments, "num_bits")));
    }
    for (size_t i = 0; bits && bits < 8 && i < min_size(module->anchor->size, SAMPLE); i++)
        if ((uint8_t)(module->anchor->bytes[i] + (1u << (bits - 1))) >> bits)
            return FAIL(BAD_INPUT,
                        "its config says %zu bits and its bytes hold more, so they are "
                        "packed in a way that is not supported; save the model dequantized",
                        bits);
    return OK;
}

/* ChatGLM stores 4 and 8 bits alike but for the width, which only its config gives. */
static status_t find_bit_width(const module_t *module, layer_t *out) {
    const json_t *config = module->file->config;
    if (type_flag_of(module->anchor) != TYPE_I8)
        return OK;
    TRY(require_stated_bit_width(module));
    if (!config && !module->file->quantization && out->tensors[SCALED_SCALES]->rank == 1 &&
        name_ends_with_any(module->anchor->name,
                           STRING_LIST("query_key_value.weight", "attention.dense.weight",
                                       "self_attention.dense.weight", "dense_h_to_4h.weight",
                                       "dense_4h_to_h.weight")))
        return FAIL(BAD_INPUT, "it looks like ChatGLM, where only config.json tells whether a byte "
                               "holds one weight or two; give the model's folder");
    if (json_number_of(config, "quantization_bit") != 4)
        return OK;
    if (!json_has_text(config, "model_type", "chatglm") || module->anchor->rank != 2 ||
        out->transposed)
        return FAIL(BAD_INPUT, "a quantization_bit of 4 is supported only in ChatGLM's layout; "
                               "save the model dequantized");
    out->cols *= 2;
    out->params.bits = 4;
    return OK;
}

status_t describe_scaled_bytes(const module_t *module, layer_t *out) {
    if (dtype_is_float(module->anchor->type) || module->anchor->rank < 2)
        return OK;
    const stored_tensor_t *renamed = NULL;
    if (!module_find(module, "_scale") && !module_find(module, "_scale_inv") &&
        !(renamed = take_renamed_scale(module)))
        return OK;
    take_scaling(module, "", out);
    if (renamed)
        out->tensors[SCALED_SCALES] = renamed;
    TRY(refuse_lookalikes(module, out));
    TRY(require_tensor(module->anchor, "weight", TYPE_I8 | TYPE_FP8));
    TRY(infer_shape_as_plain(module, out));
    TRY(find_bit_width(module, out));
    TRY(describe_scaling(module, out));
    snprintf(out->origin, sizeof out->origin, "%s, scaled",
             out->params.bits == 4 ? "I4" : module->anchor->type_name);
    out->import = import_bytes;
    return OK;
}

status_t describe_bare_fp8(const module_t *module, layer_t *out) {
    if (!is_any_fp8(module->anchor) || is_auxiliary_tensor(module->anchor) ||
        infer_shape_as_plain(module, out) != OK)
        return OK;
    TRY(require_tensor(module->anchor, "weight", TYPE_FP8));
    if (module->file->quantization)
        TRY(require_tensor(NULL, "scale", TYPE_FLOAT));
    out->import = import_bytes;
    return OK;
}
