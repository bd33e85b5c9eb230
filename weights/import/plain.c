/* Tells weights from a model's other tensors, and which way round they are stored. */
#include "weights/import/plain.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

bool name_ends_with(const char *name, const char *ending) {
    if (strlen(name) < strlen(ending))
        return false;
    const char *tail = name + strlen(name) - strlen(ending);
    return strcmp(tail, ending) == 0 &&
           (!isalpha((unsigned char)*ending) || tail == name || tail[-1] == '.');
}

static bool ends_with_any(const char *name, const char *const *endings) {
    while (*endings && !name_ends_with(name, *endings))
        endings++;
    return *endings;
}

bool is_side_tensor(const stored_tensor *tensor) {
    static const char *const endings[] = {"weight_scale",
                                          "_scale_inv",
                                          "weight_global_scale",
                                          "weight_zero_point",
                                          "weight_g_idx",
                                          "weight_shape",
                                          "input_scale",
                                          "input_global_scale",
                                          "input_zero_point",
                                          "input_scale_ub",
                                          "output_scale",
                                          "output_zero_point",
                                          "activation_scale",
                                          "k_scale",
                                          "v_scale",
                                          "k_zero_point",
                                          "v_zero_point",
                                          "qzeros",
                                          "g_idx",
                                          "scales",
                                          NULL};
    return ends_with_any(tensor->name, endings);
}

static bool is_stack(const stored_tensor *tensor) {
    return tensor->rank == 3 && (strstr(tensor->name, "expert") || strstr(tensor->name, "_exps") ||
                                 strstr(tensor->name, "moe."));
}

/* A fused projection is wider on its output side, so its shape tells what no name does: other
 * models have GPT-2's names on ordinary layers, and libraries have stored experts both ways. */
conventions conventions_of(const catalog *all) {
    const tensor_file *file = all->file;
    conventions known = {.has_float_weights = all->count > 0};
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++) {
        known.has_float_weights |= each->rank == 2 && element_is_float(each->type);
        if (catalog_has_claimed(all, each))
            continue;
        if (each->rank == 2 && name_ends_with(each->name, "c_attn.weight"))
            known.has_conv1d |= each->shape[1] == 3 * each->shape[0];
        if (!is_stack(each) || !name_ends_with(each->name, "gate_up_proj"))
            continue;
        /* E x 2I x H beside E x H x I, or else E x H x 2I beside E x I x H. */
        SCOPED(buffer_free) buffer name = {0};
        buffer_printf(&name, "%.*sdown_proj", (int)(strlen(each->name) - strlen("gate_up_proj")),
                      each->name);
        const stored_tensor *down = tensor_file_find(file, buffer_text(&name));
        known.has_turned_experts |= down && down->rank == 3 && each->shape[1] == down->shape[2] &&
                                    each->shape[2] == 2 * down->shape[1];
    }
    known.has_conv1d |= strcmp(json_text_of(file->config, "model_type"), "gpt2") == 0;
    return known;
}

static status require_matrices(const stored_tensor *tensor, size_t first_side) {
    if (tensor->type.kind == ELEMENT_UNSUPPORTED &&
        !tensor->blocks) /* whose matrices are claimed */
        return FAIL(BAD_INPUT, "elements of type %s are not supported; convert them to float32",
                    tensor->type_name);
    SCOPED(buffer_free) buffer shape = {0};
    tensor_describe_shape(tensor, &shape);
    bool is_matrix = tensor->rank >= 2 && tensor->rank <= 5;
    for (size_t i = first_side + 2; i < tensor->rank; i++)
        is_matrix &= tensor->shape[i] == 1;
    if (!is_matrix)
        return FAIL(BAD_INPUT,
                    "its shape is %s, which is not a matrix; reshape it to two dimensions",
                    buffer_text(&shape));
    if (tensor->size == 0)
        return FAIL(BAD_INPUT, "the matrix is empty (%s); it needs a row and a column at least",
                    buffer_text(&shape));
    if (first_side && tensor->column_major)
        return FAIL(BAD_INPUT, "a stack of experts must be in C order; save it so");
    return OK;
}

static status require_likely_weights(const conventions *known, const stored_tensor *tensor) {
    if (known->has_float_weights && !element_is_float(tensor->type))
        return FAIL(BAD_INPUT,
                    "%s beside other weights is taken for indices or packed codes; select it with "
                    "--name if it is weights",
                    tensor->type_name);
    if (ends_with_any(tensor->name, (const char *const[]){".bias", "_proj_bias", NULL}) &&
        strstr(tensor->name, "exp"))
        return FAIL(BAD_INPUT, "it holds the biases of a stack of experts");
    return OK;
}

status plain_layer(const conventions *known, const stored_tensor *tensor, bool is_named,
                   layer *out) {
    static const char *const conv1d_names[] = {".c_attn.weight", ".q_attn.weight", ".c_proj.weight",
                                               ".c_fc.weight", NULL};
    const size_t first_side = is_stack(tensor);
    if (tensor->rank == 4 && name_ends_with(tensor->name, "attn.bias"))
        return FAIL(BAD_INPUT, "it is an attention mask, not weights");
    TRY(require_matrices(tensor, first_side));
    if (!is_named)
        TRY(require_likely_weights(known, tensor));
    *out = (layer){.rows = tensor->shape[first_side],
                   .cols = tensor->shape[first_side + 1],
                   .pieces = {tensor},
                   .slices = first_side ? tensor->shape[0] : 0};
    snprintf(out->origin, sizeof out->origin, "%s", tensor->type_name);
    if (first_side ? known->has_turned_experts
                   : known->has_conv1d && ends_with_any(tensor->name, conv1d_names))
        layer_transpose(out);
    return OK;
}
