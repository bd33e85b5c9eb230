/* Tells weights from a model's other tensors. */
#include "weights/import/plain.h"

#include <stdio.h>
#include <string.h>

#include "weights/import/tensor_names.h"

bool is_auxiliary_tensor(const stored_tensor_t *tensor) {
    return name_ends_with_any(
        tensor->name,
        STRING_LIST("weight_scale", "_scale_inv", "weight_global_scale", "weight_zero_point",
                    "weight_g_idx", "weight_shape", "input_scale", "input_global_scale",
                    "input_zero_point", "input_scale_ub", "output_scale", "output_zero_point",
                    "activation_scale", "k_scale", "v_scale", "k_zero_point", "v_zero_point",
                    "qzeros", "g_idx", "scales", "scale_weight", "scale_input", "pre_quant_scale",
                    "weight_g", "weight.original0", "weight_mask"));
}

/* The matrix is the two dimensions from `first_matrix_dim`. Those before are a stack's, or 1 long.
 */
static status_t require_matrices(const stored_tensor_t *tensor, size_t first_matrix_dim,
                                 bool is_stacked) {
    if (tensor->type.kind == DTYPE_UNSUPPORTED && !tensor->blocks) /* whose matrices are claimed */
        return FAIL(BAD_INPUT, "elements of type %s are not supported; convert them to float32",
                    tensor->type_name);
    SCOPED(buffer_free) buffer_t shape = {0};
    tensor_describe_shape(tensor, &shape);
    bool is_matrix = tensor->rank >= 2 && tensor->rank <= 5;
    for (size_t i = is_stacked; i < tensor->rank; i++)
        is_matrix &= tensor->shape[i] == 1 || i == first_matrix_dim || i == first_matrix_dim + 1;
    if (!is_matrix)
        return FAIL(BAD_INPUT,
                    "its shape is %s, which is not a matrix; reshape it to two dimensions",
                    buffer_text(&shape));
    if (tensor->size == 0)
        return FAIL(BAD_INPUT, "the matrix is empty (%s); it needs a row and a column at least",
                    buffer_text(&shape));
    if (is_stacked && tensor->column_major)
        return FAIL(BAD_INPUT, "a stack of experts must be in C order; save it so");
    return OK;
}

static status_t require_likely_weights(const layout_conventions_t *conventions,
                                       const stored_tensor_t *tensor) {
    if (conventions->has_float_weights && !dtype_is_float(tensor->type))
        return FAIL(BAD_INPUT,
                    "%s beside other weights is taken for indices or packed codes; select it with "
                    "--name if it is weights",
                    tensor->type_name);
    if (name_ends_with_any(tensor->name, STRING_LIST(".bias", "_bias")) &&
        strstr(tensor->name, "exp"))
        return FAIL(BAD_INPUT, "it holds the biases of a stack of experts");
    return OK;
}

status_t plain_layer(const layout_conventions_t *conventions, const stored_tensor_t *tensor,
                     bool is_named, layer_t *out) {
    const bool is_stacked = is_expert_stack(tensor);
    /* The kernel of a convolution has its window first. */
    const size_t first_matrix_dim =
        is_flax_kernel(conventions, tensor) && tensor->rank > 2 ? tensor->rank - 2 : is_stacked;
    if (tensor->rank == 4 && name_ends_with(tensor->name, "attn.bias"))
        return FAIL(BAD_INPUT, "it is an attention mask, not weights");
    TRY(require_matrices(tensor, first_matrix_dim, is_stacked));
    if (!is_named)
        TRY(require_likely_weights(conventions, tensor));
    *out = (layer_t){.rows = tensor->shape[first_matrix_dim],
                     .cols = tensor->shape[first_matrix_dim + 1],
                     .tensors = {tensor},
                     .slices = is_stacked ? tensor->shape[0] : 0};
    static const char *const kinds[] = {
        [DTYPE_FLOAT] = "F", [DTYPE_BFLOAT] = "BF", [DTYPE_SIGNED] = "I", [DTYPE_UNSIGNED] = "U"};
    snprintf(out->origin, sizeof out->origin, "%s%zu", kinds[tensor->type.kind],
             8 * tensor->type.size);
    if (is_stored_transposed(conventions, tensor))
        layer_transpose(out);
    return OK;
}

/* A magnitude for the whole, for each row or for each column. */
static status_t require_magnitudes(const stored_tensor_t *magnitudes, const layer_t *directions) {
    const stored_tensor_t *values = directions->tensors[PLAIN_VALUES];
    const size_t count = tensor_element_count(magnitudes);
    bool fits = count == 1;
    for (size_t i = 0; count > 1 && magnitudes->rank == values->rank && i < 2; i++)
        fits |= count == values->shape[i] && count == magnitudes->shape[i];
    if (!fits || directions->slices || !dtype_is_float(magnitudes->type))
        return FAIL(BAD_INPUT,
                    "%s is under a parametrization that is not supported; remove it with "
                    "torch.nn.utils.parametrize or remove_weight_norm, and save the model again",
                    values->name);
    return OK;
}

status_t add_plain_layer(catalog_t *catalog, layer_t *layer) {
    static const struct {
        const char *directions, *magnitudes;
    } normalized[] = {{"weight_v", "weight_g"},
                      {"parametrizations.weight.original1", "parametrizations.weight.original0"}};
    const char *name = layer->tensors[PLAIN_VALUES]->name;
    for (size_t i = 0; i < COUNT_OF(normalized); i++) {
        const stored_tensor_t *magnitudes =
            find_sibling(catalog->file, name, normalized[i].directions, normalized[i].magnitudes);
        if (!magnitudes)
            continue;
        SCOPED(buffer_free) buffer_t whole = {0};
        buffer_printf(&whole, "%.*sweight", (int)(strlen(name) - strlen(normalized[i].directions)),
                      name);
        TRY(buffer_status(&whole));
        layer->tensors[PLAIN_MAGNITUDES] = magnitudes;
        if (require_magnitudes(magnitudes, layer) != OK)
            layer->refusal = (char *)failure_message();
        return catalog_add(catalog, whole.data, layer);
    }
    return catalog_add_plain(catalog, name, layer);
}
