/* Tells from shapes, names and the config which matrices are stored K x N. */
#include "weights/import/orientation.h"

#include <string.h>

#include "weights/import/tensor_names.h"

/* N x K x 1 is a convolution, even within an expert. */
bool is_expert_stack(const stored_tensor_t *tensor) {
    const char *name = tensor->name;
    return tensor->rank == 3 && tensor->shape[2] != 1 &&
           (strstr(name, "expert") || strstr(name, "_exps") || strstr(name, "moe."));
}

/* A tree of parameters is flattened with a separator, or into paths such as ['a']['kernel']. After
 * an underscore, the word may as well be part of a longer name. */
static bool has_flax_kernel_name(const stored_tensor_t *tensor) {
    return strstr(tensor->name, "kernel") &&
           name_matches_any(to_dotted_name(tensor->name).text,
                            STRING_LIST("?(*[.:|'])?(recurrent_|pointwise_)kernel?('[])])",
                                        "*dense?(_+([0-9]))_kernel"));
}

bool is_flax_kernel(const layout_conventions_t *conventions, const stored_tensor_t *tensor) {
    return conventions->may_have_flax_kernels && has_flax_kernel_name(tensor);
}

/* What shapes say of the way round that a kind of layer is stored. */
typedef struct {
    bool as_is, transposed;
} evidence_t;

/* One sort of evidence counts only where a stronger one is silent. */
static bool resolve_transposed(evidence_t strong, bool weak) {
    return strong.transposed || (weak && !strong.as_is);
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
static void add_pair_evidence(const tensor_file_t *file, const stored_tensor_t *in, size_t kind,
                              evidence_t *evidence) {
    const stored_tensor_t *out =
        find_sibling(file, in->name, expert_names[kind].in, expert_names[kind].out);
    if (!out || out->rank != 3)
        return;
    evidence->as_is |= in->shape[2] == out->shape[1] && in->shape[1] == 2 * out->shape[2];
    evidence->transposed |= in->shape[1] == out->shape[2] && in->shape[2] == 2 * out->shape[1];
}

static void add_hidden_size_evidence(const stored_tensor_t *stack, bool is_in, double hidden,
                                     evidence_t *evidence) {
    if (stack->shape[1] == stack->shape[2])
        return;
    evidence->as_is |= (double)stack->shape[is_in ? 2 : 1] == hidden;
    evidence->transposed |= (double)stack->shape[is_in ? 1 : 2] == hidden;
}

/* Ungated experts, and one shard of a model, have only the config's H to go by. Square ones have
 * only the kind of model. */
static bool has_transposed_experts(const tensor_file_t *file) {
    const json_t *text = json_object_get(file->config, "text_config");
    const double hidden = json_number_of(text ? text : file->config, "hidden_size");
    evidence_t by_pairs = {0}, by_hidden_size = {0};
    bool by_name =
        is_model_type(file->config, STRING_LIST("gpt_oss", "openai_privacy_filter", "ergo",
                                                "@(llama4|aria|qwen3_vl_moe)?(_text)"));
    for (const stored_tensor_t *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++)
        for (size_t kind = 0; is_expert_stack(tensor) && kind < COUNT_OF(expert_names); kind++) {
            const bool is_in = name_ends_with(tensor->name, expert_names[kind].in);
            add_pair_evidence(file, tensor, kind, &by_pairs);
            if (is_in || name_ends_with(tensor->name, expert_names[kind].out))
                add_hidden_size_evidence(tensor, is_in, hidden, &by_hidden_size);
            by_name |= name_ends_with(tensor->name, "_projs");
        }
    return resolve_transposed(by_pairs, resolve_transposed(by_hidden_size, by_name));
}

static bool has_conv1d_name(const stored_tensor_t *tensor) {
    dotted_name_t name = to_dotted_name(tensor->name);
    char *leaf = strrchr(name.text, '.');
    if (!leaf || !name_ends_with_any(leaf, STRING_LIST("weight", "kernel")))
        return false;
    *leaf = '\0';
    return name_ends_with_any(name.text,
                              STRING_LIST("c_attn", "q_attn", "c_proj", "c_fc", "c_fc2"));
}

/* Other models have GPT-2's names on ordinary layers, but c_attn is wider on its output side, and a
 * bias is as long as that. */
static void add_conv1d_evidence(const tensor_file_t *file, const stored_tensor_t *tensor,
                                evidence_t *evidence) {
    const bool is_flipped = has_flax_kernel_name(tensor);
    const size_t outputs = tensor->shape[is_flipped], inputs = tensor->shape[!is_flipped];
    const stored_tensor_t *bias = find_sibling(file, tensor->name, "weight", "bias");
    if (strstr(tensor->name, "c_attn")) {
        evidence->as_is |= outputs == 3 * inputs;
        evidence->transposed |= inputs == 3 * outputs;
    }
    if (bias && inputs != outputs) {
        evidence->as_is |= tensor_element_count(bias) == outputs;
        evidence->transposed |= tensor_element_count(bias) == inputs;
    }
}

static bool has_conv1d(const catalog_t *catalog) {
    const tensor_file_t *file = catalog->file;
    evidence_t by_shape = {0};
    for (const stored_tensor_t *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++)
        if (tensor->rank == 2 && !catalog_has_claimed(catalog, tensor) && has_conv1d_name(tensor))
            add_conv1d_evidence(file, tensor, &by_shape);
    return resolve_transposed(
        by_shape, is_model_type(file->config, STRING_LIST("gpt2", "openai-gpt", "imagegpt",
                                                          "decision_transformer", "clvp*")));
}

layout_conventions_t detect_conventions(const catalog_t *catalog) {
    const tensor_file_t *file = catalog->file;
    layout_conventions_t conventions = {catalog->count > 0, file->has_names && !file->is_gguf,
                                        has_conv1d(catalog), has_transposed_experts(file)};
    for (const stored_tensor_t *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++)
        conventions.has_float_weights |= tensor->rank == 2 && dtype_is_float(tensor->type);
    return conventions;
}

bool is_stored_transposed(const layout_conventions_t *conventions, const stored_tensor_t *tensor) {
    if (is_expert_stack(tensor))
        return conventions->has_transposed_experts || is_flax_kernel(conventions, tensor);
    return is_flax_kernel(conventions, tensor) !=
           (conventions->has_conv1d && has_conv1d_name(tensor));
}
