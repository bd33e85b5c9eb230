/* Every layer that a file holds. Importers are asked in turn, and each claims the tensors that it
 * understands; those that are left are plain numbers, or no weights at all. */
#ifndef WEIGHTS_IMPORT_CATALOG_H
#define WEIGHTS_IMPORT_CATALOG_H

#include "weights/import/layer.h"

typedef struct {
    size_t count;
    const char **items;
} text_list_t;

/* What the user says of a checkpoint, which overrules its configs. */
typedef struct {
    double lora_alpha;       /* or 0 */
    const char *gptq_format; /* "gptq", "gptq_v2" or NULL */
    text_list_t disregarded; /* globs, of tensors and settings that are not to stop an import */
} import_options_t;

typedef struct {
    const tensor_file_t *file;
    const import_options_t *options; /* needed only until the layers are validated */
    bool *is_claimed;                /* for each of its tensors */
    size_t count;
    layer_t *layers;
} catalog_t;

/* Adds a copy of `layer` under `name`, and claims its tensors. A stack adds a layer for each slice,
 * as NAME.0, NAME.1 and so on. With a `refusal`, which is copied, only tensors[0] need be set. */
status_t catalog_add(catalog_t *catalog, const char *name, const layer_t *layer);
/* The same for plain numbers, which stay unclaimed: they may yet prove to be another layer's. */
status_t catalog_add_plain(catalog_t *catalog, const char *name, const layer_t *layer);

/* Makes the last failure the layer's refusal if `status` is BAD_INPUT, and returns any other. */
status_t layer_refuse_if(layer_t *layer, status_t status);

/* For a tensor that belongs to a layer, though its values do not depend on it. NULL is ignored. */
void catalog_claim(catalog_t *catalog, const stored_tensor_t *tensor);
bool catalog_has_claimed(const catalog_t *catalog, const stored_tensor_t *tensor);

/* A name with brackets in it is matched as written too. */
bool glob_matches(const char *glob, const char *name);
bool is_disregarded(const catalog_t *catalog, const char *name);

void catalog_free(catalog_t *catalog);

/* The importers. They look at names, shapes and configs, and never through the weights. What spoils
 * one layer is that layer's refusal; they fail only on what spoils the whole file. */
status_t find_ggml_layers(catalog_t *catalog);
status_t find_checkpoint_layers(catalog_t *catalog);

/* Once every layer is listed, these use what lies beside them, and refuse those beside which
 * something is left that could change their meaning. */
status_t apply_multipliers(catalog_t *catalog);
status_t validate_layers(catalog_t *catalog);

#endif
