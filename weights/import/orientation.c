/* Tells from shapes, names and the config which matrices are stored K x N. */
#include "weights/import/orientation.h"

#include <string.h>

#include "weights/import/tensor_names.h"

/* N x K x 1 is a convolution, even within an expert. */
bool is_stack(const stored_tensor_t *tensor) {
    const char *name = tensor->name;
    return tensor->rank == 3 && tensor->shape[2] != 1 &&
           (strstr(name, "expert") || strstr(name, "_exps") || strstr(name, "moe."));
}

/* A tree of parameters is flattened with a separator, or into paths such as ['a']['kernel']. After
 * an underscore, the word may as well be part of a longer name. */
static bool has_kernel_name(const stored_tensor_t *tensor) {
    return strstr(tensor->name, "kernel") &&
           name_matches_any(dotted(tensor->name).text,
                            WORDS("?(*[.:|'])?(recurrent_|pointwise_)kernel?('[])])",
                                  "*dense?(_+([0-9]))_kernel"));
}

bool is_flax_kernel(const conventions_t *known, const stored_tensor_t *tensor) {
    return known->may_have_kernels && has_kernel_name(tensor);
}

/* What shapes say of the way round that a kind of layer is stored. */
typedef struct {
    bool as_is, turned;
} evidence_t;

/* One sort of evidence counts only where a stronger one is silent. */
static bool is_turned(evidence_t strong, bool weak) {
    return strong.turned || (weak && !strong.as_is);
}

static bool is_model_type(const json_t *config, const char *const *globs) {
    return name_matches_any(json_text_of(config, "model_type"), globs) ||
           name_matches_any(json_text_of(json_object_get(config, "text_config"), "model_type"),
                            globs);
}

/* The names of the projections into an expert and out of it. */
static const struct {
    const char *in, *out;
} expert_names[] = {{"gate_up_proj", "down_proj"},       {"up_proj", "down_proj"},
                    {"gate_proj", "down_proj"},          {"w1", "w2"},
                    {"gate_and_up_projs", "down_projs"}, {"fc1.weight", "fc2.weight"}};

/* Gated experts are E x 2I x H beside E x H x I, or else E x H x 2I beside E x I x H. */
static void weigh_pair(const tensor_file_t *file, const stored_tensor_t *in, size_t kind,
                       evidence_t *found) {
    const stored_tensor_t *out =
        find_sibling(file, in->name, expert_names[kind].in, expert_names[kind].out);
    if (!out || out->rank != 3)
        return;
    found->as_is |= in->shape[2] == out->shape[1] && in->shape[1] == 2 * out->shape[2];
    found->turned |= in->shape[1] == out->shape[2] && in->shape[2] == 2 * out->shape[1];
}

static void weigh_sides(const stored_tensor_t *stack, bool is_in, double hidden,
                        evidence_t *found) {
    if (stack->shape[1] == stack->shape[2])
        return;
    found->as_is |= (double)stack->shape[is_in ? 2 : 1] == hidden;
    found->turned |= (double)stack->shape[is_in ? 1 : 2] == hidden;
}

/* Ungated experts, and one shard of a model, have only the config's H to go by. Square ones have
 * only the kind of model. */
static bool has_turned_experts(const tensor_file_t *file) {
    const json_t *text = json_object_get(file->config, "text_config");
    const double hidden = json_number_of(text ? text : file->config, "hidden_size");
    evidence_t by_pairs = {0}, by_hidden_size = {0};
    bool by_name = is_model_type(file->config, WORDS("gpt_oss", "openai_privacy_filter", "ergo",
                                                     "@(llama4|aria|qwen3_vl_moe)?(_text)"));
    for (const stored_tensor_t *each = file->tensors; each < file->tensors + file->count; each++)
        for (size_t kind = 0; is_stack(each) && kind < COUNT_OF(expert_names); kind++) {
            const bool is_in = name_ends_with(each->name, expert_names[kind].in);
            weigh_pair(file, each, kind, &by_pairs);
            if (is_in || name_ends_with(each->name, expert_names[kind].out))
                weigh_sides(each, is_in, hidden, &by_hidden_size);
            by_name |= name_ends_with(each->name, "_projs");
        }
    return is_turned(by_pairs, is_turned(by_hidden_size, by_name));
}

static bool has_conv1d_name(const stored_tensor_t *tensor) {
    dotted_name_t name = dotted(tensor->name);
    char *leaf = strrchr(name.text, '.');
    if (!leaf || !name_ends_with_any(leaf, WORDS("weight", "kernel")))
        return false;
    *leaf = '\0';
    return name_ends_with_any(name.text, WORDS("c_attn", "q_attn", "c_proj", "c_fc", "c_fc2"));
}

/* Other models have GPT-2's names on ordinary layers, but c_attn is wider on its output side, and a
 * bias is as long as that. */
static void weigh_conv1d(const tensor_file_t *file, const stored_tensor_t *tensor,
                         evidence_t *found) {
    const bool is_flipped = has_kernel_name(tensor);
    const size_t outputs = tensor->shape[is_flipped], inputs = tensor->shape[!is_flipped];
    const stored_tensor_t *bias = find_sibling(file, tensor->name, "weight", "bias");
    if (strstr(tensor->name, "c_attn")) {
        found->as_is |= outputs == 3 * inputs;
        found->turned |= inputs == 3 * outputs;
    }
    if (bias && inputs != outputs) {
        found->as_is |= tensor_element_count(bias) == outputs;
        found->turned |= tensor_element_count(bias) == inputs;
    }
}

static bool has_conv1d(const catalog_t *all) {
    const tensor_file_t *file = all->file;
    evidence_t by_shape = {0};
    for (const stored_tensor_t *each = file->tensors; each < file->tensors + file->count; each++)
        if (each->rank == 2 && !catalog_has_claimed(all, each) && has_conv1d_name(each))
            weigh_conv1d(file, each, &by_shape);
    return is_turned(by_shape, is_model_type(file->config, WORDS("gpt2", "openai-gpt", "imagegpt",
                                                                 "decision_transformer", "clvp*")));
}

conventions_t conventions_of(const catalog_t *all) {
    const tensor_file_t *file = all->file;
    conventions_t known = {all->count > 0, file->has_names && !file->is_gguf, has_conv1d(all),
                           has_turned_experts(file)};
    for (const stored_tensor_t *each = file->tensors; each < file->tensors + file->count; each++)
        known.has_float_weights |= each->rank == 2 && dtype_is_float(each->type);
    return known;
}

bool is_stored_transposed(const conventions_t *known, const stored_tensor_t *tensor) {
    if (is_stack(tensor))
        return known->has_turned_experts || is_flax_kernel(known, tensor);
    return is_flax_kernel(known, tensor) != (known->has_conv1d && has_conv1d_name(tensor));
}
