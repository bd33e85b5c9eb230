/* Refuses what other quantizers wrote, so that neither codes nor scales pass for weights. */
#include <fnmatch.h>
#include <string.h>

#include "weights/import/comfy.h"
#include "weights/import/quant_methods.h"

status_t require_known_method(const tensor_file_t *file) {
    static const char *const known[] = {"",       "gptq",         "awq",      "compressed-tensors",
                                        "fp8",    "fbgemm_fp8",   "mxfp8",    "mxfp4",
                                        "bitnet", "bitsandbytes", "modelopt", "auto-round"};
    const char *method = json_text_of(file->quantization, "quant_method");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(method, known[i]) == 0)
            return OK;
    return FAIL(BAD_INPUT,
                "its quant_method, '%s', is not supported; save the model dequantized, or use a "
                "GPTQ, AWQ, AutoRound, compressed-tensors, FP8, ModelOpt, MLX, bitsandbytes, "
                "BitNet or MXFP4 one",
                method);
}

typedef struct {
    const char *glob; /* of a name past its module's stem */
    const char *layout;
} marker_t;

/* The stem of P.scales and of P.weight._scale is "P.", and that of P/scale is "P/". */
static size_t stem_length(const char *name) {
    const char *dot = strrchr(name, '.'), *slash = strrchr(dot ? dot : name, '/');
    const char *last = slash ? slash : dot;
    const size_t length = last ? (size_t)(last + 1 - name) : 0, inner = strlen(".weight.");
    const bool is_nested = length >= inner && strncmp(last + 1 - inner, ".weight.", inner) == 0;
    return is_nested ? length - inner + 1 : length;
}

/* Masks and position numbers have a first dimension of 1, and tables of indices 64 bits. */
static bool holds_codes(const stored_tensor_t *tensor) {
    return tensor->rank >= 2 && tensor->shape[0] > 1 && tensor->type.size < 8 &&
           !dtype_is_float(tensor->type);
}

static const marker_t *find_marker(const marker_t *markers, const char *ending) {
    while (markers->glob && fnmatch(markers->glob, ending, 0) != 0)
        markers++;
    return markers->glob ? markers : NULL;
}

static status_t add_refusal(catalog_t *catalog, const stored_tensor_t *marked, const char *layout) {
    SCOPED(buffer_free) buffer_t name = {0}, reason = {0};
    buffer_printf(&name, "%.*sweight", (int)stem_length(marked->name), marked->name);
    buffer_printf(&reason,
                  "%s shows it to be in %s layout, which is not supported; save the model "
                  "dequantized",
                  marked->name, layout);
    TRY(buffer_status(&name));
    TRY(buffer_status(&reason));
    return catalog_add(catalog, name.data, &(layer_t){.tensors = {marked}, .refusal = reason.data});
}

/* A marker counts only in a module that holds codes: a model of floats may use any names. */
static status_t refuse_marked(catalog_t *catalog, const marker_t *markers) {
    const stored_tensor_t *first = catalog->file->tensors, *end = first + catalog->file->count;
    json_auto_t *is_refused = json_object(); /* by the stem of each module with codes */
    for (const stored_tensor_t *tensor = first; tensor < end; tensor++) {
        const size_t stem = stem_length(tensor->name);
        if (stem && holds_codes(tensor) && !catalog_has_claimed(catalog, tensor) &&
            json_object_setn_new_nocheck(is_refused, tensor->name, stem, json_false()) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
    }
    for (const stored_tensor_t *tensor = first; tensor < end; tensor++) {
        const size_t stem = stem_length(tensor->name);
        if (catalog_has_claimed(catalog, tensor) ||
            !json_is_false(json_object_getn(is_refused, tensor->name, stem)))
            continue;
        const marker_t *marker = find_marker(markers, tensor->name + stem);
        if (marker) {
            TRY(add_refusal(catalog, tensor, marker->layout));
            json_object_setn_new_nocheck(is_refused, tensor->name, stem, json_true());
        }
    }
    for (const stored_tensor_t *tensor = first; tensor < end; tensor++)
        if (json_is_true(json_object_getn(is_refused, tensor->name, stem_length(tensor->name))))
            catalog_claim(catalog, tensor);
    return OK;
}

status_t refuse_unsupported_modules(catalog_t *catalog) {
    static const marker_t markers[] = {{"W_q", "HQQ's"},
                                       {"codebooks", "AQLM's"},
                                       {"weight._data", "quanto's"},
                                       {"q_weight", "EXL2's"},
                                       {"trellis", "EXL3's"},
                                       {"B", "Marlin's"},
                                       {"weight_scales", "EETQ's"},
                                       {"_weight_qdata", "torchao's"},
                                       {"*_weight_scale_2", "ModelOpt's stacked NVFP4"},
                                       {"pre_quant_scale", "ModelOpt's smoothed"},
                                       {"weight_offset", "ModelSlim's"},
                                       {"scale_packed", "the marlin-24"},
                                       {"row_offsets", "the sparse-bitmask"},
                                       {"weight_codebook", "the lut-b"},
                                       {0}};
    return refuse_marked(catalog, markers);
}

status_t refuse_unknown_modules(catalog_t *catalog) {
    static const char unknown[] = "an unknown quantizer's";
    static const marker_t markers[] = {
        {"*scale*", unknown}, {"*zero*", unknown}, {"*absmax", unknown}, {0}};
    return refuse_marked(catalog, markers);
}

status_t refuse_unread_codes(catalog_t *catalog) {
    const tensor_file_t *file = catalog->file;
    const bool is_quantized =
        file->quantization || json_object_get(file->metadata, COMFY_HEADER_KEY);
    for (const stored_tensor_t *codes = file->tensors; codes < file->tensors + file->count; codes++)
        if (!catalog_has_claimed(catalog, codes) && holds_codes(codes) && codes->rank == 2 &&
            name_ends_with(codes->name, "weight") &&
            (is_quantized || find_sibling(file, codes->name, "weight", COMFY_TENSOR)))
            TRY(catalog_add(catalog, codes->name,
                            &(layer_t){.tensors = {codes},
                                       .refusal =
                                           "it holds a quantizer's codes with no scales that "
                                           "are known; if this is one shard of a model, give "
                                           "the model's folder, or else save it dequantized"}));
    return OK;
}
