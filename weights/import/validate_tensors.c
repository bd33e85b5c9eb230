/* Accounts for the tensors in a layer's module that its importer did not take. Beside codes, each
 * must be known to be harmless. Floats may have any neighbours but those known to change them. */
#include <math.h>
#include <string.h>

#include "weights/formats/half.h"
#include "weights/import/comfy.h"
#include "weights/import/module.h"
#include "weights/import/validate.h"

enum { MAX_MODULE_DEPTH = 8 }; /* bounds the work for names that nest within one another */

/* Biases, the ranges of activations and of the cache, and what is a layer of its own. */
static const char *const harmless[] = {
    "bias",
    "*[._]bias",
    "@(input|output|act|activation|q|k|v|kv|prob)_@(scale|global_scale|scale_ub|zero_point)",
    "scale_input",
    "@(input|weight|output)_quantizer._amax",
    "_extra_state",
    COMFY_TENSOR,
    "scaled_fp8",
    "rms_norm.weight", /* BitNet's, which comes before the layer as any norm does */
    "lora_[ab]",
    NULL};

/* Training state, and the adapted layer itself. */
static const char *const harmless_in_adapters[] = {
    "weight", "weight_*", "base_layer.*", "diff_b", "lora_@(velora_embed|monteclora_sampler)*",
    NULL};

/* Rotations, smoothing scales and permutations, which the model applies around the matrix. */
static const char *const transforms[] = {
    "*pre_quant_scale*",
    "*smooth*",
    "*channel_scale*",
    "*awq_scale*",
    "*hadamard*",
    "had_*",
    "*rotat*",
    "*rot_mat*",
    "*_input.weight",
    "*_output.weight",
    "@(rot|transform|transform.weight|SU|SV|suh|svh|perm|input_perm|q_perm|q_invperm)",
    NULL};

static int compare_names(const void *left, const void *right) {
    return strcmp((*(const stored_tensor_t *const *)left)->name,
                  (*(const stored_tensor_t *const *)right)->name);
}

status_t module_index_create(const catalog_t *catalog, module_index_t *out) {
    const tensor_file_t *file = catalog->file;
    out->catalog = catalog;
    TRY(ALLOCATE(out->sorted, file->count));
    for (size_t i = 0; i < file->count; i++)
        out->sorted[i] = &file->tensors[i];
    qsort((void *)out->sorted, file->count, sizeof *out->sorted, compare_names);
    return OK;
}

void module_index_free(module_index_t *index) {
    free((void *)index->sorted);
}

/* The index of the first name that does not sort before `prefix`. */
static size_t lower_bound(const module_index_t *index, const char *prefix) {
    size_t low = 0, high = index->catalog->file->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(index->sorted[middle]->name, prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Codes that were only widened are still integers, or have fp8's few bits. Weights that merely kept
 * the scale with which they are to be rounded are not. */
static bool are_widened_codes(const stored_tensor_t *values, const stored_tensor_t *scale) {
    enum { SAMPLE = 4096, BELOW_FP8 = (1 << 20) - 1 };
    const float first =
        dtype_is_float(scale->type) && scale->size ? tensor_float_at(scale, 0) : NAN;
    bool are_codes = first != 0 && first != 1, has_large = false;
    for (size_t i = 0; are_codes && i < min_size(tensor_element_count(values), SAMPLE); i++) {
        const float value = tensor_float_at(values, i);
        are_codes = value == rintf(value) || !(float_bits(value) & BELOW_FP8);
        has_large |= fabsf(value) >= 1;
    }
    return are_codes && has_large;
}

static bool changes_floats(const catalog_t *catalog, const layer_t *layer,
                           const stored_tensor_t *sibling, const char *ending) {
    if (name_matches_any(ending, STRING_LIST("scale_weight")) ||
        (catalog->file->is_gguf && name_matches_any(ending, STRING_LIST("scale"))))
        return true;
    return name_matches_any(ending, STRING_LIST("?(weight_)scale?(s|_inv)")) &&
           are_widened_codes(layer->tensors[0], sibling);
}

static bool is_accounted_for(const catalog_t *catalog, const layer_t *layer,
                             const stored_tensor_t *sibling, const char *ending) {
    /* A range has one number, and smoothing one for each column. */
    const bool is_smoothing =
        !layer->slices && layer->cols > 1 && tensor_element_count(sibling) == layer->cols &&
        name_matches_any(ending, STRING_LIST("@(input|act|activation)_scale?(s)", "scale_input"));
    if (sibling == layer->tensors[0] || is_disregarded(catalog, sibling->name))
        return true;
    if (name_matches_any(ending, STRING_LIST("*_weight_input.weight", "*_weight_output.weight")))
        return true; /* compressed-tensors has fused these */
    if (is_smoothing || name_matches_any(ending, transforms))
        return false;
    if (catalog_has_claimed(catalog, sibling) || name_matches_any(ending, harmless) ||
        (catalog->file->is_gguf && name_ends_with(sibling->name, "ffn_gate_inp.scale")))
        return true;
    if (layer->quant_method == QUANT_METHOD_LORA)
        return name_matches_any(ending, harmless_in_adapters) ||
               (strchr(ending, '.') && !strstr(ending, "lora"));
    return layer_is_float(layer) && !changes_floats(catalog, layer, sibling, ending);
}

static bool is_within_depth(const char *ending, size_t depth) {
    for (; (ending = strpbrk(ending, "./")); ending++)
        if (depth-- == 0)
            return false;
    return true;
}

static status_t not_understood(const stored_tensor_t *sibling) {
    return FAIL(
        BAD_INPUT,
        "%s beside it is not understood, and may rotate, scale or add to it; save the model "
        "dequantized with that folded in, or if it does not, give --disregard '%s'",
        sibling->name, sibling->name);
}

/* Names that go more than `depth` modules further down are not this one's. */
static status_t check_prefix(const module_index_t *index, const layer_t *layer, const char *prefix,
                             size_t depth) {
    const size_t length = strlen(prefix);
    for (size_t i = lower_bound(index, prefix); i < index->catalog->file->count; i++) {
        const stored_tensor_t *sibling = index->sorted[i];
        if (strncmp(sibling->name, prefix, length) != 0)
            break;
        if (is_within_depth(sibling->name + length, depth) &&
            !is_accounted_for(index->catalog, layer, sibling,
                              to_dotted_name(sibling->name + length).text))
            return not_understood(sibling);
    }
    return OK;
}

/* Codes that are in no module, as an .npz has them, may go with any scales that are in none. */
static status_t refuse_loose_scales(const catalog_t *catalog, const layer_t *layer) {
    const char *name = layer->tensors[0]->name;
    if (layer_is_float(layer) || layer->quant_method == QUANT_METHOD_LORA || strpbrk(name, "./"))
        return OK;
    for (const char *const *leaf = STRING_LIST("scale", "scales", "zeros", "zero_point", "absmax");
         *leaf; leaf++) {
        SCOPED(buffer_free) buffer_t suffixed = {0};
        buffer_printf(&suffixed, "%s_%s", name, *leaf);
        TRY(buffer_status(&suffixed));
        const stored_tensor_t *sibling = tensor_file_find(catalog->file, suffixed.data);
        sibling = sibling ? sibling : tensor_file_find(catalog->file, *leaf);
        if (sibling && sibling != layer->tensors[0] && !catalog_has_claimed(catalog, sibling) &&
            !is_disregarded(catalog, sibling->name))
            return not_understood(sibling);
    }
    return OK;
}

/* PyTorch works these weights out on each call: from a mask, a spectral norm, or any code. */
static status_t refuse_parametrized(const catalog_t *catalog, const layer_t *layer) {
    const char *name = layer->tensors[0]->name;
    if (layer->quant_method != QUANT_METHOD_NONE || layer->tensors[PLAIN_MAGNITUDES] ||
        is_disregarded(catalog, name) ||
        !(name_ends_with(name, "weight_orig") || strstr(name, "parametrizations.weight.")))
        return OK;
    return FAIL(BAD_INPUT,
                "the model computes its weights from this as it runs; make them permanent "
                "with torch.nn.utils.prune.remove, remove_spectral_norm or "
                "parametrize.remove_parametrizations, and save it again");
}

status_t require_known_tensors(const module_index_t *index, const layer_t *layer) {
    TRY(refuse_parametrized(index->catalog, layer));
    TRY(refuse_loose_scales(index->catalog, layer));
    const size_t length = module_length(layer),
                 depth = layer_is_float(layer) ? 1 : MAX_MODULE_DEPTH;
    SCOPED(buffer_free) buffer_t prefix = {0};
    buffer_printf(&prefix, "%.*s.", (int)length, layer->name);
    TRY(buffer_status(&prefix));
    if (length == 0 || strchr("./", layer->name[length - 1])) {
        prefix.data[length] = '\0';
        return check_prefix(index, layer, prefix.data, length ? depth : 0);
    }
    TRY(check_prefix(index, layer, prefix.data, depth));
    /* What goes with experts.up_proj is called experts.up_proj_scale and the like. */
    prefix.data[length] = '_';
    return layer->quant_method == QUANT_METHOD_FP8_INT8 || layer->quant_method == QUANT_METHOD_MXFP4
               ? check_prefix(index, layer, prefix.data, 0)
               : OK;
}
