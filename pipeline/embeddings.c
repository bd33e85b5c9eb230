/* Goes by names. A wrong guess costs speed or tuning time, and never accuracy. */
#include "pipeline/embeddings.h"

#include <string.h>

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

/* A checkpoint leaves out a head that is tied to its tokens' table. */
static bool may_have_tied_head(const selection_t *tensors) {
    for (size_t i = 0; i < tensors->catalog.count; i++)
        if (name_matches_any(tensors->catalog.layers[i].name,
                             STRING_LIST("?(*.)@(lm_head|embed_out).weight", "output.weight")))
            return false;
    const char *class_name = json_string_value(
        json_array_get(json_object_get(tensors->file.config, "architectures"), 0));
    return !class_name ||
           name_matches_any(class_name, STRING_LIST("*@(LM|LMHeadModel|Generation|PreTraining)"));
}

void find_lookup_tables(const selection_t *tensors, bool *is_only_looked_up) {
    const bool multiplies_by_tokens = may_have_tied_head(tensors);
    bool are_all = true;
    for (size_t i = 0; i < tensors->count; i++) {
        const layer_t *layer = tensors->layers[i];
        is_only_looked_up[i] =
            is_position_table(layer) || (is_token_table(layer) && !multiplies_by_tokens);
        are_all &= is_only_looked_up[i];
    }
    if (are_all)
        memset(is_only_looked_up, 0, tensors->count * sizeof(bool));
}
