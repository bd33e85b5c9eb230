/* Goes by names. A wrong guess costs speed or tuning time, or spends a size limit less well. */
#include "pipeline/embeddings.h"

#include "weights/import/tensor_names.h"

static bool is_position_table(const layer_t *layer) {
    return name_matches_any(layer->name,
                            STRING_LIST("?(*.)@(wpe|embed_positions|position_embedding?(s)).weight",
                                        "?(*.)token_type_embeddings.weight",
                                        "@(position_embd|token_types).weight"));
}

static bool is_token_table(const layer_t *layer) {
    return name_matches_any(layer->name,
                            STRING_LIST("?(*.)@(wte|embed_tokens|embed_in|token_embd).weight",
                                        "?(*.)@(word|tok|token)_embedding?(s).weight"));
}

static bool is_head(const layer_t *layer) {
    return name_matches_any(layer->name,
                            STRING_LIST("?(*.)@(lm_head|embed_out).weight", "output.weight"));
}

/* A checkpoint leaves out a head that is tied to its tokens' table. */
static bool may_have_tied_head(const selection_t *tensors) {
    for (size_t i = 0; i < tensors->catalog.count; i++)
        if (is_head(&tensors->catalog.layers[i]))
            return false;
    const char *class_name = json_string_value(
        json_array_get(json_object_get(tensors->file.config, "architectures"), 0));
    return !class_name ||
           name_matches_any(class_name, STRING_LIST("*@(LM|LMHeadModel|Generation|PreTraining)"));
}

void find_tensor_roles(const selection_t *tensors, tensor_role_t *roles) {
    const bool multiplies_by_tokens = may_have_tied_head(tensors);
    bool are_all_tables = true;
    for (size_t i = 0; i < tensors->count; i++) {
        const layer_t *layer = tensors->layers[i];
        if (is_token_table(layer))
            roles[i] = multiplies_by_tokens ? ROLE_HEAD : ROLE_TABLE;
        else
            roles[i] = is_position_table(layer) ? ROLE_TABLE
                       : is_head(layer)         ? ROLE_HEAD
                                                : ROLE_LAYER;
        are_all_tables &= roles[i] == ROLE_TABLE;
    }
    for (size_t i = 0; i < tensors->count && are_all_tables; i++)
        roles[i] = ROLE_LAYER;
}
