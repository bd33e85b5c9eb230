/* Every layer that a file holds. Importers are asked in turn, and each claims the tensors that it
 * understands; those that are left are plain numbers, or no weights at all. */
#ifndef WEIGHTS_IMPORT_CATALOG_H
#define WEIGHTS_IMPORT_CATALOG_H

#include "weights/import/layer.h"

typedef struct {
    size_t count;
    const char **items;
} text_list;

/* What the user says of a checkpoint, which overrules its configs. */
typedef struct {
    double lora_alpha;       /* or 0 */
    const char *gptq_format; /* "gptq", "gptq_v2" or NULL */
    text_list disregarded;   /* globs, of tensors and settings that are not to stop an import */
} import_options;

typedef struct {
    const tensor_file *file;
    const import_options *options; /* needed only until the layers are audited */
    bool *is_claimed;              /* for each of its tensors */
    size_t count;
    layer *layers;
} catalog;

/* Adds a copy of `found` under `name`, and claims its pieces. A stack adds a layer for each slice,
 * as NAME.0, NAME.1 and so on. With a `refusal`, which is copied, only pieces[0] need be set. */
status catalog_add(catalog *all, const char *name, const layer *found);
/* The same for plain numbers, which stay unclaimed: they may yet prove to be another layer's. */
status catalog_add_plain(catalog *all, const char *name, const layer *found);

/* Makes the last failure the layer's refusal if `verdict` is BAD_INPUT, and returns any other. */
status layer_refuse_if(layer *target, status verdict);

/* For a tensor that belongs to a layer, though its values do not depend on it. NULL is ignored. */
void catalog_claim(catalog *all, const stored_tensor *tensor);
bool catalog_has_claimed(const catalog *all, const stored_tensor *tensor);

/* A name with brackets in it is matched as written too. */
bool glob_matches(const char *glob, const char *name);
bool is_disregarded(const catalog *all, const char *name);

void catalog_free(catalog *all);

/* The importers. They look at names, shapes and configs, and never through the weights. What spoils
 * one layer is that layer's refusal; they fail only on what spoils the whole file. */
status find_ggml_layers(catalog *all);
status find_checkpoint_layers(catalog *all);

/* Once every layer is listed, these use what lies beside them, and refuse those beside which
 * something is left that could change their meaning. */
status apply_multipliers(catalog *all);
status audit_layers(catalog *all);

#endif
