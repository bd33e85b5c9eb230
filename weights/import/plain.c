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

/* N x K x 1 is a convolution, even within an expert. */
static bool is_stack(const stored_tensor *tensor) {
    const char *name = tensor->name;
    return tensor->rank == 3 && tensor->shape[2] != 1 &&
           (strstr(name, "expert") || strstr(name, "_exps") || strstr(name, "moe."));
}

/* What shapes say of the way round that a kind of layer is stored. */
typedef struct {
    bool as_is, turned;
} evidence;

/* One sort of evidence counts only where a stronger one is silent. */
static bool is_turned(evidence strong, bool weak) {
    return strong.turned || (weak && !strong.as_is);
}

/* The names of the projections into an expert and out of it. */
static const struct {
    const char *in, *out;
} expert_names[] = {{"gate_up_proj", "down_proj"},
                    {"up_proj", "down_proj"},
                    {"gate_and_up_projs", "down_projs"},
                    {"fc1.weight", "fc2.weight"}};

/* Gated experts are E x 2I x H beside E x H x I, or else E x H x 2I beside E x I x H. */
static void weigh_pair(const tensor_file *file, const stored_tensor *in, size_t kind,
                       evidence *found) {
    SCOPED(buffer_free) buffer name = {0};
    buffer_printf(&name, "%.*s%s", (int)(strlen(in->name) - strlen(expert_names[kind].in)),
                  in->name, expert_names[kind].out);
    const stored_tensor *out = tensor_file_find(file, buffer_text(&name));
    if (!out || out->rank != 3)
        return;
    found->as_is |= in->shape[2] == out->shape[1] && in->shape[1] == 2 * out->shape[2];
    found->turned |= in->shape[1] == out->shape[2] && in->shape[2] == 2 * out->shape[1];
}

/* Ungated experts, and one shard of a model, have only the config's H to go by. */
static bool has_turned_experts(const tensor_file *file) {
    const json_t *text = json_object_get(file->config, "text_config");
    const double hidden = json_number_of(text ? text : file->config, "hidden_size");
    evidence by_pairs = {0};
    bool by_config = false;
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++)
        for (size_t kind = 0; is_stack(each) && kind < COUNT_OF(expert_names); kind++) {
            const bool is_in = name_ends_with(each->name, expert_names[kind].in);
            if (is_in)
                weigh_pair(file, each, kind, &by_pairs);
            if (is_in || name_ends_with(each->name, expert_names[kind].out))
                by_config |= (double)each->shape[is_in ? 1 : 2] == hidden &&
                             each->shape[1] != each->shape[2];
        }
    return is_turned(by_pairs, by_config);
}

/* Other models have GPT-2's names on ordinary layers, but c_attn is wider on its output side. */
static bool has_conv1d(const catalog *all) {
    const tensor_file *file = all->file;
    evidence by_shape = {0};
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++)
        if (each->rank == 2 && name_ends_with(each->name, "c_attn.weight") &&
            !catalog_has_claimed(all, each)) {
            by_shape.as_is |= each->shape[0] == 3 * each->shape[1];
            by_shape.turned |= each->shape[1] == 3 * each->shape[0];
        }
    return is_turned(by_shape, strcmp(json_text_of(file->config, "model_type"), "gpt2") == 0);
}

conventions conventions_of(const catalog *all) {
    const tensor_file *file = all->file;
    conventions known = {all->count > 0, has_conv1d(all), has_turned_experts(file)};
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++)
        known.has_float_weights |= each->rank == 2 && element_is_float(each->type);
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
                                               ".c_fc.weight",   ".c_fc2.weight",  NULL};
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
    static const char *const kinds[] = {[ELEMENT_FLOAT] = "F",
                                        [ELEMENT_BFLOAT] = "BF",
                                        [ELEMENT_SIGNED] = "I",
                                        [ELEMENT_UNSIGNED] = "U"};
    snprintf(out->origin, sizeof out->origin, "%s%zu", kinds[tensor->type.kind],
             8 * tensor->type.size);
    if (first_side ? known->has_turned_experts
                   : known->has_conv1d && ends_with_any(tensor->name, conv1d_names))
        layer_transpose(out);
    return OK;
}
