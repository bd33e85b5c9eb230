/* Accounts for the tensors in a layer's module that its importer did not take. Beside codes, each
 * must be known to be harmless. Floats may have any neighbours but those known to change them. */
#include <math.h>
#include <string.h>

#include "weights/formats/half.h"
#include "weights/import/comfy.h"
#include "weights/import/module.h"
#include "weights/import/validate.h"

enum { DEEPEST_MODULE = 8 }; /* bounds the work for names that nest within one another */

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

status_t module_index_create(const catalog_t *all, module_index_t *out) {
    const tensor_file_t *file = all->file;
    out->all = all;
    TRY(ALLOCATE(out->sorted, file->count));
    for (size_t i = 0; i < file->count; i++)
        out->sorted[i] = &file->tensors[i];
    qsort((void *)out->sorted, file->count, sizeof *out->sorted, compare_names);
    return OK;
}

void module_index_free(module_index_t *index) {
    free((void *)index->sorted);
}

/* The place of the first name that does not sort before `prefix`. */
static size_t first_from(const module_index_t *index, const char *prefix) {
    size_t low = 0, high = index->all->file->count;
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
    const float first = dtype_is_float(scale->type) && scale->size ? piece_number(scale, 0) : NAN;
    bool are_codes = first != 0 && first != 1, has_large = false;
    for (size_t i = 0; are_codes && i < min_size(tensor_element_count(values), SAMPLE); i++) {
        const float value = piece_number(values, i);
        are_codes = value == rintf(value) || !(float_bits(value) & BELOW_FP8);
        has_large |= fabsf(value) >= 1;
    }
    return are_codes && has_large;
}

static bool changes_floats(const catalog_t *all, const layer_t *self, const stored_tensor_t *other,
                           const char *ending) {
    if (name_matches_any(ending, WORDS("scale_weight")) ||
        (all->file->is_gguf && name_matches_any(ending, WORDS("scale"))))
        return true;
    return name_matches_any(ending, WORDS("?(weight_)scale?(s|_inv)")) &&
           are_widened_codes(self->tensors[0], other);
}

static bool is_accounted_for(const catalog_t *all, const layer_t *self,
                             const stored_tensor_t *other, const char *ending) {
    /* A range has one number, and smoothing one for each column. */
    const bool is_smoothing =
        !self->slices && self->cols > 1 && tensor_element_count(other) == self->cols &&
        name_matches_any(ending, WORDS("@(input|act|activation)_scale?(s)", "scale_input"));
    if (other == self->tensors[0] || is_disregarded(all, other->name))
        return true;
    if (name_matches_any(ending, WORDS("*_weight_input.weight", "*_weight_output.weight")))
        return true; /* compressed-tensors has fused these */
    if (is_smoothing || name_matches_any(ending, transforms))
        return false;
    if (catalog_has_claimed(all, other) || name_matches_any(ending, harmless) ||
        (all->file->is_gguf && name_ends_with(other->name, "ffn_gate_inp.scale")))
        return true;
    if (self->quant_method == QUANT_METHOD_LORA)
        return name_matches_any(ending, harmless_in_adapters) ||
               (strchr(ending, '.') && !strstr(ending, "lora"));
    return layer_is_float(self) && !changes_floats(all, self, other, ending);
}

static bool is_within_depth(const char *ending, size_t depth) {
    for (; (ending = strpbrk(ending, "./")); ending++)
        if (depth-- == 0)
            return false;
    return true;
}

static status_t not_understood(const stored_tensor_t *other) {
    return FAIL(
        BAD_INPUT,
        "%s beside it is not understood, and may rotate, scale or add to it; save the model "
        "dequantized with that folded in, or if it does not, give --disregard '%s'",
        other->name, other->name);
}

/* Names that go more than `depth` modules further down are not this one's. */
static status_t check_prefix(const module_index_t *index, const layer_t *self, const char *prefix,
                             size_t depth) {
    const size_t length = strlen(prefix);
    for (size_t i = first_from(index, prefix); i < index->all->file->count; i++) {
        const stored_tensor_t *other = index->sorted[i];
        if (strncmp(other->name, prefix, length) != 0)
            break;
        if (is_within_depth(other->name + length, depth) &&
            !is_accounted_for(index->all, self, other, dotted(other->name + length).text))
            return not_understood(other);
    }
    return OK;
}

/* Codes that are in no module, as an .npz has them, may go with any scales that are in none. */
static status_t refuse_loose_scales(const catalog_t *all, const layer_t *self) {
    const char *name = self->tensors[0]->name;
    if (layer_is_float(self) || self->quant_method == QUANT_METHOD_LORA || strpbrk(name, "./"))
        return OK;
    for (const char *const *leaf = WORDS("scale", "scales", "zeros", "zero_point", "absmax"); *leaf;
         leaf++) {
        SCOPED(buffer_free) buffer_t own = {0};
        buffer_printf(&own, "%s_%s", name, *leaf);
        TRY(buffer_status(&own));
        const stored_tensor_t *other = tensor_file_find(all->file, own.data);
        other = other ? other : tensor_file_find(all->file, *leaf);
        if (other && other != self->tensors[0] && !catalog_has_claimed(all, other) &&
            !is_disregarded(all, other->name))
            return not_understood(other);
    }
    return OK;
}

/* PyTorch works these weights out on each call: from a mask, a spectral norm, or any code. */
static status_t refuse_parametrized(const catalog_t *all, const layer_t *self) {
    const char *name = self->tensors[0]->name;
    if (self->quant_method != QUANT_METHOD_NONE || self->tensors[PLAIN_MAGNITUDES] ||
        is_disregarded(all, name) ||
        !(name_ends_with(name, "weight_orig") || strstr(name, "parametrizations.weight.")))
        return OK;
    return FAIL(BAD_INPUT,
                "the model computes its weights from this as it runs; make them permanent "
                "with torch.nn.utils.prune.remove, remove_spectral_norm or "
                "parametrize.remove_parametrizations, and save it again");
}

status_t require_known_tensors(const module_index_t *index, const layer_t *self) {
    TRY(refuse_parametrized(index->all, self));
    TRY(refuse_loose_scales(index->all, self));
    const size_t length = module_length(self), depth = layer_is_float(self) ? 1 : DEEPEST_MODULE;
    SCOPED(buffer_free) buffer_t prefix = {0};
    buffer_printf(&prefix, "%.*s.", (int)length, self->name);
    TRY(buffer_status(&prefix));
    if (length == 0 || strchr("./", self->name[length - 1])) {
        prefix.data[length] = '\0';
        return check_prefix(index, self, prefix.data, length ? depth : 0);
    }
    TRY(check_prefix(index, self, prefix.data, depth));
    /* What goes with experts.up_proj is called experts.up_proj_scale and the like. */
    prefix.data[length] = '_';
    return self->quant_method == QUANT_METHOD_FP8_INT8 || self->quant_method == QUANT_METHOD_MXFP4
               ? check_prefix(index, self, prefix.data, 0)
               : OK;
}
